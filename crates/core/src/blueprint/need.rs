//! A mesh never edits a member's cloud settings. It states needs, which the cluster's own blueprint meets.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Need {
    /// The API server must reach pods on this TCP port.
    WebhookPort(u16),
    /// Services of type LoadBalancer must get an address.
    LoadBalancers,
    /// An EKS cluster must be able to make EBS volumes.
    Volumes,
    /// These ranges must reach the API server. This never narrows an open list.
    ApiAccess(Vec<String>),
}

impl Need {
    /// Those for which a cluster installs software, which goes again with the need.
    pub const INSTALLING: [Self; 2] = [Self::LoadBalancers, Self::Volumes];
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WebhookPort(port) => write!(f, "webhook port {port}"),
            Self::LoadBalancers => f.write_str("load balancers"),
            Self::Volumes => f.write_str("volumes"),
            Self::ApiAccess(ranges) => write!(f, "API access from {}", ranges.join(", ")),
        }
    }
}
