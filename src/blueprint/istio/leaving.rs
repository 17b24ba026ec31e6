//! The stage in which a leaver's peers forget it and revoke its tokens, before anything is removed from it.
//!
//! The edges alone would not do: a remote's gateways need its secret to start, so they would go before it, while
//! traffic is still sent to them. And a leaver whose API is dead would keep its access to its peers.

use std::collections::BTreeSet;

use super::links;
use crate::blueprint::Inputs;
use crate::graph::Graph;
use crate::inventory::{Entry, EntryState};
use crate::provider::CATALOG;
use crate::spec::MeshSpec;

/// `wanted`, and what the leavers still hold. `None` once no member that stays has a leaver's secret or token.
pub fn stage(wanted: &Graph, spec: &MeshSpec, inputs: &Inputs) -> Option<Graph> {
    let inventory = &inputs.inventory;
    let leavers: BTreeSet<&str> =
        inputs.members.keys().filter(|name| !spec.members.contains_key(*name)).map(String::as_str).collect();
    let pairs = spec.members.keys().flat_map(|peer| leavers.iter().map(move |leaver| (peer, leaver)));
    let secrets: BTreeSet<_> =
        pairs.flat_map(|(peer, leaver)| [links::secret_key(peer, leaver), links::token_key(peer, leaver)]).collect();
    inventory.live().find(|entry| secrets.contains(&entry.id.key))?;

    let is_doomed = |entry: &&Entry| {
        let mutates = CATALOG.traits(&entry.kind).is_some_and(|traits| traits.role.mutates());
        mutates && wanted.get(&entry.id.key).is_none() && !secrets.contains(&entry.id.key)
    };
    let edges = inventory.edges(|entry| entry.state != EntryState::Gone);
    let with_all_beneath = |entry: &Entry| {
        let ids = edges.reachable(&entry.id).into_iter().chain([&entry.id]);
        ids.filter_map(|id| inventory.get(id)).filter(is_doomed).collect::<Vec<_>>()
    };

    let mut graph = wanted.clone();
    let of_leaver = |entry: &&Entry| entry.id.key.as_str().split_once('/').is_some_and(|(it, _)| leavers.contains(it));
    for parts in inventory.live().filter(of_leaver).map(with_all_beneath) {
        // To hold on to what is unfinished would be to work on it, so it goes now, with all that stands on it.
        if parts.iter().all(|entry| entry.state == EntryState::Ready) {
            for entry in parts {
                let node = graph.insert(entry.id.key.clone(), &entry.kind, entry.config.clone());
                node.depends_on.clone_from(&entry.depends_on);
            }
        }
    }
    Some(graph)
}
