//! The VPC of an EKS cluster.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::spec::Cidr;
use crate::spec::check::Check;

/// Ranges that AWS refuses for a VPC.
const RESERVED: [Cidr; 4] = [
    Cidr::new([0, 0, 0, 0], 8),
    Cidr::new([127, 0, 0, 0], 8),
    Cidr::new([169, 254, 0, 0], 16),
    Cidr::new([224, 0, 0, 0], 4),
];

/// Where the cluster's VPC comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = EksNetwork)]
pub enum Network {
    /// A VPC of the cluster's own, deleted with it.
    Create(NewVpc),
}

impl Default for Network {
    fn default() -> Self {
        Self::Create(NewVpc::default())
    }
}

impl Network {
    pub(super) fn check(&self, check: &Check<'_>) {
        match self {
            Self::Create(vpc) => vpc.check(&check.at("create")),
        }
    }
}

/// A VPC with a public and a private subnet in each zone. Nodes go in the private ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct NewVpc {
    /// The VPC's addresses, from /16 to /20. It cannot be changed. Default: `10.0.0.0/16`.
    pub cidr: Cidr,
    /// How many availability zones to use. It cannot be changed. Default: 3.
    #[schema(minimum = 2, maximum = 6)]
    pub zones: u8,
    /// How many NAT gateways the private subnets get. Default: `single`.
    pub nat_gateways: NatGateways,
}

impl Default for NewVpc {
    fn default() -> Self {
        Self { cidr: Cidr::new([10, 0, 0, 0], 16), zones: 3, nat_gateways: NatGateways::Single }
    }
}

impl NewVpc {
    fn check(&self, check: &Check<'_>) {
        let check = check.at("cidr");
        if !(16..=20).contains(&self.cidr.0.prefix_len()) {
            check.fault("must be from /16, the largest that AWS allows, to /20, as every pod takes an address");
        } else if let Some(reserved) = RESERVED.iter().find(|reserved| reserved.contains(self.cidr)) {
            check.fault(format!("must not be in the reserved {reserved}; use a private range such as 10.0.0.0/16"));
        }
    }
}

/// One NAT gateway costs less; one per zone keeps the other zones online when a zone fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum NatGateways {
    Single,
    PerZone,
}
