//! Managed node groups, each with its launch template and image, and the role that they share.

use super::Drawing;
use super::firewall::Firewall;
use super::network::Network;
use crate::graph::{Handle, Input, Key};
use crate::provider::aws::ec2::{LaunchTemplate, Machine, Volume};
use crate::provider::aws::eks::{ClusterOutputs, NodeGroup, NodeImage, NodeSoftware};
use crate::provider::aws::iam::Trust;
use crate::spec::eks::{DiskType, ManagedNodeGroup};

const NODE_POLICIES: [&str; 3] =
    ["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryPullOnly"];

impl Drawing<'_> {
    pub(super) fn starts_with_nodes(&self) -> bool {
        self.eks.managed_node_groups.values().any(|group| group.size.initial() > 0)
    }

    pub(super) fn node_groups(
        &mut self,
        cluster: &Handle<ClusterOutputs>,
        network: &Network,
        firewall: &Firewall,
        node_networking: Option<Key>,
    ) -> Vec<Key> {
        if self.eks.managed_node_groups.is_empty() {
            return Vec::new();
        }
        let role = self.role(Trust::Service("ec2.amazonaws.com".to_owned()), &NODE_POLICIES);
        let role = self.graph.add("iam/node-role", role).handle().arn();
        let prerequisites = [&network.routes, &firewall.essential_rules, node_networking.as_slice()].concat();

        let mut groups = Vec::new();
        for (name, wanted) in &self.eks.managed_node_groups {
            let ami_type = wanted.ami_type();
            let image = NodeImage { scope: self.scope(), ami_type, kubernetes: cluster.version() };
            let release = self.graph.add(format!("node-group/{name}/image"), image).handle().release();
            self.blueprint.resolve(&format!("managedNodeGroups.{name}.amiType"), ami_type);
            self.blueprint.resolve(&format!("managedNodeGroups.{name}.release"), &release);

            let machine = self.machine(name, wanted, firewall);
            let template = LaunchTemplate { scope: self.scope(), machine, tags: self.tags() };
            let template = self.graph.add(format!("node-group/{name}/launch-template"), template).handle();
            let group = NodeGroup {
                scope: self.scope(),
                cluster: cluster.name(),
                name: name.clone(),
                role: role.clone(),
                subnets: Input::list(network.private_subnets.clone()),
                instance_types: wanted.instance_types.clone(),
                capacity: wanted.capacity,
                ami_type,
                launch_template: template.id(),
                software: NodeSoftware { kubernetes: cluster.version(), release, template_version: template.version() },
                size: wanted.size,
                labels: wanted.labels.clone(),
                taints: wanted.taints.clone(),
                tags: self.tags(),
            };
            let group = self.graph.add(format!("node-group/{name}"), group).after_all(prerequisites.clone());
            groups.push(Key::from(&group.handle()));
        }
        groups
    }

    fn machine(&self, name: &str, group: &ManagedNodeGroup, firewall: &Firewall) -> Machine {
        let volume_type = match group.disk.volume_type {
            DiskType::Gp3 => "gp3",
            DiskType::Gp2 => "gp2",
        };
        let volume =
            |device: &str, size_gb| Volume { device: device.to_owned(), size_gb, volume_type: volume_type.to_owned() };
        let size_gb = i32::try_from(group.disk.size_gb).ok();
        // Bottlerocket keeps images and pods on a second volume. Its first is named only to have it encrypted.
        let volumes = if group.ami_type().is_bottlerocket() {
            vec![volume("/dev/xvda", None), volume("/dev/xvdb", size_gb)]
        } else {
            vec![volume("/dev/xvda", size_gb)]
        };
        let security_groups = Input::list([firewall.nodes.id.clone()]);
        Machine { security_groups, volumes, metadata_hop_limit: 1, tags: self.named_tags(name) }
    }
}
