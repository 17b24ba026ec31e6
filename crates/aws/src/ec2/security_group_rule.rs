//! One rule of a security group.

use aws_sdk_ec2::types::{self, IpPermission, IpRange, ResourceType, UserIdGroupPair};
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, Marks, Observed, Purpose, Resource, Result};
use meshwright_spec::Cidr;
use meshwright_spec::eks::{Direction, Protocol};
use serde::{Deserialize, Serialize};

use super::{filter, retag, tag_differences, tag_map, tag_specification};
use crate::clients::ScopeClients;
use crate::error::Answer;
use crate::paging::all;
use crate::{Scope, Tags, differs, owned, tags};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SecurityGroupRule {
    pub scope: Scope,
    pub group: Input<String>,
    pub traffic: Traffic,
    pub peer: Peer,
    pub description: String,
    /// Whether the group is the user's, so that an equal rule of theirs serves in place of ours.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_exist: bool,
    pub tags: Tags,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub direction: Direction,
    pub protocol: Protocol,
    /// The first and the last port, for TCP and UDP.
    pub ports: Option<(u16, u16)>,
}

/// The other end of the traffic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Peer {
    Cidr(Cidr),
    Group(Input<String>),
}

/// What a rule allows, in EC2's terms. A group cannot have two rules that agree in this.
#[derive(PartialEq, Serialize)]
struct Allowed {
    egress: bool,
    protocol: String,
    ports: (i32, i32),
    cidr: Option<String>,
    group: Option<String>,
}

impl Allowed {
    fn by(rule: &types::SecurityGroupRule) -> Self {
        Self {
            egress: rule.is_egress() == Some(true),
            protocol: owned(rule.ip_protocol()),
            ports: (rule.from_port().unwrap_or(-1), rule.to_port().unwrap_or(-1)),
            cidr: rule.cidr_ipv4.clone(),
            group: rule.referenced_group_info().and_then(|peer| peer.group_id.clone()),
        }
    }
}

impl SecurityGroupRule {
    fn allowed(&self) -> Result<Allowed> {
        let protocol = match self.traffic.protocol {
            Protocol::Tcp => "tcp",
            Protocol::Udp => "udp",
            Protocol::Icmp => "icmp",
            Protocol::All => "-1",
        };
        let (cidr, group) = match &self.peer {
            Peer::Cidr(cidr) => (Some(cidr.to_string()), None),
            Peer::Group(group) => (None, Some(group.get()?.clone())),
        };
        let ports = self.traffic.ports.map_or((-1, -1), |(first, last)| (first.into(), last.into()));
        Ok(Allowed { egress: self.is_egress(), protocol: protocol.to_owned(), ports, cidr, group })
    }

    pub(crate) fn allows_the_same_as(&self, rule: &types::SecurityGroupRule) -> Result<bool> {
        Ok(Allowed::by(rule) == self.allowed()?)
    }

    fn is_egress(&self) -> bool {
        self.traffic.direction == Direction::Egress
    }

    fn permission(&self) -> Result<IpPermission> {
        let Allowed { protocol, ports, cidr, group, .. } = self.allowed()?;
        let range = |cidr| vec![IpRange::builder().cidr_ip(cidr).description(&self.description).build()];
        let pair = |group| vec![UserIdGroupPair::builder().group_id(group).description(&self.description).build()];
        let permission = IpPermission::builder().ip_protocol(protocol).from_port(ports.0).to_port(ports.1);
        Ok(permission.set_ip_ranges(cidr.map(range)).set_user_id_group_pairs(group.map(pair)).build())
    }
}

impl ResourceKind for SecurityGroupRule {
    const TRAITS: Traits = Traits::new("aws/security-group-rule", Role::Owned)
        .identity(&["scope", "group", "traffic", "peer"])
        .harmless(&["description", "mayExist", "tags"])
        .impact(Impact::Rolling, Impact::Rolling)
        .on_removal("the traffic that it allowed is cut off");
    type Outputs = ();
}

