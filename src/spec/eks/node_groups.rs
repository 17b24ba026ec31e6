//! The machines of an EKS cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::spec::check::Check;
use crate::spec::syntax::{self, Syntax};
use crate::spec::{Capacity, Size, Taint, nodes};

static INSTANCE_TYPE: Syntax =
    Syntax::new(r"[a-z][a-z-]*\d[a-z0-9-]*\.[a-z0-9-]+", 40, "an EC2 instance type such as m6i.large");

/// EKS counts the prefix too, which Kubernetes does not.
const LONGEST_KEY: usize = 63;

/// Nodes that EKS manages, in the private subnets.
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
}

impl ManagedNodeGroup {
    pub fn ami_type(&self) -> AmiType {
        let arm = self.instance_types.first().is_some_and(|first| is_arm(first));
        self.ami_type.unwrap_or(if arm { AmiType::Al2023Arm } else { AmiType::Al2023X86 })
    }

    pub(super) fn check(&self, check: &Check<'_>) {
        self.check_instance_types(check);
        self.size.check(&check.at("size"));
        nodes::check_labels(&self.labels, &check.at("labels"));
        nodes::check_taints(&self.taints, &check.at("taints"));

        let check_length = |check: &Check<'_>, key: &str| {
            let fits = key.len() <= LONGEST_KEY || !syntax::LABEL_KEY.matches(key);
            check.require(fits, format!("EKS allows {LONGEST_KEY} characters in a key, with its prefix"));
        };
        for (key, value) in &self.labels {
            let label = check.at("labels").at(key);
            check_length(&label, key);
            label.require(!key.starts_with("eks.amazonaws.com/"), "labels under eks.amazonaws.com are reserved");
            label.require(!value.is_empty(), "EKS does not allow a label without a value");
        }
        for (check, taint) in check.at("taints").items(&self.taints) {
            check_length(&check.at("key"), &taint.key);
        }
    }

    fn check_instance_types(&self, check: &Check<'_>) {
        let list = check.at("instanceTypes");
        list.distinct(&self.instance_types);
        let usable = list.items(&self.instance_types).filter(|(item, name)| item.text(name.as_str(), &INSTANCE_TYPE));
        let (arm, x86): (Vec<_>, Vec<_>) = usable.map(|(_, name)| name).partition(|name| is_arm(name));
        match (arm.first(), x86.first(), self.ami_type.map(AmiType::is_arm)) {
            (Some(arm), Some(x86), _) => list.fault(format!("mixes Arm ({arm}) and x86 ({x86}); use a group for each")),
            (Some(arm), None, Some(false)) => check.at("amiType").fault(format!("must be an Arm image for {arm}")),
            (None, Some(x86), Some(true)) => check.at("amiType").fault(format!("must be an x86 image for {x86}")),
            _ => {}
        }
    }
}

/// Graviton families have a `g` right after their generation (`m7g`, `c6gn`, `g5g`), except for the first, `a1`.
fn is_arm(instance_type: &str) -> bool {
    let from_generation = instance_type.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    instance_type.starts_with("a1.")
        || from_generation.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('g')
}

/// An operating system image, by its name in the EKS API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum AmiType {
    #[serde(rename = "AL2023_x86_64_STANDARD")]
    Al2023X86,
    #[serde(rename = "AL2023_ARM_64_STANDARD")]
    Al2023Arm,
    #[serde(rename = "AL2023_x86_64_NVIDIA")]
    Al2023X86Nvidia,
    #[serde(rename = "AL2023_ARM_64_NVIDIA")]
    Al2023ArmNvidia,
    #[serde(rename = "AL2023_x86_64_NEURON")]
    Al2023X86Neuron,
    #[serde(rename = "BOTTLEROCKET_x86_64")]
    BottlerocketX86,
    #[serde(rename = "BOTTLEROCKET_ARM_64")]
    BottlerocketArm,
    #[serde(rename = "BOTTLEROCKET_x86_64_NVIDIA")]
    BottlerocketX86Nvidia,
    #[serde(rename = "BOTTLEROCKET_ARM_64_NVIDIA")]
    BottlerocketArmNvidia,
}

impl AmiType {
    pub fn is_arm(self) -> bool {
        matches!(self, Self::Al2023Arm | Self::Al2023ArmNvidia | Self::BottlerocketArm | Self::BottlerocketArmNvidia)
    }

    pub fn is_bottlerocket(self) -> bool {
        matches!(
            self,
            Self::BottlerocketX86 | Self::BottlerocketArm | Self::BottlerocketX86Nvidia | Self::BottlerocketArmNvidia
        )
    }
}

/// The EBS volume that holds a node's images and pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schema(as = EksDisk)]
pub struct Disk {
    /// The size in GiB. Default: 20.
    #[schema(minimum = 20, maximum = 16384)]
    pub size_gb: u32,
    /// The volume type. Default: `gp3`.
    #[serde(rename = "type")]
    pub volume_type: DiskType,
}

impl Default for Disk {
    fn default() -> Self {
        Self { size_gb: 20, volume_type: DiskType::Gp3 }
    }
}

/// An EBS volume type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = EksDiskType)]
pub enum DiskType {
    Gp3,
    Gp2,
}
