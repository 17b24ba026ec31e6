//! A GKE cluster with all that it stands on.
//!
//! The cluster, which takes longest, waits only for its subnet. Its nodes start without NAT, as GKE's own images
//! come through Private Google Access.

mod control_plane;
mod network;
mod node_pools;
#[cfg(test)]
mod tests;

use serde::Deserialize;

use super::{Blueprint, Inputs};
use crate::crypto::digest;
use crate::graph::Graph;
use crate::inventory::EntryState;
use crate::provider::gcp::Scope;
use crate::provider::gcp::gke::Cluster;
use crate::provider::membership::Exports;
use crate::settings::Settings;
use crate::spec::{ClusterSpec, Fault, GkeSpec, KubernetesVersion, gke};

const CLUSTER: &str = "cluster";

/// One stage in the making. Each file beside this one adds its topic.
struct Drawing<'a> {
    spec: &'a ClusterSpec,
    gke: &'a GkeSpec,
    inputs: &'a Inputs,
    settings: &'a Settings,
    /// The cluster's name in GKE.
    name: &'a str,
    scope: Scope,
    version: KubernetesVersion,
    graph: Graph,
    blueprint: Blueprint,
    faults: Vec<Fault>,
}

pub fn draw(spec: &ClusterSpec, gke: &GkeSpec, inputs: &Inputs, settings: &Settings) -> Result<Blueprint, Vec<Fault>> {
    let drawing = || Drawing::new(spec, gke, inputs, settings);
    let (graph, mut blueprint) = drawing()?.stage(gke.workload_identity)?;
    // The pools must give up Workload Identity before the cluster can.
    if !gke.workload_identity && running(inputs).is_some_and(|cluster| cluster.workload_identity) {
        blueprint.add_stage("node pools first", drawing()?.stage(true)?.0);
    }
    blueprint.add_stage("", graph);
    Ok(blueprint)
}

/// The cluster's settings last aimed at, once it has been ready.
fn running(inputs: &Inputs) -> Option<Cluster> {
    let entry = inputs.inventory.current(&CLUSTER.into())?;
    Cluster::deserialize(&entry.config).ok().filter(|_| entry.was_ready && entry.state != EntryState::Missing)
}

impl<'a> Drawing<'a> {
    fn new(
        spec: &'a ClusterSpec,
        gke: &'a GkeSpec,
        inputs: &'a Inputs,
        settings: &'a Settings,
    ) -> Result<Self, Vec<Fault>> {
        Ok(Self {
            version: spec.required_version()?,
            spec,
            gke,
            inputs,
            settings,
            name: spec.cloud_name(&inputs.name),
            scope: Scope {
                account: spec.account.clone(),
                project: gke.project.clone(),
                location: gke.location.clone(),
            },
            graph: Graph::default(),
            blueprint: Blueprint::default(),
            faults: Vec::new(),
        })
    }

    fn stage(mut self, has_workload_pool: bool) -> Result<(Graph, Blueprint), Vec<Fault>> {
        if self.spec.account != Scope::DEFAULT_ACCOUNT {
            let message = format!("is not an account of this service; allowed: {}", Scope::DEFAULT_ACCOUNT);
            self.faults.push(Fault::new("spec.account", message));
        }
        if !gke::NAME.matches(self.name) {
            let message = format!("is needed, as a name in GKE must be {}", gke::NAME.description);
            self.faults.push(Fault::new("spec.cloudName", message));
        }

        let network = self.network();
        let cluster = self.control_plane(&network, has_workload_pool);
        self.node_pools(&cluster, &network);
        self.webhook_rules(&network);

        let Self { graph, mut blueprint, faults, .. } = self;
        blueprint.exports = Some(Exports { access: cluster.access(), egress_cidrs: network.egress_cidrs });
        if faults.is_empty() { Ok((graph, blueprint)) } else { Err(faults) }
    }

    /// The network tag of all the cluster's nodes. Namesakes from other places may share a network.
    fn node_tag(&self) -> String {
        format!("meshwright-{}-{}", self.name, &digest(format!("{}/{}", self.gke.project, self.gke.location))[..8])
    }

    fn warn(&mut self, warning: impl Into<String>) {
        self.blueprint.warnings.push(warning.into());
    }
}
