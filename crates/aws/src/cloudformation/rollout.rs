//! Sees a stack's update through.
//!
//! CloudFormation replaces a batch of machines and waits for a signal for each. We send it when the machine is a
//! ready node, which no script on the machine could vouch for, and which works with any image.

use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::{ResourceSignalStatus, ResourceStatus, Stack, StackStatus};
use chrono::{DateTime, Utc};
use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, Health, ProviderError, Purpose, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::capacity::count;
use super::draining::held_machines;
use super::fitting::fitted;
use super::node_stack::{Finding, Memo, TOKEN_USED, name, tag_list, tag_map, token};
use super::stack::Phase;
use super::template::{GROUP, rolls};
use super::{NodeStack, stack};
use crate::drain_hook::staying;
use crate::error::Answer;
use crate::{Tags, owned, tags};

/// How CloudFormation refuses a call that the stack's state does not allow, which means that our last read was stale.
const WRONG_STATE: [&str; 3] = ["_IN_PROGRESS", "cannot be called from current stack status", TOKEN_USED];

/// An update of ours whose end has not been seen yet.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// A digest of the settings that it aims at.
    aim: String,
    /// When the stack had last been updated before. If it still says so, the call did not go through.
    previous: Option<String>,
    /// Whether it only continues an earlier update's rollback.
    is_rollback: bool,
    watched_at: DateTime<Utc>,
    /// Why its new nodes were not ready, when last seen. They are gone by the time it has failed.
    trouble: String,
}

impl Attempt {
    fn new(cx: &Context, previous: Option<String>, is_rollback: bool) -> Self {
        Self { aim: cx.settings_digest(), previous, is_rollback, watched_at: cx.now(), trouble: String::new() }
    }
}

fn last_update(stack: &Stack) -> Option<String> {
    stack.last_updated_time().map(ToString::to_string)
}

/// Whether our update to the present settings has been rolled back, and that is yet to be reported.
pub(super) fn has_just_rolled_back(cx: &Context, stack: &Stack) -> bool {
    let is_that = |it: Attempt| !it.is_rollback && it.previous != last_update(stack) && it.aim == cx.settings_digest();
    cx.purpose == Purpose::Converge
        && Phase::of(stack) == Phase::RolledBack
        && Memo::of(cx).attempt.is_some_and(is_that)
}

impl NodeStack {
    pub(super) async fn update_stack(
        &self,
        cx: &Context,
        client: &Client,
        id: &str,
        mut template: Value,
    ) -> Result<()> {
        let Some(stack) = stack::describe(client, id).await? else { return Ok(()) };
        let group = self.auto_scaling_group(cx).await?;
        let memo_before = cx.entry().memo.clone();
        if let Some(group) = &group {
            let before = stack::template(client, &stack).await?;
            template = fitted(&before, template, group);
            self.keep_alarm_extras(cx, (client, &stack), &before, &mut template).await?;
        }
        let signalled = group.as_ref().map(staying).unwrap_or_default();
        let attempt = Some(Attempt::new(cx, last_update(&stack), false));
        cx.remember(Memo { signalled, attempt, short_since: None, ..Memo::of(cx) }).await?;

        // The call replaces all tags, so those that others added go along.
        let mut all_tags: Tags = tag_map(&stack);
        let (set, remove) = tags::map_changes("tags", &tags::differences(cx, &self.tags, &all_tags));
        all_tags.retain(|key, _| !remove.contains(key));
        all_tags.extend(set);
        let call = client.update_stack().stack_name(id).template_body(template.to_string());
        // The token of a call whose answer was lost must not stand in the way once that update is over.
        let token = token(cx, &format!("update after {:?}", last_update(&stack)));
        let answer = call.set_tags(tag_list(all_tags)).client_request_token(token).send().await.wait_on(&WRONG_STATE);
        match stack::unless_told(answer, "No updates are to be performed")? {
            Some(_) => Ok(()),
            // With the memo as it was, the engine allows the settle time for a stale read, and then reports no effect.
            None => cx.remember(memo_before).await,
        }
    }

    pub(super) async fn continue_rollback(&self, cx: &Context, client: &Client, id: &str) -> Result<()> {
        let Some(stack) = stack::describe(client, id).await? else { return Ok(()) };
        if stack.stack_status() == Some(&StackStatus::UpdateFailed) {
            // Someone updated it with rollbacks turned off.
            client.rollback_stack().stack_name(id).send().await.wait_on(&WRONG_STATE)?;
        } else {
            // The old machines may never start again, and need not when others are about to take their place.
            let members = stack::members(client, &stack).await?;
            let skips_group = members.get(GROUP).and_then(|it| it.resource_status())
                == Some(&ResourceStatus::UpdateFailed)
                && rolls(&stack::template(client, &stack).await?, &self.template(&name(cx))?);
            let call = client.continue_update_rollback().stack_name(id);
            call.set_resources_to_skip(skips_group.then(|| vec![GROUP.to_owned()]))
                .send()
                .await
                .wait_on(&WRONG_STATE)?;
        }
        cx.remember(Memo { attempt: Some(Attempt::new(cx, None, true)), ..Memo::of(cx) }).await
    }

