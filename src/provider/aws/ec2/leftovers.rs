//! What a cluster's controllers made in its VPC and did not remove.
//!
//! It stands between the network and the cluster, so it is deleted after the cluster and before the network.
//! Only its delete does anything, and that needs nothing from the cluster's API server.

use std::time::Duration;

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{NetworkInterface, NetworkInterfaceStatus, SecurityGroup, SecurityGroupRule};
use aws_sdk_eks::types::ClusterStatus;
use serde::{Deserialize, Serialize};

use super::{filter, interfaces, security_group, security_group_rule, security_groups, tag_map};
use crate::graph::{Input, Role, Traits};
use crate::provider::aws::error::Answer;
use crate::provider::aws::{Scope, Tags, eks, owned};
use crate::provider::{Context, Health, Observed, Purpose, Resource, Result};

/// The AWS Load Balancer Controller puts it on all that it makes, for Services, Ingresses and Gateways alike.
pub(super) const CONTROLLER_TAG: &str = "elbv2.k8s.aws/cluster";
/// How the rules start that it adds to the nodes' groups.
const CONTROLLER_RULE: &str = "elbv2.k8s.aws/targetGroupBinding";
/// With a classic load balancer's name, the name of the group that Kubernetes' own controller makes for it.
const CLASSIC_GROUP: &str = "k8s-elb-";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterLeftovers {
    pub scope: Scope,
    pub cluster: String,
    pub vpc: Input<String>,
    /// The groups of the control plane and the nodes. They stay; what controllers put in them goes.
    pub security_groups: Input<Vec<String>>,
    /// The user's groups that the spec names. They stay whatever their tags; only controllers' rules go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lent_groups: Vec<String>,
}

pub(super) enum Leftover {
    ClassicLoadBalancer(String),
    LoadBalancer(String),
    TargetGroup(String),
    Interface(String),
    Rule { id: String, group: String, egress: bool },
    SecurityGroup(String),
}

impl Leftover {
    fn id(&self) -> &str {
        let (Self::LoadBalancer(id)
        | Self::TargetGroup(id)
        | Self::Interface(id)
        | Self::Rule { id, .. }
        | Self::SecurityGroup(id)
        | Self::ClassicLoadBalancer(id)) = self;
        id
    }
}

impl Resource for ClusterLeftovers {
    const TRAITS: Traits = Traits::new("aws/cluster-leftovers", Role::Owned).patience(Duration::from_mins(30));
    type Outputs = ();

    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        if cx.purpose != Purpose::Remove {
            return Ok(Observed::ready(self.vpc.get()?, ()));
        }
        let removing = |id: &str| Observed::found(id, Health::Starting(format!("removing {id}")));
        Ok(self.next(cx).await?.map_or(Observed::Absent, |leftover| removing(leftover.id())))
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        let Some(leftover) = self.next(cx).await? else { return Ok(()) };
        let (ec2, elb) = (self.scope.ec2(cx).await?, self.scope.elb(cx).await?);
        let classic = self.scope.classic_elb(cx).await?;
        cx.checkpoint().await?;
        match leftover {
            Leftover::ClassicLoadBalancer(name) => {
                classic.delete_load_balancer().load_balancer_name(name).send().await.optional().map(drop)
            }
            Leftover::LoadBalancer(arn) => {
                elb.delete_load_balancer().load_balancer_arn(arn).send().await.optional().map(drop)
            }
            Leftover::TargetGroup(arn) => {
                elb.delete_target_group().target_group_arn(arn).send().await.optional().map(drop)
            }
            Leftover::Interface(id) => {
                ec2.delete_network_interface().network_interface_id(id).send().await.optional().map(drop)
            }
            Leftover::Rule { id, group, egress } => security_group_rule::revoke(&ec2, &group, &id, egress).await,
            Leftover::SecurityGroup(id) => security_group::delete(&ec2, &id).await,
        }
    }
}

impl ClusterLeftovers {
    /// The leftover to remove first: each kind holds on to those after it.
    async fn next(&self, cx: &Context) -> Result<Option<Leftover>> {
        // Controllers tag by the cluster's name alone. While a cluster of that name lives here, all is its own.
        let namesake = eks::describe_cluster(&self.scope.eks(cx).await?, &self.cluster).await?;
        let namesake = namesake.filter(|cluster| cluster.status() != Some(&ClusterStatus::Deleting));
        if namesake.and_then(|cluster| cluster.resources_vpc_config?.vpc_id).as_ref() == Some(self.vpc.get()?) {
            return Ok(None);
        }
        match self.next_of_load_balancing(cx).await? {
            None => self.next_of_network(&self.scope.ec2(cx).await?).await,
            found => Ok(found),
        }
    }

