//! The one way that the engine changes a cloud: store the intent under the lease, call, store the answer.

use chrono::{DateTime, Utc};
use serde_json::Value;

use crate::inventory::{EntryState, Intent, Operation};
use crate::provider::{Class, Context, Difference, Driver, Failure, Result};
use crate::store::schedule;

pub enum Mutation<'a> {
    Create,
    Update { id: &'a str, differences: &'a [Difference], subject: String },
    Delete(&'a str),
    DeleteTwin(&'a str),
}

pub async fn mutate(driver: &dyn Driver, cx: &Context, mutation: Mutation<'_>) -> Result<()> {
    let sent_before = cx.entry().create_sent_at;
    declare(cx, &mutation);
    cx.checkpoint().await?;

    let result = match mutation {
        Mutation::Create => driver.create(cx).await,
        Mutation::Update { id, differences, .. } => driver.update(cx, id, differences).await.map(|()| None),
        Mutation::Delete(id) | Mutation::DeleteTwin(id) => driver.delete(cx, id).await.map(|()| None),
    };

    note_answer(cx, &result, sent_before);
    if let Err(unsaved) = cx.save().await {
        if matches!(mutation, Mutation::Create) {
            // This worker may have been frozen while others finished, or deleted, the object.
            let (db, delay) = (cx.services.store.pool(), cx.services.settings.settle_time);
            schedule::request_sweep(db, cx.owner(), delay).await?;
        }
        return Err(unsaved);
    }
    result.map(drop)
}

fn declare(cx: &Context, mutation: &Mutation) {
    let (at, mut entry) = (cx.now(), cx.entry());
    let (operation, subject) = match mutation {
        Mutation::Create => {
            // A create that is repeated keeps its notes, which may be what finds the first one.
            if entry.cloud_id.take().is_some() {
                entry.memo = Value::Null;
            }
            entry.state = EntryState::Pending;
            entry.was_ready = false;
            entry.create_sent_at = Some(at);
            (Operation::Create, String::new())
        }
        Mutation::Update { subject, .. } => {
            entry.state = EntryState::Pending;
            (Operation::Update, subject.clone())
        }
        Mutation::Delete(id) => {
            // It has been seen, so from here on "absent" means deleted rather than not yet visible.
            entry.create_sent_at = None;
            (Operation::Delete, (*id).to_owned())
        }
        Mutation::DeleteTwin(id) => (Operation::DeleteTwin, (*id).to_owned()),
    };
    // Only a repeat of the same call may reuse its client token.
    if entry.intent.as_ref().is_some_and(|last| last.operation != operation) {
        entry.serial += 1;
    }
    entry.intent = Some(Intent { operation, at, subject, answered: false });
}

fn note_answer(cx: &Context, result: &Result<Option<String>>, sent_before: Option<DateTime<Utc>>) {
    let (now, mut entry) = (cx.now(), cx.entry());
    let Some(mut intent) = entry.intent.take() else { return };
    if let Err(Failure {
        class: Class::Wait | Class::Deferred | Class::Transient | Class::Blocked | Class::Fatal,
        ..
    }) = result
    {
        // Refused, so there is nothing to wait for.
        entry.create_sent_at = sent_before;
        return;
    }
    // The cloud may have acted at any moment up to now, so the time to settle starts here.
    intent.at = now;
    if intent.operation == Operation::Create {
        entry.create_sent_at = Some(now);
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
    let sent = cx.entry().create_sent_at;
    is_settling(cx, sent)
}
