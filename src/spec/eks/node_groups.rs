//! The machines of an EKS cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::spec::{Capacity, Size, Taint};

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
    /// Kubernetes labels for the nodes. Default: none.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Kubernetes taints for the nodes. Default: none.
    #[serde(default)]
    #[schema(max_items = 50)]
    pub taints: Vec<Taint>,
}

impl ManagedNodeGroup {
    pub fn ami_type(&self) -> AmiType {
        let arm = self
            .instance_types
            .first()
            .is_some_and(|first| is_arm(first));
        self.ami_type.unwrap_or(if arm {
            AmiType::Al2023Arm
        } else {
            AmiType::Al2023X86
        })
    }
}

/// Graviton families have a `g` right after their generation (`m7g`, `c6gn`, `g5g`), except for the first, `a1`.
fn is_arm(instance_type: &str) -> bool {
    let from_generation = instance_type.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    instance_type.starts_with("a1.")
        || from_generation
            .trim_start_matches(|c: char| c.is_ascii_digit())
            .starts_with('g')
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
        matches!(
            self,
            Self::Al2023Arm
                | Self::Al2023ArmNvidia
                | Self::BottlerocketArm
                | Self::BottlerocketArmNvidia
        )
    }

    pub fn is_bottlerocket(self) -> bool {
        matches!(
            self,
            Self::BottlerocketX86
                | Self::BottlerocketArm
                | Self::BottlerocketX86Nvidia
                | Self::BottlerocketArmNvidia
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
        Self {
            size_gb: 20,
            volume_type: DiskType::Gp3,
        }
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
