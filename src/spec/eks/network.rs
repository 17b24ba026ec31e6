//! The VPC of an EKS cluster.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::spec::Cidr;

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
        let cidr = Cidr(Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 16));
        Self {
            cidr,
            zones: 3,
            nat_gateways: NatGateways::Single,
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