    pub(super) fn is_named_by(&self, tags: &Tags, key: &str) -> bool {
        tags.get(key) == Some(&self.cluster)
    }

    /// Users put this tag on things of their own too, so it never decides alone.
    pub(super) fn has_cluster_tag(&self, tags: &Tags) -> bool {
        tags.get(&format!("kubernetes.io/cluster/{}", self.cluster)).is_some_and(|value| value == "owned")
    }

    fn made_group(&self, group: &SecurityGroup) -> bool {
        let tags = tag_map(group.tags());
        self.is_named_by(&tags, CONTROLLER_TAG)
            || self.is_named_by(&tags, "aws:eks:cluster-name")
            || (self.has_cluster_tag(&tags) && is_for_classic(group))
    }

    /// The network plugin leaks interfaces when a node goes at the wrong moment, and may not have tagged them yet.
    fn leaked_interface(&self, interface: &NetworkInterface, cluster_groups: &[String]) -> bool {
        let description = owned(interface.description()).to_lowercase();
        let is_for_pods = description.starts_with("aws-k8s-")
            && interface.groups().iter().any(|group| cluster_groups.contains(&owned(group.group_id())));
        interface.status() == Some(&NetworkInterfaceStatus::Available)
            && interface.requester_managed() != Some(true)
            && (is_for_pods
                || interface.description() == Some(&format!("Amazon EKS {}", self.cluster))
                || self.is_named_by(&tag_map(interface.tag_set()), "cluster.k8s.amazonaws.com/name"))
    }

    async fn next_of_network(&self, ec2: &Client) -> Result<Option<Leftover>> {
        let (vpc, kept) = (self.vpc.get()?, self.security_groups.get()?);
        let groups = security_groups(ec2, filter("vpc-id", vpc)).await?;
        let id = |group: &SecurityGroup| owned(group.group_id());
        let stays = |id: &String| kept.contains(id) || self.lent_groups.contains(id);
        let left: Vec<_> = groups.iter().filter(|group| self.made_group(group) && !stays(&id(group))).collect();
        let of_cluster: Vec<_> = left.iter().copied().map(id).chain(kept.iter().cloned()).collect();

        let interfaces = interfaces(ec2, filter("vpc-id", vpc)).await?;
        if let Some(leaked) = interfaces.iter().find(|interface| self.leaked_interface(interface, &of_cluster)) {
            return Ok(Some(Leftover::Interface(owned(leaked.network_interface_id()))));
        }

        let Some(&doomed) = left.first() else { return Ok(None) };
        let (is_classic, doomed) = (is_for_classic(doomed), id(doomed));
        for group in groups.iter().filter(|group| id(group) != doomed && refers_to(group, &doomed)).map(id) {
            let is_clusters = of_cluster.contains(&group) || stays(&group);
            let is_left = |rule: &SecurityGroupRule| {
                rule.referenced_group_info().and_then(|peer| peer.group_id()) == Some(doomed.as_str())
                    && (is_clusters || is_controllers(rule, is_classic))
            };
            if let Some(rule) = first_rule(ec2, &group, is_left).await? {
                return Ok(Some(rule));
            }
        }
        Ok(Some(Leftover::SecurityGroup(doomed)))
    }
}

pub(super) async fn first_rule(
    ec2: &Client,
    group: &str,
    is_left: impl Fn(&SecurityGroupRule) -> bool,
) -> Result<Option<Leftover>> {
    let call = ec2.describe_security_group_rules().filters(filter("group-id", group));
    let rules = call.into_paginator().items().send().try_collect().await?;
    Ok(rules.into_iter().find(is_left).map(|rule| Leftover::Rule {
        id: owned(rule.security_group_rule_id()),
        group: group.to_owned(),
        egress: rule.is_egress() == Some(true),
    }))
}

/// Whether a rule that refers to a load balancer's group is as a controller writes it into the nodes' group, which
/// the spec need not name. For a classic load balancer, it lets everything in and has no description.
fn is_controllers(rule: &SecurityGroupRule, is_classic: bool) -> bool {
    match rule.description().unwrap_or_default() {
        "" => is_classic && rule.ip_protocol() == Some("-1") && rule.is_egress() != Some(true),
        description => description.starts_with(CONTROLLER_RULE),
    }
}

fn is_for_classic(group: &SecurityGroup) -> bool {
    group.group_name().is_some_and(|name| name.starts_with(CLASSIC_GROUP))
}

fn refers_to(group: &SecurityGroup, other: &str) -> bool {
    let permissions = group.ip_permissions().iter().chain(group.ip_permissions_egress());
    permissions.flat_map(|permission| permission.user_id_group_pairs()).any(|peer| peer.group_id() == Some(other))
}
