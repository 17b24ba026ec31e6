//! The one way that the engine changes a cloud: store the intent under the lease, call, store the answer.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::SystemTime;

use chrono::{DateTime, Utc};
use meshwright_core::inventory::{Difference, Event, Intent, Lifecycle, Operation};
use meshwright_provider::{Class, Context, Driver, ProviderError, Result};
use meshwright_store::{jobs, schedule};
use serde_json::Value;
use tokio::time::timeout;

pub enum Mutation<'a> {
    Create,
    Update { id: &'a str, differences: &'a [Difference], subject: String },
    Delete(&'a str),
    DeleteDuplicate(&'a str),
}

pub async fn mutate(driver: &dyn Driver, cx: &Context, mutation: Mutation<'_>) -> Result<()> {
    let before = cx.entry().lifecycle.clone();
    declare(cx, &mutation);
    let renewed_at = SystemTime::now();
    cx.checkpoint().await?;

    let action = async {
        let created = match mutation {
            Mutation::Create => driver.create(cx).await,
            Mutation::Update { id, differences, .. } => driver.update(cx, id, differences).await.map(|()| None),
            Mutation::Delete(id) | Mutation::DeleteDuplicate(id) => driver.delete(cx, id).await.map(|()| None),
        }?;
        if let Some(cluster) = cx.take_awaited_cluster() {
            jobs::reapply_if_idle(cx.services.store.pool(), &cluster).await?;
        }
        Ok(created)
    };
    let result = under_lease(cx, renewed_at, action).await;

    note_answer(cx, &result, before);
    if let Err(unsaved) = cx.save().await {
        tracing::warn!(%unsaved, "cannot record a call's result; the step's next worker will read the resource again");
        if matches!(mutation, Mutation::Create) {
            // This worker may have been frozen while others finished, or deleted, the object.
            let (db, delay) = (cx.services.store.pool(), cx.services.settings.settle_time);
            schedule::request_sweep(db, cx.owner(), delay).await?;
        }
        return Err(unsaved);
    }
    result.map(drop)
}

/// Lets `action` go on only while the lease is known to last. No cloud refuses a call for being late, so a worker
/// that wakes from a freeze has to ask the database before it sends one. If the step has passed to another worker,
/// the action ends where it stands, as it would in a crash.
///
/// The wall clock is used because a monotonic one may stand still while the machine is suspended.
pub async fn under_lease<T>(
    cx: &Context,
    mut renewed_at: SystemTime,
    action: impl Future<Output = Result<T>>,
) -> Result<T> {
    let lease = cx.services.settings.lease;
    let mut action = pin!(action);
    loop {
        let until_in_doubt = poll_fn(|task| {
            // The other half is for the call to get there.
            let is_certain = renewed_at.elapsed().is_ok_and(|age| age < lease / 2);
            if is_certain { action.as_mut().poll(task).map(Some) } else { Poll::Ready(None) }
        });
        if let Some(result) = until_in_doubt.await {
            return result;
        }
        renewed_at = SystemTime::now();
        // The action rests meanwhile, and may hold a lock or a connection that the renewal is waiting for.
        let renewal = timeout(lease, cx.save()).await;
        renewal.map_err(|_| {
            ProviderError::new(Class::Interrupted, "Interrupted", "the lease was not renewed in time")
        })??;
    }
}

fn declare(cx: &Context, mutation: &Mutation) {
    let (at, mut entry) = (cx.now(), cx.entry());
    let (operation, subject) = match mutation {
        Mutation::Create => {
            // A create that is repeated keeps its notes, which may be what finds the first one.
            if entry.cloud_id.take().is_some() {
                entry.memo = Value::Null;
            }
            entry.record(Event::CreateSent(at));
            (Operation::Create, String::new())
        }
        Mutation::Update { subject, .. } => {
            entry.record(Event::Reopened);
            (Operation::Update, subject.clone())
        }
        Mutation::Delete(id) => {
            entry.record(Event::DeleteSent);
            (Operation::Delete, (*id).to_owned())
        }
        Mutation::DeleteDuplicate(id) => (Operation::DeleteDuplicate, (*id).to_owned()),
    };
    tracing::debug!(kind = entry.kind.as_str(), ?operation, "about to act");
    // Only a repeat of the same call may reuse its client token.
    if entry.intent.as_ref().is_some_and(|last| last.operation != operation) {
        entry.serial += 1;
    }
    entry.intent = Some(Intent { operation, at, subject, answered: false });
}

fn note_answer(cx: &Context, result: &Result<Option<String>>, before: Lifecycle) {
    let (now, mut entry) = (cx.now(), cx.entry());
    let Some(mut intent) = entry.intent.take() else { return };
    if let Err(ProviderError {
        class: Class::Wait | Class::Deferred | Class::Transient | Class::Blocked | Class::Fatal,
        ..
    }) = result
    {
        // Refused, so there is nothing to wait for.
        if intent.operation != Operation::Update {
            entry.lifecycle = before;
        }
        return;
    }
    // The cloud may have acted at any moment up to now, so the time to settle starts here.
    intent.at = now;
    if intent.operation == Operation::Create {
        entry.record(Event::CreateSent(now));
    }
    if let Ok(id) = result {
        intent.answered = true;
        entry.serial += 1;
        entry.cloud_id = id.clone().or(entry.cloud_id.take());
    }
    entry.intent = Some(intent);
}

/// Whether what was done at `time` may not show in reads yet.
pub fn is_settling(cx: &Context, time: Option<DateTime<Utc>>) -> bool {
    time.is_some_and(|time| cx.now() < time + cx.services.settings.settle_time)
}

/// Whether a create may have gone through although the resource looks absent.
pub fn may_yet_appear(cx: &Context) -> bool {
    let sent = cx.entry().create_sent_at();
    is_settling(cx, sent)
}
