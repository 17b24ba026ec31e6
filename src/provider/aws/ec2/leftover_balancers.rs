//! The load balancers, of all three sorts, that a cluster's controllers left in its VPC.

use aws_sdk_elasticloadbalancingv2 as elb;

use super::leftovers::{CONTROLLER_TAG, ClusterLeftovers, Leftover, first_rule};
use super::{filter, security_groups};
use crate::provider::aws::{Tags, owned};
use crate::provider::{Context, Result};

/// The most resources whose tags Elastic Load Balancing tells in one call.
const TAGS_PER_CALL: usize = 20;

/// Kubernetes' own controller puts it on what it makes for a Service.
const SERVICE_TAG: &str = "kubernetes.io/service-name";
/// How that controller starts the rules which open the nodes to a network load balancer. They end in `=` and its name.
const NODE_PORT_RULE: &str = "kubernetes.io/rule/nlb/";

impl ClusterLeftovers {
    pub(super) async fn next_of_load_balancing(&self, cx: &Context) -> Result<Option<Leftover>> {
        if let Some(name) = self.first_classic(&self.scope.classic_elb(cx).await?).await? {
            return Ok(Some(Leftover::ClassicLoadBalancer(name)));
        }
        let (elb, vpc) = (self.scope.elb(cx).await?, Some(self.vpc.get()?.as_str()));
        let balancers = elb.describe_load_balancers().into_paginator().items().send().try_collect().await?;
        let balancers = balancers.into_iter().filter(|balancer| balancer.vpc_id() == vpc);
        if let Some(arn) = self.first_tagged(&elb, balancers.filter_map(|it| it.load_balancer_arn).collect()).await? {
            // Its rules go first, as only its name tells whose they are.
            return Ok(Some(self.node_port_rule(cx, &arn).await?.unwrap_or(Leftover::LoadBalancer(arn))));
        }
        let groups = elb.describe_target_groups().into_paginator().items().send().try_collect().await?;
        let groups = groups.into_iter().filter(|group| group.vpc_id() == vpc);
        let arn = self.first_tagged(&elb, groups.filter_map(|it| it.target_group_arn).collect()).await?;
        Ok(arn.map(Leftover::TargetGroup))
    }

    fn made_for_service(&self, tags: &Tags) -> bool {
        self.has_cluster_tag(tags) && tags.contains_key(SERVICE_TAG)
    }

    async fn first_classic(&self, elb: &aws_sdk_elasticloadbalancing::Client) -> Result<Option<String>> {
        let vpc = Some(self.vpc.get()?.as_str());
        let all = elb.describe_load_balancers().into_paginator().items().send().try_collect().await?;
        let names: Vec<_> =
            all.into_iter().filter(|it| it.vpc_id() == vpc).filter_map(|it| it.load_balancer_name).collect();
        for batch in names.chunks(TAGS_PER_CALL) {
            let answer = elb.describe_tags().set_load_balancer_names(Some(batch.to_vec())).send().await?;
            for described in answer.tag_descriptions() {
                let tags = described.tags().iter().map(|tag| (tag.key().to_owned(), owned(tag.value()))).collect();
                if self.made_for_service(&tags) {
                    return Ok(described.load_balancer_name.clone());
                }
            }
        }
        Ok(None)
    }

    async fn first_tagged(&self, elb: &elb::Client, arns: Vec<String>) -> Result<Option<String>> {
        for batch in arns.chunks(TAGS_PER_CALL) {
            let answer = elb.describe_tags().set_resource_arns(Some(batch.to_vec())).send().await?;
            for described in answer.tag_descriptions() {
                let tags = described.tags().iter().map(|tag| (owned(tag.key()), owned(tag.value()))).collect();
                if self.is_named_by(&tags, CONTROLLER_TAG) || self.made_for_service(&tags) {
                    return Ok(described.resource_arn.clone());
                }
            }
        }
        Ok(None)
    }

    /// In a group of the user's, such a rule would leave a port open for good.
    async fn node_port_rule(&self, cx: &Context, balancer: &str) -> Result<Option<Leftover>> {
        // The ARN ends in `/NAME/ID`.
        let name = balancer.rsplit('/').nth(1);
        let is_for_it = |description: Option<&str>| {
            let purpose = description.and_then(|text| text.strip_prefix(NODE_PORT_RULE)?.split_once('='));
            purpose.is_some_and(|(_, served)| Some(served) == name)
        };
        let ec2 = self.scope.ec2(cx).await?;
        for group in security_groups(&ec2, filter("vpc-id", self.vpc.get()?)).await? {
            if group.ip_permissions().iter().flat_map(|it| it.ip_ranges()).any(|range| is_for_it(range.description())) {
                return first_rule(&ec2, &owned(group.group_id()), |rule| is_for_it(rule.description())).await;
            }
        }
        Ok(None)
    }
}
