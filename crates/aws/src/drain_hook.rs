//! The lifecycle hook that keeps a machine which Auto Scaling terminates running until its node is drained.

use std::collections::BTreeSet;

use aws_sdk_autoscaling::Client;
use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance, LifecycleState};
use chrono::{DateTime, Utc};
use meshwright_core::access::ClusterAccess;
use meshwright_kube::{Nodes, drain};
use meshwright_provider::{Lease, ProviderError, Result, Services};
use serde::{Deserialize, Serialize};

use crate::clients::AwsServices;
use crate::error::Answer;
use crate::{Scope, owned};

const HOOK: &str = "meshwright-drain";

/// How long a machine is held when we fall silent. Auto Scaling allows no more.
const HOLD_SECONDS: i32 = 7200;

/// How Auto Scaling says that there is no such group, hook or held machine.
const NOT_THERE: &str = "ValidationError";

/// The ids of a group's machines, except those that are terminating or detaching.
pub fn staying(group: &AutoScalingGroup) -> BTreeSet<String> {
    let is_leaving = |state: &str| state.starts_with("Terminat") || state.starts_with("Detach");
    let staying = group.instances().iter().filter(|it| !it.lifecycle_state().is_some_and(|it| is_leaving(it.as_str())));
    staying.map(|instance| owned(instance.instance_id())).collect()
}

/// What a drain remembers from one look to the next.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    /// The machines that have been drained and let go. Someone else's hook may go on holding them.
    released: BTreeSet<String>,
    /// When Auto Scaling was last told to go on holding the others.
    heartbeat_at: Option<DateTime<Utc>>,
}

impl Progress {
    /// The machines that the hook holds, or is about to.
    pub fn held<'g>(&self, group: &'g AutoScalingGroup) -> Vec<(&'g str, &'g LifecycleState)> {
        let held = |instance: &'g Instance| {
            let (id, state) = (instance.instance_id()?, instance.lifecycle_state()?);
            let is_held = matches!(state, LifecycleState::Terminating | LifecycleState::TerminatingWait);
            (is_held && !self.released.contains(id)).then_some((id, state))
        };
        group.instances().iter().filter_map(held).collect()
    }

    /// Those of them that have reached the hook.
    pub fn waiting<'g>(&self, group: &'g AutoScalingGroup) -> Vec<&'g str> {
        let held = self.held(group).into_iter();
        held.filter(|(_, state)| **state == LifecycleState::TerminatingWait).map(|(id, _)| id).collect()
    }
}

/// The hook of one Auto Scaling group, which need not exist.
pub struct DrainHook {
    client: Client,
    group: String,
}

impl DrainHook {
    pub async fn of(services: &Services, scope: &Scope, group: String) -> Result<Self> {
        Ok(Self { client: services.aws().session(scope).await?.autoscaling.clone(), group })
    }

    pub async fn group(&self) -> Result<Option<AutoScalingGroup>> {
        let call = self.client.describe_auto_scaling_groups().auto_scaling_group_names(&self.group);
        Ok(call.send().await.classified()?.auto_scaling_groups.and_then(|mut groups| groups.pop()))
    }

    pub async fn exists(&self) -> Result<bool> {
        let call = self.client.describe_lifecycle_hooks().auto_scaling_group_name(&self.group);
        let answer = call.send().await.unless(NOT_THERE)?;
        Ok(answer.iter().flat_map(|it| it.lifecycle_hooks()).any(|hook| hook.lifecycle_hook_name() == Some(HOOK)))
    }

    pub async fn add(&self) -> Result<()> {
        let call = (self.client.put_lifecycle_hook().auto_scaling_group_name(&self.group))
            .lifecycle_hook_name(HOOK)
            .lifecycle_transition("autoscaling:EC2_INSTANCE_TERMINATING")
            .heartbeat_timeout(HOLD_SECONDS)
            .default_result("CONTINUE");
        call.send().await.classified()?;
        Ok(())
    }

