//! The resource graph: what a blueprint yields and the planner reads. Nothing here does I/O.

mod input;
mod order;
pub mod rule;
mod traits;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use input::{Handle, Input, Outputs, Unresolved, is_reference, is_resolved, resolve, without_references};
pub use order::Edges;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use traits::{Impact, Role, Traits, covers};

/// Names a resource within its object, such as `network/vpc`. Keys are stored: renaming one replaces the resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(transparent)]
pub struct Key(String);

impl Key {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Key {
    fn from(key: &str) -> Self {
        Self(key.to_owned())
    }
}

impl From<String> for Key {
    fn from(key: String) -> Self {
        Self(key)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What graphs and plans know of a kind of resource. The implementing type is its settings, which are stored and shown
/// in plans, so they never hold a secret.
pub trait ResourceKind: Serialize + DeserializeOwned {
    const TRAITS: Traits;
    type Outputs: Outputs;
}

/// One wanted resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub kind: String,
    /// The resource's settings, with references still in them.
    pub config: Value,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub depends_on: BTreeSet<Key>,
    /// Overrides how long the kind may wait.
    #[serde(rename = "patience", default, skip_serializing_if = "Option::is_none", with = "humantime_serde")]
    pub timeout: Option<Duration>,
    /// The spec field behind each immutable setting, to name it in a refusal.
    #[serde(skip)]
    pub spec_fields: BTreeMap<String, String>,
}

/// Resources and the order among them. A clone shares each node until that is changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Graph {
    nodes: BTreeMap<Key, Arc<Node>>,
}

impl Graph {
    /// Adds a resource. Every reference in it becomes an edge.
    pub fn add<R: ResourceKind>(&mut self, key: impl Into<Key>, resource: R) -> NodeBuilder<'_, R> {
        let config = serde_json::to_value(resource).expect("settings are plain data with string keys");
        let key = key.into();
        let node = self.insert(key.clone(), R::TRAITS.kind, config);
        NodeBuilder { node, handle: Handle::new(key) }
    }

    pub fn insert(&mut self, key: Key, kind: &str, config: Value) -> &mut Node {
        let node = Node {
            kind: kind.to_owned(),
            depends_on: input::referenced_keys(&config),
            config,
            timeout: None,
            spec_fields: BTreeMap::new(),
        };
        Arc::make_mut(self.nodes.entry(key).insert_entry(Arc::new(node)).into_mut())
    }

    /// Like [`NodeBuilder::after`], for a resource that was added earlier.
    pub fn order(&mut self, key: &Key, after: Key) {
        if let Some(node) = self.get_mut(key) {
            node.depends_on.insert(after);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Key) -> bool) {
        self.nodes.retain(|key, _| keep(key));
    }

    pub fn get(&self, key: &Key) -> Option<&Node> {
        self.shared(key).map(Arc::as_ref)
    }

    pub fn shared(&self, key: &Key) -> Option<&Arc<Node>> {
        self.nodes.get(key)
    }

    /// Takes the nodes of `other` in place of its own that are equal, so that both need the memory of one.
    pub fn share_with(&mut self, other: &Self) {
        for (key, node) in &mut self.nodes {
            if let Some(same) = other.shared(key).filter(|it| Arc::ptr_eq(it, node) || **it == *node) {
                *node = Arc::clone(same);
            }
        }
    }

    pub fn get_mut(&mut self, key: &Key) -> Option<&mut Node> {
        self.nodes.get_mut(key).map(Arc::make_mut)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Node)> {
        self.nodes.iter().map(|(key, node)| (key, &**node))
    }

    /// The nodes whose keys begin with `prefix`.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a Key, &'a Node)> {
        let from_prefix = self.nodes.range(Key::from(prefix)..).map(|(key, node)| (key, &**node));
        from_prefix.take_while(move |(key, _)| key.as_str().starts_with(prefix))
    }

    /// The edges stay as they are, so a change must add no reference.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Key, &mut Node)> {
        self.nodes.iter_mut().map(|(key, node)| (key, Arc::make_mut(node)))
    }

    pub fn edges(&self) -> Edges<Key> {
        self.iter().map(|(key, node)| (key.clone(), node.depends_on.clone())).collect()
    }
}

/// Refines a node that was just added.
pub struct NodeBuilder<'g, R: ResourceKind> {
    node: &'g mut Node,
    handle: Handle<R::Outputs>,
}

impl<R: ResourceKind> NodeBuilder<'_, R> {
    /// Orders this resource after another whose outputs it does not use. Deletion runs the other way round.
    pub fn after(self, other: impl Into<Key>) -> Self {
        self.node.depends_on.insert(other.into());
        self
    }

    pub fn after_all<K: Into<Key>>(self, others: impl IntoIterator<Item = K>) -> Self {
        others.into_iter().fold(self, Self::after)
    }

    pub fn timeout(self, limit: Option<Duration>) -> Self {
        self.node.timeout = limit;
        self
    }

    /// Says which spec field an immutable setting comes from.
    pub fn spec_field(self, setting: &str, spec_path: impl Into<String>) -> Self {
        self.node.spec_fields.insert(setting.to_owned(), spec_path.into());
        self
    }

    pub fn handle(self) -> Handle<R::Outputs> {
        self.handle
    }
}
