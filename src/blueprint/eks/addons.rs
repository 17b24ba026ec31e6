//! EKS add-ons, each before or after the nodes as it needs.

use super::Drawing;
use crate::graph::{Handle, Key};
use crate::provider::aws::eks::{Addon, AddonVersion, ClusterOutputs};
use crate::spec::eks;

const NODE_NETWORKING: &str = "vpc-cni";
const POD_IDENTITY_AGENT: &str = "eks-pod-identity-agent";
const DNS: &str = "coredns";

/// Daemon sets, which are healthy with no node to run on.
const NEED_NO_NODES: [&str; 3] = [NODE_NETWORKING, "kube-proxy", POD_IDENTITY_AGENT];

impl Drawing<'_> {
    /// Gives the add-on that must be configured before a node starts, if the spec has it.
    pub(super) fn addons_before_nodes(&mut self, cluster: &Handle<ClusterOutputs>) -> Option<Key> {
        let mut node_networking = None;
        for (name, addon) in self.eks.addons.iter().filter(|(name, _)| NEED_NO_NODES.contains(&name.as_str())) {
            let key = self.addon(cluster, name, addon, &[]);
            if name == NODE_NETWORKING {
                node_networking = Some(key);
            }
        }
        if self.uses_pod_identity() && !self.eks.addons.contains_key(POD_IDENTITY_AGENT) {
            self.addon(cluster, POD_IDENTITY_AGENT, &eks::Addon::default(), &[]);
        }
        node_networking
    }

    /// Gives the add-ons that may create Services. That of DNS comes with the cluster.
    pub(super) fn addons_on_nodes(&mut self, cluster: &Handle<ClusterOutputs>, nodes: &[Key]) -> Vec<Key> {
        let mut with_services = Vec::new();
        for (name, addon) in self.eks.addons.iter().filter(|(name, _)| !NEED_NO_NODES.contains(&name.as_str())) {
            let key = self.addon(cluster, name, addon, nodes);
            if name != DNS {
                with_services.push(key);
            }
        }
        with_services
    }

    fn addon(&mut self, cluster: &Handle<ClusterOutputs>, name: &str, wanted: &eks::Addon, after: &[Key]) -> Key {
        let adopted = self.eks.adopted.as_ref().filter(|adopted| adopted.addons.contains_key(name));
        let found = adopted.filter(|adopted| adopted.version == self.version).and_then(|it| it.addons.get(name));
        let version = match wanted.version.as_ref().or(found) {
            Some(version) => version.clone().into(),
            None => {
                let lookup =
                    AddonVersion { scope: self.scope(), addon: name.to_owned(), kubernetes: cluster.version() };
                self.graph.add(format!("addon/{name}/version"), lookup).handle().version()
            }
        };
        self.blueprint.resolve(&format!("addons.{name}.version"), &version);
        let addon = Addon {
            scope: self.scope(),
            cluster: cluster.name(),
            name: name.to_owned(),
            version,
            configuration: wanted.configuration.clone(),
            role: wanted.role_arn.clone(),
            preserve: wanted.preserve,
            may_be_degraded: !self.starts_with_nodes(),
            adopted: adopted.is_some(),
            tags: self.tags(),
        };
        Key::from(&self.graph.add(format!("addon/{name}"), addon).after_all(after.to_vec()).handle())
    }
}
