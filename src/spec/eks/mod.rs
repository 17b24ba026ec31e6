//! The `eks` part of a cluster's spec.

mod addons;
mod control_plane;
mod firewall;
mod network;
mod node_groups;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use addons::{Addon, LoadBalancerController};
pub use control_plane::{Encryption, Endpoint, LogType, Logging, NewKey};
pub use firewall::{Direction, Firewall, FirewallRule, Protocol};
pub use network::{NatGateways, Network, NewVpc};
pub use node_groups::{AmiType, Disk, DiskType, ManagedNodeGroup};

/// An Amazon EKS cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EksSpec {
    /// The AWS region. It cannot be changed.
    #[schema(examples("us-west-2"))]
    pub region: String,
    /// The VPC. Default: `create: {}`.
    #[serde(default)]
    pub network: Network,
    /// Who can reach the Kubernetes API. Default: the VPC and the internet.
    #[serde(default)]
    pub endpoint: Endpoint,
    /// A KMS key for the cluster's data. It cannot be changed once set. Default: a key that AWS owns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
    /// The control plane's logs in CloudWatch.
    #[serde(default)]
    pub logging: Logging,
    /// Whether to register the cluster's issuer with IAM, so that service accounts can assume roles. Default: true.
    #[serde(default = "yes")]
    pub oidc_provider: bool,
    /// EKS add-ons, by name. Default: none, which leaves the networking and DNS that EKS preinstalls unmanaged.
    #[serde(default)]
    pub addons: BTreeMap<String, Addon>,
    /// The AWS Load Balancer Controller.
    #[serde(default)]
    pub load_balancer_controller: LoadBalancerController,
    /// Node groups that EKS manages, by name: 30 at most. Default: none.
    #[serde(default)]
    pub managed_node_groups: BTreeMap<String, ManagedNodeGroup>,
    /// Traffic to allow beyond what the cluster and its mesh need. Default: none.
    #[serde(default)]
    pub firewall: Firewall,
}

fn yes() -> bool {
    true
}
