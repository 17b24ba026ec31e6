//! Security group rules of the user's own.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::spec::Cidr;

/// Traffic to allow beyond what the cluster and its mesh need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = EksFirewall)]
pub struct Firewall {
    /// Traffic to and from the nodes. Default: none.
    #[serde(default)]
    pub nodes: NodeFirewall,
}

/// Additions to the nodes' security group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NodeFirewall {
    /// Rules, by a name of your choice: 40 at most. Default: none.
    #[serde(default)]
    pub rules: BTreeMap<String, FirewallRule>,
}

/// Allows traffic between the nodes and at least one of `cidrs`, `controlPlane` and `nodes`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FirewallRule {
    /// Whether the traffic comes to the nodes or leaves them. Default: `ingress`.
    #[serde(default)]
    pub direction: Direction,
    /// The protocol. Default: `tcp`.
    #[serde(default)]
    pub protocol: Protocol,
    /// The first port. Required for `tcp` and `udp`, and not allowed otherwise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(maximum = 65535)]
    pub from_port: Option<u16>,
    /// The last port. Default: `fromPort`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(maximum = 65535)]
    pub to_port: Option<u16>,
    /// Addresses at the other end. Default: none.
    #[serde(default)]
    #[schema(max_items = 40)]
    pub cidrs: Vec<Cidr>,
    /// Whether the control plane may be at the other end. Default: false.
    #[serde(default)]
    pub control_plane: bool,
    /// Whether the cluster's other nodes may be at the other end. Default: false.
    #[serde(default)]
    pub nodes: bool,
    /// The description that AWS shows. Default: the rule's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

impl FirewallRule {
    /// `None` for a protocol without ports.
    pub fn ports(&self) -> Option<RangeInclusive<u16>> {
        self.from_port
            .map(|first| first..=self.to_port.unwrap_or(first))
    }

    /// The description of the rule that is listed under `name`.
    pub fn description<'a>(&'a self, name: &'a str) -> &'a str {
        self.description.as_deref().unwrap_or(name)
    }
}

/// Whether traffic comes in or goes out.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Direction {
    #[default]
    Ingress,
    Egress,
}

/// An IP protocol, or all of them.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Icmp,
    All,
}