    /// That also lets go of the machines that it holds.
    pub async fn remove(&self) -> Result<()> {
        let call = self.client.delete_lifecycle_hook().auto_scaling_group_name(&self.group);
        call.lifecycle_hook_name(HOOK).send().await.unless(NOT_THERE).map(drop)
    }

    /// For a group that is no longer looked after, where the hook would delay every scale-in by its timeout.
    pub async fn withdraw(&self) -> Result<()> {
        if !self.exists().await? {
            return Ok(());
        }
        if self.group().await?.is_some_and(|group| !Progress::default().held(&group).is_empty()) {
            let message = format!(
                "the lifecycle hook {HOOK} of {} holds machines that are not drained; drain them, then delete it",
                self.group
            );
            return Err(ProviderError::blocked("MachinesHeld", message));
        }
        self.remove().await
    }

    /// Drains the held machines, and lets up to `most` go that are empty. Fails with a wait while there is none.
    pub async fn release(
        &self,
        lease: &impl Lease,
        cluster: &ClusterAccess,
        group: &AutoScalingGroup,
        progress: &mut Progress,
        most: usize,
    ) -> Result<()> {
        progress.released.retain(|id| group.instances().iter().any(|it| it.instance_id() == Some(id.as_str())));
        let nodes = Nodes::OnMachines(progress.held(group).into_iter().map(|(id, _)| id.to_owned()).collect());
        let unfinished = if group.desired_capacity() == Some(0) {
            drain::drain_to_zero(lease, cluster, &nodes).await?
        } else {
            drain::drain(lease, cluster, &nodes).await?
        };

        let mut empty = progress.waiting(group);
        empty.retain(|id| unfinished.as_ref().is_none_or(|drain| !drain.occupied.contains(*id)));
        empty.truncate(most);
        if empty.is_empty() {
            self.keep_holding(lease, group, progress).await?;
            return Err(
                unfinished.map_or_else(|| ProviderError::wait("waiting for old machines to leave"), |it| it.reason)
            );
        }
        for machine in empty {
            lease.checkpoint().await?;
            let call = (self.client.complete_lifecycle_action().auto_scaling_group_name(&self.group))
                .lifecycle_hook_name(HOOK)
                .instance_id(machine)
                .lifecycle_action_result("CONTINUE");
            call.send().await.unless(NOT_THERE)?;
            tracing::info!(machine, "drained a node and released its instance for termination");
            progress.released.insert(machine.to_owned());
        }
        Ok(())
    }

    /// Restarts the hook's timeout now and then, so that no disruption budget is overridden by waiting it out.
    pub async fn keep_holding(
        &self,
        lease: &impl Lease,
        group: &AutoScalingGroup,
        progress: &mut Progress,
    ) -> Result<()> {
        if progress.heartbeat_at.is_some_and(|last| lease.now() < last + lease.services().settings.settle_time) {
            return Ok(());
        }
        for machine in progress.waiting(group) {
            lease.checkpoint().await?;
            let call = self.client.record_lifecycle_action_heartbeat().auto_scaling_group_name(&self.group);
            call.lifecycle_hook_name(HOOK).instance_id(machine).send().await.unless(NOT_THERE)?;
        }
        progress.heartbeat_at = Some(lease.now());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_is_held_from_its_termination_until_we_let_it_go() {
        let states = [
            ("i-stays", "InService"),
            ("i-nearly", "Terminating"),
            ("i-waits", "Terminating:Wait"),
            ("i-waits-for-another-hook", "Terminating:Wait"),
            ("i-goes", "Terminating:Proceed"),
        ];
        let machines =
            states.map(|(id, state)| Instance::builder().instance_id(id).lifecycle_state(state.into()).build());
        let group = AutoScalingGroup::builder().set_instances(Some(machines.to_vec())).build();
        let progress = Progress { released: ["i-waits-for-another-hook".to_owned()].into(), heartbeat_at: None };

        assert_eq!(staying(&group), ["i-stays".to_owned()].into());
        assert_eq!(progress.held(&group).iter().map(|it| it.0).collect::<Vec<_>>(), ["i-nearly", "i-waits"]);
        assert_eq!(progress.waiting(&group), ["i-waits"]);
    }
}