    /// While machines are being replaced, each new one that is ready shows as a signal to send. The old ones are
    /// drained only while the group is at full strength, so that their pods have somewhere to go.
    pub(super) async fn watch(&self, cx: &Context, stack: &Stack) -> Result<Finding> {
        let (mut memo, group) = (Memo::of(cx), self.auto_scaling_group(cx).await?);
        let machines = group.as_ref().map(staying).unwrap_or_default();
        let new = &machines - &memo.signalled;
        let census = self.census(cx, new.clone()).await?;
        let signals = census.ready.iter().filter_map(|id| Difference::between(format!("signals.{id}"), "ready", ()));
        let mut differences: Vec<_> = signals.collect();
        let all_are_ready = differences.len() == new.len();
        let trouble = if all_are_ready { String::new() } else { self.explain(cx, census).await? };
        if let Some(group) = group.filter(|it| all_are_ready && machines.len() >= count(it.desired_capacity()) as usize)
        {
            differences.extend(held_machines(cx, &group));
        }

        if let Some(attempt) = memo.attempt.as_mut().filter(|_| Phase::of(stack) == Phase::Updating) {
            attempt.watched_at = cx.now();
            if !new.is_empty() {
                attempt.trouble.clone_from(&trouble);
            }
            cx.remember(memo).await?;
        }
        Ok((Health::Starting(format!("{}{trouble}", stack::situation(stack))), differences))
    }

    pub(super) async fn signal(&self, cx: &Context, client: &Client, id: &str, instance: &str) -> Result<()> {
        let call = client.signal_resource().stack_name(id).logical_resource_id(GROUP).unique_id(instance);
        // That is the answer to a second signal, and to one for a machine that the update did not launch.
        call.status(ResourceSignalStatus::Success).send().await.unless("ValidationError")?;
        let mut memo = Memo::of(cx);
        memo.signalled.insert(instance.to_owned());
        cx.remember(memo).await
    }

    /// Fails once if our update did, so that a retry starts another.
    pub(super) async fn report_failed_update(&self, cx: &Context, client: &Client, stack: &Stack) -> Result<()> {
        let mut memo = Memo::of(cx);
        let has_ended = |attempt: &mut Attempt| attempt.is_rollback || attempt.previous != last_update(stack);
        let Some(attempt) = memo.attempt.take_if(has_ended).filter(|_| cx.purpose == Purpose::Converge) else {
            return Ok(());
        };
        let failed =
            Phase::of(stack) == Phase::Stuck || (Phase::of(stack) == Phase::RolledBack && !attempt.is_rollback);
        // A newer spec may be the very correction of what failed.
        if !failed || attempt.aim != cx.settings_digest() {
            return cx.remember(memo).await;
        }
        let event = stack::first_failure(client, stack).await?;
        cx.remember(memo).await?;
        // While the service is down, nobody sends signals. That says nothing about the nodes, so it is tried again.
        let unwatched = event.as_ref().is_some_and(|event| {
            let failed_at = event.timestamp().and_then(|time| DateTime::from_timestamp(time.secs(), 0));
            owned(event.resource_status_reason()).contains("signal")
                && failed_at.is_some_and(|time| attempt.watched_at + self.rolling_update.pause.0 / 2 < time)
        });
        if unwatched {
            return Ok(());
        }
        let failure = stack::failure(stack, event.as_ref());
        Err(ProviderError { message: format!("{}{}", failure.message, attempt.trouble), ..failure })
    }

    /// One step towards the end of an update, as a stack cannot be deleted in the middle of one.
    pub(super) async fn wind_up(&self, cx: &Context, client: &Client, stack: &Stack) -> Result<()> {
        let id = owned(stack.stack_id());
        if Phase::of(stack) == Phase::Updating {
            return client.cancel_update_stack().stack_name(id).send().await.wait_on(&WRONG_STATE).map(drop);
        }
        let machines = self.auto_scaling_group(cx).await?.as_ref().map(staying).unwrap_or_default();
        let new = &machines - &Memo::of(cx).signalled;
        let good_enough = if cx.is_deleting_object() { new } else { self.census(cx, new).await?.ready };
        match good_enough.first() {
            Some(instance) => self.signal(cx, client, &id, instance).await,
            None => Err(ProviderError::wait(stack::situation(stack))),
        }
    }
}
