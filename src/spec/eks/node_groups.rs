//! Node groups that EKS manages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::machines::{Machines, default_hop_limit};
use super::{AmiType, Disk, Network, Ssh};
use crate::spec::check::Check;
use crate::spec::syntax::Syntax;
use crate::spec::{Capacity, KubernetesVersion, Size, Taint};

static RELEASE: Syntax = Syntax::new(r"\d+\.\d+\.\d+-\w+", 60, "an image's release, such as 1.35.7-20261105");

/// Nodes that EKS manages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ManagedNodeGroup {
    /// EC2 instance types of one architecture, in order of preference. Spot groups do better with several.
    #[schema(min_items = 1, max_items = 20, examples(json!(["m6i.large"])))]
    pub instance_types: Vec<String>,
    /// How many nodes the group has.
    pub size: Size,
    /// How the machines are bought. Default: `onDemand`.
    #[serde(default)]
    pub capacity: Capacity,
    /// The operating system. Default: standard Amazon Linux 2023 for the instance types' architecture.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ami_type: Option<AmiType>,
    /// Each node's disk, which is always encrypted.
    #[serde(default)]
    pub disk: Disk,
    /// Kubernetes labels for the nodes: 50 at most. Default: none.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Kubernetes taints for the nodes. Default: none.
    #[serde(default)]
    #[schema(max_items = 50)]
    pub taints: Vec<Taint>,
    /// The image's release. Default: the one that AWS recommends, shown in `status.resolved`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// Holds an existing group's Kubernetes version while the cluster moves one minor ahead. Default: the cluster's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<KubernetesVersion>,
    /// Subnets of an existing or default VPC. A change replaces the group. Default: the network's node subnets.
    #[serde(default)]
    #[schema(max_items = 16)]
    pub subnets: Vec<String>,
    /// A shell script that runs as root before the kubelet starts. Not for Bottlerocket. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pre_bootstrap: Option<String>,
    /// SSH to the nodes. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ssh: Option<Ssh>,
    /// Security groups of yours for this group's nodes. Default: none.
    #[serde(default)]
    #[schema(max_items = 4)]
    pub security_groups: Vec<String>,
    /// With 2 or more, pods reach the instance metadata, and so the node's credentials. Default: 1.
    #[serde(default = "default_hop_limit")]
    #[schema(minimum = 1, maximum = 64)]
    pub metadata_hop_limit: u8,
}

impl ManagedNodeGroup {
    pub fn machines(&self) -> Machines<'_> {
        Machines {
            instance_types: &self.instance_types,
            size: self.size,
            chosen_ami_type: self.ami_type,
            disk: &self.disk,
            labels: &self.labels,
            taints: &self.taints,
            subnets: &self.subnets,
            pre_bootstrap: self.pre_bootstrap.as_deref(),
            ssh: self.ssh.as_ref(),
            security_groups: &self.security_groups,
            metadata_hop_limit: self.metadata_hop_limit,
        }
    }

    pub(super) fn check(&self, network: Option<&Network>, check: &Check<'_>) {
        self.machines().check(network, check);
        check.at("release").text(self.release.as_deref(), &RELEASE);
        for (key, value) in &self.labels {
            check.at("labels").at(key).require(!value.is_empty(), "EKS does not allow a label without a value");
        }
    }
}
