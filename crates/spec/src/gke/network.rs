//! The VPC network of a GKE cluster.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{COMPUTE_NAME, PROJECT};
use crate::Cidr;
use crate::check::Check;

/// The ranges beside RFC 1918's that a VPC network counts as private.
const ALSO_RESERVED: [Cidr; 8] = [
    Cidr::new([100, 64, 0, 0], 10),
    Cidr::new([192, 0, 0, 0], 24),
    Cidr::new([192, 0, 2, 0], 24),
    Cidr::new([192, 88, 99, 0], 24),
    Cidr::new([198, 18, 0, 0], 15),
    Cidr::new([198, 51, 100, 0], 24),
    Cidr::new([203, 0, 113, 0], 24),
    Cidr::new([240, 0, 0, 0], 4),
];

pub(super) fn is_reserved(range: Cidr) -> bool {
    range.is_private() || ALSO_RESERVED.iter().any(|reserved| reserved.contains(range))
}

/// Where the cluster's network comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = GkeNetwork)]
pub enum Network {
    /// A network of the cluster's own, deleted with it.
    Create(NewNetwork),
    /// A network of yours. It gains only the firewall rules that a mesh needs.
    Existing(ExistingNetwork),
}

impl Default for Network {
    fn default() -> Self {
        Self::Create(NewNetwork::default())
    }
}

impl Network {
    /// `gke` is the place of the whole `gke` part, as the control plane's range must fit in with the network's.
    pub(super) fn check(&self, control_plane: Option<Cidr>, gke: &Check<'_>) {
        let mut ranges = Vec::new();
        match self {
            Self::Create(network) => {
                let check = gke.at("network").at("create");
                ranges.push((check.at("nodeCidr"), "nodeCidr", network.node_cidr, 8..=29));
                ranges.push((check.at("podCidr"), "podCidr", network.pod_cidr, 9..=24));
                ranges.push((check.at("serviceCidr"), "serviceCidr", network.service_cidr, 16..=28));
            }
            Self::Existing(network) => network.check(&gke.at("network").at("existing")),
        }
        ranges.extend(control_plane.map(|range| (gke.at("controlPlaneCidr"), "controlPlaneCidr", range, 28..=28)));

        let mut taken: Vec<(&str, Cidr)> = Vec::new();
        for (check, field, range, lengths) in ranges.into_iter().filter(|(check, ..)| check.is_intact()) {
            let overlaps = |(_, other): &&(&str, Cidr)| other.overlaps(range);
            if !lengths.contains(&range.0.prefix_len()) {
                check.fault(match lengths.into_inner() {
                    (only, last) if only == last => format!("must be a /{only}"),
                    (largest, smallest) => format!("must be from /{largest} to /{smallest}"),
                });
            } else if let Some((other_field, other)) = taken.iter().find(overlaps) {
                check.fault(format!("overlaps {other_field} ({other})"));
            } else {
                taken.push((field, range));
            }
        }
    }
}

/// A network with one subnet, and Cloud NAT on a reserved address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct NewNetwork {
    /// The nodes' addresses. Default: `10.0.0.0/20`.
    pub node_cidr: Cidr,
    /// The pods' addresses. Each node takes twice as many as it may have pods. Default: `10.4.0.0/14`.
    pub pod_cidr: Cidr,
    /// The Services' addresses. Default: `10.8.0.0/20`.
    pub service_cidr: Cidr,
}

impl Default for NewNetwork {
    fn default() -> Self {
        Self {
            node_cidr: Cidr::new([10, 0, 0, 0], 20),
            pod_cidr: Cidr::new([10, 4, 0, 0], 14),
            service_cidr: Cidr::new([10, 8, 0, 0], 20),
        }
    }
}

/// A network and a subnet in the cluster's region.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExistingNetwork {
    /// The host project of a Shared VPC. Default: the cluster's project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The network's name.
    pub network: String,
    /// The subnet's name.
    pub subnetwork: String,
    /// The name of the subnet's secondary range for pods. Default: one that GKE adds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_range: Option<String>,
    /// The name of the subnet's secondary range for Services. Default: a range that GKE manages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_range: Option<String>,
}

impl ExistingNetwork {
    fn check(&self, check: &Check<'_>) {
        check.at("project").text(self.project.as_deref(), &PROJECT);
        check.at("network").text(self.network.as_str(), &COMPUTE_NAME);
        check.at("subnetwork").text(self.subnetwork.as_str(), &COMPUTE_NAME);
        check.at("podRange").text(self.pod_range.as_deref(), &COMPUTE_NAME);
        check.at("serviceRange").text(self.service_range.as_deref(), &COMPUTE_NAME);
    }
}
