//! Security group rules of the user's own.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{PART_NAME, ids};
use crate::Cidr;
use crate::check::Check;
use crate::syntax::Syntax;

static DESCRIPTION: Syntax =
    Syntax::new(r"[\w .:/()#,@\[\]+=&;{}!$*-]*", 255, "at most 255 letters, digits, spaces and ._-:/()#,@[]+=&;{}!$*");

/// Traffic to allow beyond what the cluster and its mesh need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = EksFirewall)]
pub struct Firewall {
    /// Traffic to the API's private address. Default: only from the cluster's nodes and pods.
    #[serde(default)]
    pub control_plane: ControlPlaneFirewall,
    /// Traffic to and from the nodes. Default: none.
    #[serde(default)]
    pub nodes: NodeFirewall,
}

impl Firewall {
    pub(super) fn check(&self, check: &Check<'_>) {
        self.control_plane.check(&check.at("controlPlane"));
        self.nodes.check(&check.at("nodes"));
        // AWS holds one rule for each kind of traffic and peer, so two of ours would own the same one.
        let mut owners = BTreeMap::new();
        for (check, name, rule) in check.at("nodes").at("rules").entries(&self.nodes.rules, 40, &PART_NAME) {
            rule.check(&check);
            if !check.is_intact() {
                continue;
            }
            let traffic = (rule.direction, rule.protocol, rule.ports().map(RangeInclusive::into_inner));
            let mut earlier = None;
            for peer in rule.peers() {
                earlier = earlier.or(owners.insert((traffic, peer), name).filter(|owner| *owner != name));
            }
            if let Some(earlier) = earlier {
                check.fault(format!("allows the same traffic as the rule {earlier:?}"));
            }
        }
    }
}

/// Additions to the control plane's security group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ControlPlaneFirewall {
    /// Addresses that may reach port 443. Default: none.
    #[schema(max_items = 20)]
    pub allow_cidrs: Vec<Cidr>,
    /// Security groups whose members may reach port 443. Default: none.
    #[schema(max_items = 20)]
    pub allow_security_groups: Vec<String>,
    /// Security groups of yours to attach as well. Default: none.
    #[schema(max_items = 3)]
    pub security_groups: Vec<String>,
}

impl ControlPlaneFirewall {
    pub fn is_closed(&self) -> bool {
        self.allow_cidrs.is_empty() && self.allow_security_groups.is_empty() && self.security_groups.is_empty()
    }

    fn check(&self, check: &Check<'_>) {
        check_peers(&self.allow_cidrs, &self.allow_security_groups, &self.security_groups, check);
    }
}

fn check_peers(cidrs: &[Cidr], allowed: &[String], attached: &[String], check: &Check<'_>) {
    check.at("allowCidrs").distinct(cidrs);
    ids::check_list(allowed, &ids::SECURITY_GROUP, &check.at("allowSecurityGroups"));
    ids::check_list(attached, &ids::SECURITY_GROUP, &check.at("securityGroups"));
}

/// Additions to the nodes' security group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NodeFirewall {
    /// Rules, by a name of your choice: 40 at most. Default: none.
    #[serde(default)]
    pub rules: BTreeMap<String, FirewallRule>,
    /// Addresses that may reach every port. Default: none.
    #[serde(default)]
    #[schema(max_items = 20)]
    pub allow_cidrs: Vec<Cidr>,
    /// Security groups whose members may reach every port. Default: none.
    #[serde(default)]
    #[schema(max_items = 20)]
    pub allow_security_groups: Vec<String>,
    /// Security groups of yours to attach to every node as well. Default: none.
    #[serde(default)]
    #[schema(max_items = 4)]
    pub security_groups: Vec<String>,
    /// A group of yours to use as the nodes' own. It gets the rules that it lacks, until the cluster is deleted.
    /// Default: a new group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub existing_security_group: Option<String>,
}

impl NodeFirewall {
    fn check(&self, check: &Check<'_>) {
        check_peers(&self.allow_cidrs, &self.allow_security_groups, &self.security_groups, check);
        check.at("existingSecurityGroup").text(self.existing_security_group.as_deref(), &ids::SECURITY_GROUP);
    }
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
        self.from_port.map(|first| first..=self.to_port.unwrap_or(first))
    }

    /// The description of the rule that is listed under `name`.
    pub fn description<'a>(&'a self, name: &'a str) -> &'a str {
        self.description.as_deref().unwrap_or(name)
    }

    fn peers(&self) -> impl Iterator<Item = String> {
        let groups = [self.control_plane.then_some("controlPlane"), self.nodes.then_some("nodes")];
        self.cidrs.iter().map(Cidr::to_string).chain(groups.into_iter().flatten().map(str::to_owned))
    }

    fn check(&self, check: &Check<'_>) {
        if check.has_intact(&["protocol", "fromPort"]) {
            let (first, last) = (check.at("fromPort"), check.at("toPort"));
            match (self.protocol, self.ports()) {
                (Protocol::Tcp | Protocol::Udp, None) => first.fault("is required for tcp and udp"),
                (Protocol::Tcp | Protocol::Udp, Some(ports)) => {
                    last.require(!ports.is_empty(), format!("must not be less than fromPort ({})", ports.start()));
                }
                (_, Some(_)) => first.fault("only tcp and udp have ports"),
                (_, None) => last.require(self.to_port.is_none(), "only tcp and udp have ports"),
            }
        }
        if check.has_intact(&["cidrs", "controlPlane", "nodes"]) {
            check.require(self.peers().next().is_some(), "must name the other end: cidrs, controlPlane or nodes");
        }
        check.at("cidrs").distinct(&self.cidrs);
        check.at("description").text(self.description.as_deref(), &DESCRIPTION);
    }
}

/// Whether traffic comes in or goes out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Direction {
    #[default]
    Ingress,
    Egress,
}

/// An IP protocol, or all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Icmp,
    All,
}
