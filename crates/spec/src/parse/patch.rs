//! JSON merge patch (RFC 7386) on trees, so that a patch's scalars keep their source text and positions.

use std::collections::{HashMap, HashSet};

use super::node::{Content, Entry, Node};

pub fn merge(target: Option<&Node>, patch: &Node) -> Node {
    let Some(changes) = patch.entries() else {
        return patch.clone();
    };
    let current = target.and_then(Node::entries).unwrap_or_default();
    let mut untouched: HashMap<&str, &Node> = current.iter().map(|(key, node)| (&**key, node)).collect();
    let (mut seen, mut repeated) = (HashSet::new(), HashSet::new());
    repeated.extend(changes.iter().map(|(key, _)| key).filter(|key| !seen.insert(*key)));

    let mut entries: Vec<Entry> = Vec::new();
    for (key, change) in changes {
        let before = untouched.remove(&**key);
        // A repeated key stays, even with null, to be refused like one in any other input.
        if !change.is_null() || repeated.contains(key) {
            entries.push((key.clone(), merge(before, change)));
        }
    }
    entries.extend(current.iter().filter(|(key, _)| untouched.contains_key(&**key)).cloned());
    Node { position: patch.position, content: Content::Map(entries.into()) }
}
