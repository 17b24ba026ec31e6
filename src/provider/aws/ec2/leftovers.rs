//! What a cluster's controllers made in its VPC and did not remove.
//!
//! It stands between the network and the cluster, so it is deleted after the cluster and before the network.
//! Only its delete does anything, and that needs nothing from the cluster's API server.

use std::time::Duration;

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{NetworkInterface, NetworkInterfaceStatus};
use aws_sdk_eks::types::ClusterStatus;
use serde::{Deserialize, Serialize};

use super::{filter, interfaces, security_group, security_group_rule, security_groups, tag_map};
use crate::graph::{Input, Role, Traits};
use crate::provider::aws::error::Answer;
use crate::provider::aws::{Scope, Tags, eks, owned};
use crate::provider::{Context, Health, Observed, Purpose, Resource, Result};

/// The most resources whose tags Elastic Load Balancing tells in one call.
const TAGS_PER_CALL: usize = 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterLeftovers {
    pub scope: Scope,
    pub cluster: String,
    pub vpc: Input<String>,
    /// The groups that we made for the cluster. They stay; their idle interfaces and controllers' rules go.
    pub security_groups: Input<Vec<String>>,
    /// The user's groups that the spec names. They stay whatever their tags; only controllers' rules go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lent_groups: Vec<String>,
}

enum Leftover {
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
        | Self::SecurityGroup(id)) = self;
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
        Ok(self.next(cx).await?.map_or(Observed::Absent, |leftover| {
            Observed::found(leftover.id(), Health::Starting(format!("removing {}", leftover.id())))
        }))
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        let Some(leftover) = self.next(cx).await? else { return Ok(()) };
        let (ec2, elb) = (self.scope.ec2(cx).await?, self.scope.elb(cx).await?);
        cx.checkpoint().await?;
        match leftover {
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
        match self.next_of_load_balancing(&self.scope.elb(cx).await?).await? {
            None => self.next_of_network(&self.scope.ec2(cx).await?).await,
            found => Ok(found),
        }
    }

    fn made_for_cluster(&self, tags: &Tags) -> bool {
        let by_name = ["elbv2.k8s.aws/cluster", "cluster.k8s.amazonaws.com/name", "aws:eks:cluster-name"];
        by_name.iter().any(|key| tags.get(*key) == Some(&self.cluster))
            || tags.get(&format!("kubernetes.io/cluster/{}", self.cluster)).is_some_and(|value| value == "owned")
    }

    async fn next_of_load_balancing(&self, elb: &aws_sdk_elasticloadbalancingv2::Client) -> Result<Option<Leftover>> {
        let vpc = Some(self.vpc.get()?.as_str());
        let balancers = elb.describe_load_balancers().into_paginator().items().send().try_collect().await?;
        let balancers = balancers.into_iter().filter(|balancer| balancer.vpc_id() == vpc);
        if let Some(arn) = self.first_tagged(elb, balancers.filter_map(|it| it.load_balancer_arn).collect()).await? {
            return Ok(Some(Leftover::LoadBalancer(arn)));
        }
        let groups = elb.describe_target_groups().into_paginator().items().send().try_collect().await?;
        let groups = groups.into_iter().filter(|group| group.vpc_id() == vpc);
        Ok(self
            .first_tagged(elb, groups.filter_map(|it| it.target_group_arn).collect())
            .await?
            .map(Leftover::TargetGroup))
    }

    async fn first_tagged(
        &self,
        elb: &aws_sdk_elasticloadbalancingv2::Client,
        arns: Vec<String>,
    ) -> Result<Option<String>> {
        for batch in arns.chunks(TAGS_PER_CALL) {
            for described in
                elb.describe_tags().set_resource_arns(Some(batch.to_vec())).send().await?.tag_descriptions()
            {
                let tags = described.tags().iter().map(|tag| (owned(tag.key()), owned(tag.value()))).collect();
                if self.made_for_cluster(&tags) {
                    return Ok(described.resource_arn.clone());
                }
            }
        }
        Ok(None)
    }

    async fn next_of_network(&self, ec2: &Client) -> Result<Option<Leftover>> {
        let (vpc, kept) = (self.vpc.get()?, self.security_groups.get()?);
        let groups = security_groups(ec2, filter("vpc-id", vpc)).await?;
        let left = groups.iter().filter(|group| self.made_for_cluster(&tag_map(group.tags())));
        let left: Vec<_> = left
            .map(|group| owned(group.group_id()))
            .filter(|id| !kept.contains(id) && !self.lent_groups.contains(id))
            .collect();
        let of_cluster = [kept.as_slice(), &left].concat();

        let is_left = |interface: &NetworkInterface| {
            let in_our_group = interface.groups().iter().any(|group| of_cluster.contains(&owned(group.group_id())));
            interface.status() == Some(&NetworkInterfaceStatus::Available)
                && interface.requester_managed() != Some(true)
                && (in_our_group || self.made_for_cluster(&tag_map(interface.tag_set())))
        };
        if let Some(interface) = interfaces(ec2, filter("vpc-id", vpc)).await?.into_iter().find(is_left) {
            return Ok(interface.network_interface_id.map(Leftover::Interface));
        }

        let Some(doomed) = left.first() else { return Ok(None) };
        for group in of_cluster.iter().chain(&self.lent_groups).filter(|group| *group != doomed) {
            let call = ec2.describe_security_group_rules().filters(filter("group-id", group));
            for rule in call.into_paginator().items().send().try_collect().await? {
                if rule.referenced_group_info().and_then(|peer| peer.group_id()) == Some(doomed) {
                    let (id, egress) = (owned(rule.security_group_rule_id()), rule.is_egress() == Some(true));
                    return Ok(Some(Leftover::Rule { id, group: group.clone(), egress }));
                }
            }
        }
        Ok(Some(Leftover::SecurityGroup(doomed.clone())))
    }
}
