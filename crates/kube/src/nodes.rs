//! Picks some of a cluster's nodes, and tells how they are.

use std::collections::{BTreeMap, BTreeSet};

use meshwright_core::access::ClusterAccess;
use meshwright_provider::{Lease, Result};
use serde_json::Value;

use crate::connection::Connection;
use crate::object::{Fields, of_kind};

pub enum Nodes {
    /// Those that a label selector matches.
    Labelled(String),
    /// Those whose provider id ends with one of these machines' ids.
    OnMachines(BTreeSet<String>),
}

impl Nodes {
    pub fn labelled(selector: impl Into<String>) -> Self {
        Self::Labelled(selector.into())
    }

    /// By machine id, each node that has registered: `None` if it is ready, or else why it is not.
    pub async fn troubles(
        &self,
        lease: &impl Lease,
        cluster: &ClusterAccess,
    ) -> Result<BTreeMap<String, Option<String>>> {
        let nodes = self.list(&Connection::open(lease.services(), cluster).await?).await?;
        Ok(nodes.iter().map(|node| (machine(node).to_owned(), trouble(node))).collect())
    }

    pub async fn list(&self, api: &Connection) -> Result<Vec<Value>> {
        let nodes = match self {
            Self::Labelled(selector) => api.list("/api/v1/nodes", &[("labelSelector", selector)]).await?,
            Self::OnMachines(ids) if ids.is_empty() => Vec::new(),
            Self::OnMachines(ids) => {
                let all = api.list("/api/v1/nodes", &[]).await?;
                all.into_iter().filter(|node| ids.contains(machine(node))).collect()
            }
        };
        Ok(nodes.into_iter().map(|node| of_kind("v1", "Node", node)).collect())
    }
}

pub fn machine(node: &Value) -> &str {
    node.text("/spec/providerID").rsplit('/').next().unwrap_or_default()
}

fn trouble(node: &Value) -> Option<String> {
    if node.condition("Ready", "True").is_some() {
        return None;
    }
    let condition = node.condition("Ready", "False").or_else(|| node.condition("Ready", "Unknown"));
    let cause = condition.map(|it| format!("{} {}", it.text("/reason"), it.text("/message"))).unwrap_or_default();
    Some(format!("node {} is not ready: {}", node.name(), cause.trim()))
}
