//! A stack's Auto Scaling group as it is: its bounds, and whether its machines have become nodes.

use std::collections::BTreeSet;

use aws_sdk_autoscaling::types::AutoScalingGroup;
use meshwright_core::inventory::Difference;
use meshwright_kube::Nodes;
use meshwright_provider::{Context, Health, ProviderError, Purpose, Result, impacts};
use meshwright_spec::eks::Schedule;
use serde_json::json;

use super::NodeStack;
use super::fitting::{health_checks, own_health_check};
use super::node_stack::{Memo, NodeStackOutputs, name};
use crate::clients::ScopeClients;
use crate::drain_hook::staying;
use crate::error::Answer;
use crate::joining::Joining;
use crate::{difference, entry_difference, owned};

/// Which of some machines are ready nodes.
pub struct Census {
    pub ready: BTreeSet<String>,
    has_nodes: bool,
    troubles: Vec<String>,
}

impl NodeStack {
    pub(super) async fn auto_scaling_group(&self, cx: &Context) -> Result<Option<AutoScalingGroup>> {
        self.group_named(cx, name(cx)).await
    }

    async fn group_named(&self, cx: &Context, name: String) -> Result<Option<AutoScalingGroup>> {
        let call = self.scope.autoscaling(cx).await?.describe_auto_scaling_groups().auto_scaling_group_names(name);
        Ok(call.send().await.classified()?.auto_scaling_groups.and_then(|mut groups| groups.pop()))
    }

    async fn starting_size(&self, cx: &Context) -> Result<u32> {
        let replaced = match cx.predecessor_outputs::<NodeStackOutputs>().await? {
            Some(outputs) => self.group_named(cx, outputs.name).await?,
            None => None,
        };
        Ok(self.size.starting(replaced.map(|group| count(group.desired_capacity()))))
    }

    /// What CloudFormation would not repair, as it compares templates and not the group. A bound that one of
    /// the schedules sets is as good as the spec's.
    pub(super) async fn group_differences(&self, cx: &Context, group: &AutoScalingGroup) -> Result<Vec<Difference>> {
        let is_new = !cx.entry().was_ready() && !Memo::of(cx).sized;
        let (live, initial) = (count(group.desired_capacity()), if is_new { self.starting_size(cx).await? } else { 0 });
        let bound = |field, wanted: u32, scheduled: fn(&Schedule) -> Option<u32>, actual: Option<i32>| {
            let is_scheduled = self.schedules.values().filter_map(scheduled).any(|size| json!(size) == json!(actual));
            Difference::between(field, wanted, actual).filter(|_| !is_scheduled)
        };
        let most = bound("size.max", self.size.max, |schedule| schedule.max, group.max_size());
        let surplus =
            impacts::surplus_nodes(self.size.max, live).filter(|_| most.is_some() && cx.purpose == Purpose::Inspect);
        let differences = [
            bound("size.min", self.size.min, |schedule| schedule.min, group.min_size()),
            most,
            surplus,
            Difference::between("healthCheck", self.health_check, group.health_check_type().map(own_health_check)),
            Difference::between("size.initial", initial.max(live), live),
        ];
        Ok(differences.into_iter().flatten().collect())
    }

    /// Auto Scaling itself moves the live size into new bounds.
    pub(super) async fn adjust_group(&self, cx: &Context, differences: &[Difference]) -> Result<()> {
        let number = |nodes: u32| i32::try_from(nodes).ok();
        let resizes = entry_difference(differences, "size").is_some();
        let initial = difference(differences, "size.initial").and_then(|it| i32::try_from(it.wanted.as_i64()?).ok());
        let health_check = match difference(differences, "healthCheck").and_then(|it| it.wanted.as_str()) {
            Some(wanted) => self.auto_scaling_group(cx).await?.map(|group| health_checks(wanted, &group)),
            None => None,
        };
        let call = (self.scope.autoscaling(cx).await?.update_auto_scaling_group())
            .auto_scaling_group_name(name(cx))
            .set_min_size(number(self.size.min).filter(|_| resizes))
            .set_max_size(number(self.size.max).filter(|_| resizes))
            .set_desired_capacity(initial)
            .set_health_check_type(health_check);
        call.send().await.classified()?;
        cx.remember(Memo { sized: true, short_since: None, ..Memo::of(cx) }).await
    }

    /// The time allowed for nodes runs only once the group `is_as_wanted`.
    pub(super) async fn capacity_health(
        &self,
        cx: &Context,
        group: &AutoScalingGroup,
        is_as_wanted: bool,
    ) -> Result<Health<NodeStackOutputs>> {
        let outputs = NodeStackOutputs { name: name(cx), group_arn: owned(group.auto_scaling_group_arn()) };
        // Nodes come and go all the time in a group that scales, and that is not drift.
        if cx.purpose != Purpose::Converge && !cx.entry().create_failed() {
            return Ok(Health::Ready(outputs));
        }
        // Asked before an update too, which could only fail while the cluster does not answer.
        let census = self.census(cx, staying(group)).await?;
        let (ready, wanted, memo) = (census.ready.len(), count(group.desired_capacity()), Memo::of(cx));
        if ready >= wanted as usize {
            if memo.short_since.is_some() {
                cx.remember(Memo { short_since: None, ..memo }).await?;
            }
            return Ok(Health::Ready(outputs));
        }
        // CloudFormation calls a stack complete whether or not its machines join. Without a node, it has run nothing.
        let never_joined = !census.has_nodes && cx.entry().create_sent_at().is_some();
        let message = format!("{ready} of {wanted} nodes are ready{}", self.explain(cx, census).await?);
        let since = memo.short_since.unwrap_or(cx.now());
        if is_as_wanted && memo.short_since.is_none() {
            cx.remember(Memo { short_since: Some(since), ..memo }).await?;
        }
        if cx.now() < since + self.capacity_timeout.0 {
            return Ok(Health::Starting(message));
        }
        let failure = ProviderError::blocked("NodesNotReady", format!("after {}, {message}", self.capacity_timeout));
        Ok(Health::failed(never_joined, failure))
    }

    pub(super) async fn census(&self, cx: &Context, machines: BTreeSet<String>) -> Result<Census> {
        let mut nodes = Nodes::OnMachines(machines.clone()).troubles(cx, self.access.get()?).await?;
        let mut census = Census { ready: BTreeSet::new(), has_nodes: !nodes.is_empty(), troubles: Vec::new() };
        for machine in machines {
            match nodes.remove(&machine) {
                Some(None) => drop(census.ready.insert(machine)),
                Some(Some(trouble)) => census.troubles.push(trouble),
                None => census.troubles.push(format!("{machine} has not registered")),
            }
        }
        Ok(census)
    }

    /// Why nodes are missing, as far as can be known, each reason after a semicolon.
    pub(super) async fn explain(&self, cx: &Context, census: Census) -> Result<String> {
        const MACHINES_SHOWN: usize = 3;
        let name = name(cx);
        let joining = Joining {
            scope: &self.scope,
            cluster: self.cluster.get()?,
            subnets: self.subnets.get()?,
            public_address: Some(self.public_address),
            role: Some(self.role.get()?),
            auto_scaling_group: Some(&name),
        };
        let reasons = joining.obstacles(cx).await.into_iter().chain(census.troubles.into_iter().take(MACHINES_SHOWN));
        Ok(reasons.map(|reason| format!("; {reason}")).collect())
    }
}

pub fn count(nodes: Option<i32>) -> u32 {
    nodes.unwrap_or_default().unsigned_abs()
}
