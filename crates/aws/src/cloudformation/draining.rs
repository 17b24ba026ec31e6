//! Drains the machines that leave a self-managed group, which Auto Scaling and CloudFormation would just terminate.
//!
//! The group always has the drain hook. A job's step answers it while it changes the group, and a monitor at all other
//! times. The hook is no part of the template, so a running group gets it without an update, and keeps it in a rollback.

use std::time::Duration;

use aws_sdk_autoscaling::types::AutoScalingGroup;
use chrono::{DateTime, Utc};
use meshwright_core::inventory::Difference;
use meshwright_kube::Nodes;
use meshwright_provider::{Context, Lease, Monitor, NextCheck, Purpose, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::NodeStack;
use super::capacity::count;
use super::node_stack::{Memo, NodeStackOutputs, name};
use crate::drain_hook::{DrainHook, Progress, staying};

/// How often a monitor makes sure that the group has its hook.
const HOOK_CHECK: Duration = Duration::from_mins(10);

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct MonitorMemo {
    hook_seen_at: Option<DateTime<Utc>>,
    /// Since when machines have been held without a break.
    held_since: Option<DateTime<Utc>>,
    progress: Progress,
}

/// A difference for each machine that the hook holds, or is about to.
pub(super) fn held_machines(cx: &Context, group: &AutoScalingGroup) -> Vec<Difference> {
    let held = Memo::of(cx).drain.held(group).into_iter();
    held.filter_map(|(id, state)| Difference::between(format!("draining.{id}"), (), state.as_str())).collect()
}

impl NodeStack {
    pub(super) async fn drain_hook(&self, cx: &Context) -> Result<DrainHook> {
        DrainHook::of(&cx.services, &self.scope, name(cx)).await
    }

    /// A missing hook is no drift, as the monitor puts it back unasked.
    pub(super) async fn hook_difference(&self, cx: &Context) -> Result<Option<Difference>> {
        if cx.purpose != Purpose::Converge {
            return Ok(None);
        }
        Ok(Difference::between("drainHook", true, self.drain_hook(cx).await?.exists().await?))
    }

    /// Drains the held machines, and lets one go that is empty. Fails with a wait while there is none.
    pub(super) async fn release_a_machine(&self, cx: &Context) -> Result<()> {
        let (hook, mut memo) = (self.drain_hook(cx).await?, Memo::of(cx));
        let Some(group) = hook.group().await? else { return Ok(()) };
        let outcome = hook.release(cx, self.access.get()?, &group, &mut memo.drain, 1).await;
        cx.remember(memo).await?;
        outcome
    }

    pub(super) async fn drain_between_jobs(&self, monitor: &Monitor, stored: &mut Value) -> Result<NextCheck> {
        let mut memo = MonitorMemo::deserialize(&*stored).unwrap_or_default();
        let next = self.answer_hook(monitor, &mut memo).await;
        *stored = json!(memo);
        next
    }

    async fn answer_hook(&self, monitor: &Monitor, memo: &mut MonitorMemo) -> Result<NextCheck> {
        let is_wanted = monitor.entry.is_wanted();
        let outputs = monitor.entry.outputs().and_then(|outputs| NodeStackOutputs::deserialize(outputs).ok());
        // A step that updates the group knows better when its machines can go.
        let Some(outputs) = outputs.filter(|_| !(is_wanted && monitor.has_step())) else { return Ok(NextCheck::Later) };
        let hook = DrainHook::of(&monitor.services, &self.scope, outputs.name).await?;
        let is_ours = |group: &AutoScalingGroup| group.auto_scaling_group_arn() == Some(outputs.group_arn.as_str());
        let Some(group) = hook.group().await?.filter(is_ours) else { return Ok(NextCheck::Later) };

        if is_wanted && memo.hook_seen_at.is_none_or(|seen| seen + HOOK_CHECK < monitor.now()) {
            if !hook.exists().await? {
                monitor.checkpoint().await?;
                hook.add().await?;
            }
            memo.hook_seen_at = Some(monitor.now());
        }

        if memo.progress.waiting(&group).is_empty() {
            memo.held_since = None;
            return Ok(NextCheck::Later);
        }
        // Their pods should have somewhere to go, but a replacement that never comes must not keep them for ever.
        let since = *memo.held_since.get_or_insert(monitor.now());
        if monitor.now() < since + self.capacity_timeout.0 && !self.is_at_full_strength(monitor, &group).await? {
            hook.keep_holding(monitor, &group, &mut memo.progress).await?;
        } else {
            hook.release(monitor, self.access.get()?, &group, &mut memo.progress, usize::MAX).await?;
        }
        Ok(NextCheck::Soon)
    }

    async fn is_at_full_strength(&self, monitor: &Monitor, group: &AutoScalingGroup) -> Result<bool> {
        let nodes = Nodes::OnMachines(staying(group)).troubles(monitor, self.access.get()?).await?;
        let ready = nodes.values().filter(|trouble| trouble.is_none()).count();
        Ok(ready >= count(group.desired_capacity()) as usize)
    }
}