impl Resource for SecurityGroupRule {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        let (group, allowed) = (self.group.get()?, self.allowed()?);
        let call = self.scope.ec2(cx).await?.describe_security_group_rules().filters(filter("group-id", group));
        let rules = all!(call).await.classified()?;
        let (ours, others): (Vec<_>, Vec<_>) = rules.iter().partition(|rule| tags::are_ours(cx, &tag_map(rule.tags())));
        let Some((rule, duplicates)) = cx.choose(ours, |rule| owned(rule.security_group_rule_id())) else {
            return Ok(others.into_iter().find(|rule| Allowed::by(rule) == allowed).map_or(Observed::Absent, |same| {
                let id = owned(same.security_group_rule_id());
                if self.may_exist && cx.purpose != Purpose::Remove {
                    Observed::ready(id, ())
                } else {
                    Observed::Foreign(format!("rule {id} of security group {group}"))
                }
            }));
        };
        Ok(Observed::ready(owned(rule.security_group_rule_id()), ())
            .with_differences(Difference::between("traffic", allowed, Allowed::by(rule)))
            .with_differences(Difference::between("description", &self.description, owned(rule.description())))
            .with_differences(tag_differences(cx, &self.tags, rule.tags()))
            .with_duplicates(duplicates))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let (ec2, group) = (self.scope.ec2(cx).await?, self.group.get()?);
        let tags = tag_specification(cx, ResourceType::SecurityGroupRule, &self.tags);
        let rules = if self.is_egress() {
            let call = ec2.authorize_security_group_egress().group_id(group).ip_permissions(self.permission()?);
            call.tag_specifications(tags).send().await.classified()?.security_group_rules
        } else {
            let call = ec2.authorize_security_group_ingress().group_id(group).ip_permissions(self.permission()?);
            call.tag_specifications(tags).send().await.classified()?.security_group_rules
        };
        Ok(rules.into_iter().flatten().find_map(|rule| rule.security_group_rule_id))
    }

    async fn update(&self, cx: &Context, id: &str, differences: &[Difference]) -> Result<()> {
        let ec2 = self.scope.ec2(cx).await?;
        if !differs(differences, "traffic") && !differs(differences, "description") {
            return retag(&ec2, id, differences).await;
        }
        let Allowed { protocol, ports, cidr, group, .. } = self.allowed()?;
        let rule = types::SecurityGroupRuleRequest::builder()
            .ip_protocol(protocol)
            .from_port(ports.0)
            .to_port(ports.1)
            .set_cidr_ipv4(cidr)
            .set_referenced_group_id(group)
            .description(&self.description);
        let change =
            types::SecurityGroupRuleUpdate::builder().security_group_rule_id(id).security_group_rule(rule.build());
        ec2.modify_security_group_rules()
            .group_id(self.group.get()?)
            .security_group_rules(change.build())
            .send()
            .await
            .classified()?;
        Ok(())
    }

    async fn delete(&self, cx: &Context, id: &str) -> Result<()> {
        revoke(&self.scope.ec2(cx).await?, self.group.get()?, id, self.is_egress()).await
    }

    /// The rule that stays is brought to allow all that the settings ask for.
    async fn is_in_use(&self, _cx: &Context, _id: &str) -> Result<bool> {
        Ok(false)
    }

    async fn unmark(&self, cx: &Context, id: &str) -> Result<()> {
        super::unmark(cx, &self.scope, id).await
    }
}

pub(super) async fn revoke(ec2: &aws_sdk_ec2::Client, group: &str, rule: &str, egress: bool) -> Result<()> {
    if egress {
        ec2.revoke_security_group_egress().group_id(group).security_group_rule_ids(rule).send().await.optional()?;
    } else {
        ec2.revoke_security_group_ingress().group_id(group).security_group_rule_ids(rule).send().await.optional()?;
    }
    Ok(())
}
