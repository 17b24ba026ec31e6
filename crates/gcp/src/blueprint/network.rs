//! The network, whether ours or the user's, and the firewall rules that a mesh needs in it.

use meshwright_core::blueprint::{CLUSTER_KEY, Need};
use meshwright_core::graph::{Handle, Input, Key};
use meshwright_spec::gke;
use meshwright_spec::gke::{ExistingNetwork, NewNetwork};

use super::{Drawing, node_pools};
use crate::cleanup::{ClusterDisks, ClusterLeftovers, ClusterTraces};
use crate::compute::{Address, ExistingSubnet, FirewallRule, NatRouter, Subnet};
use crate::gke::ClusterOutputs;
use crate::{Scope, compute};

const POD_RANGE: &str = "pods";
const SERVICE_RANGE: &str = "services";
const SUBNET: &str = "network/subnet";
const EXISTING_SUBNET: &str = "network/existing";
const CLEANUP: &str = "cleanup/network";
const TRACES: &str = "cleanup/traces";

const WITHOUT_NAT: &str = "private nodes cannot pull images from outside Google, such as Istio's from Docker Hub, \
                           and cannot reach a mesh's members in other clouds";

pub(super) struct Network {
    /// With the network's project.
    scope: Scope,
    pub path: Input<String>,
    pub subnet: Input<String>,
    node_cidr: Input<String>,
    pub pod_range: Option<String>,
    pub service_range: Option<String>,
    pub egress_cidrs: Input<Vec<String>>,
    /// What gives private nodes their egress route, if it is ours.
    pub nat: Option<Key>,
    /// What the cluster comes after.
    pub cleanup: Key,
}

impl Drawing<'_> {
    pub(super) fn network(&mut self) -> Network {
        let (mut network, subnet) = match &self.gke.network {
            gke::Network::Create(wanted) => (self.new_network(wanted), SUBNET),
            gke::Network::Existing(wanted) => (self.existing_network(wanted), EXISTING_SUBNET),
        };
        if !self.gke.private_nodes {
            // Each node then calls from an address of its own.
            network.egress_cidrs = Vec::new().into();
        }
        let leftovers = ClusterLeftovers {
            scope: self.scope.clone(),
            network_scope: network.scope.clone(),
            network: network.path.clone(),
            owns_network: subnet == SUBNET,
            cluster: self.name.to_owned(),
            cluster_key: CLUSTER_KEY.into(),
            traces_key: TRACES.into(),
        };
        let disks = ClusterDisks { scope: self.scope.clone(), cluster: self.name.to_owned() };
        let disks = self.graph.add("cleanup/volumes", disks).handle();
        self.graph.add(CLEANUP, leftovers).after(subnet).after(&disks);
        self.blueprint.output("network", &network.path);
        self.blueprint.output("subnetwork", &network.subnet);
        self.blueprint.output("egressCidrs", &network.egress_cidrs);
        self.blueprint.output("nodeTag", self.node_tag());
        network
    }

    fn new_network(&mut self, wanted: &NewNetwork) -> Network {
        let scope = || self.scope.clone();
        let vpc = self.graph.add("network/vpc", compute::Network { scope: scope() }).handle();
        let secondary_ranges =
            [(POD_RANGE.into(), wanted.pod_cidr), (SERVICE_RANGE.into(), wanted.service_cidr)].into();
        let subnet = Subnet { scope: scope(), network: vpc.path(), cidr: wanted.node_cidr, secondary_ranges };
        let subnet = (self.graph.add(SUBNET, subnet))
            .spec_field("cidr", "spec.gke.network.create.nodeCidr")
            .spec_field("secondaryRanges.pods", "spec.gke.network.create.podCidr")
            .spec_field("secondaryRanges.services", "spec.gke.network.create.serviceCidr")
            .handle();
        let address = self.graph.add("network/nat-address", Address { scope: scope() }).handle();
        let nat = NatRouter { scope: scope(), network: vpc.path(), address: address.path() };
        Network {
            scope: scope(),
            path: vpc.path(),
            subnet: subnet.path(),
            node_cidr: wanted.node_cidr.to_string().into(),
            pod_range: Some(POD_RANGE.to_owned()),
            service_range: Some(SERVICE_RANGE.to_owned()),
            egress_cidrs: Input::list([address.cidr()]),
            nat: Some(Key::from(&self.graph.add("network/nat", nat).handle())),
            cleanup: CLEANUP.into(),
        }
    }

    fn existing_network(&mut self, wanted: &ExistingNetwork) -> Network {
        let project = wanted.project.as_ref().unwrap_or(&self.scope.project).clone();
        let scope = Scope { project, ..self.scope.clone() };
        let lookup = ExistingSubnet {
            scope: scope.clone(),
            network: wanted.network.clone(),
            name: wanted.subnetwork.clone(),
            ranges: wanted.pod_range.iter().chain(&wanted.service_range).cloned().collect(),
        };
        let (path, subnet) = (lookup.network_path(), lookup.path());
        let found = self.graph.add(EXISTING_SUBNET, lookup).handle();

        match self.inputs.inventory.output(&EXISTING_SUBNET.into(), "/hasNat").and_then(|it| it.as_bool()) {
            _ if !self.gke.private_nodes => {}
            Some(true) => {}
            Some(false) => self.warn(format!("the subnet {} has no Cloud NAT, so {WITHOUT_NAT}", wanted.subnetwork)),
            None => self.warn(format!("unless the subnet {} has Cloud NAT, {WITHOUT_NAT}", wanted.subnetwork)),
        }
        Network {
            scope,
            path: path.into(),
            subnet: subnet.into(),
            node_cidr: found.cidr(),
            pod_range: wanted.pod_range.clone(),
            service_range: wanted.service_range.clone(),
            egress_cidrs: found.egress_cidrs(),
            nat: None,
            cleanup: CLEANUP.into(),
        }
    }

    /// The network's cleanup needs what only the cluster and its nodes can tell.
    pub(super) fn traces(&mut self, cluster: &Handle<ClusterOutputs>) {
        let pools = self.gke.node_pools.keys().map(|name| node_pools::key(name));
        self.graph.add(TRACES, ClusterTraces { cluster: cluster.access() }).after_all(pools);
    }

    /// GKE itself lets the control plane reach only ports 443 and 10250.
    pub(super) fn webhook_rules(&mut self, network: &Network) {
        let source = self.gke.control_plane_cidr.map_or(network.node_cidr.clone(), |range| range.to_string().into());
        for need in &self.inputs.needs {
            if let Need::WebhookPort(port) = *need {
                let rule = FirewallRule {
                    scope: network.scope.clone(),
                    network: network.path.clone(),
                    source: source.clone(),
                    target_tag: self.node_tag(),
                    port,
                };
                self.graph.add(format!("firewall/webhook-{port}"), rule).after(network.cleanup.clone());
            }
        }
    }
}
