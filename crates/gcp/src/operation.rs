//! Follows the operation that a mutating call has started. Only the operation tells how it went.
//!
//! Its name is a help, not a need: without it, the resource's own state shows what is left to do.

use std::time::Duration;

use chrono::{DateTime, Utc};
use meshwright_core::inventory::{Event, Operation};
use meshwright_provider::{Context, ProviderError, Purpose, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::clients::Api;
use crate::{compute, gke};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum OperationName {
    Gke(String),
    Global(String),
    Regional(String),
}

pub(super) enum Progress {
    /// With words for what is awaited.
    Running(String),
    /// It succeeded, or Google no longer knows it.
    Over,
    Failed(ProviderError),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Memo {
    Following(Followed),
    /// Tells the engine that the same change, made again, is a new try and not one that had no effect.
    Failed(OperationName),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Followed {
    name: OperationName,
    since: DateTime<Utc>,
    deletes: bool,
    /// A digest of the settings that it aims at.
    aim: String,
}

/// Notes the operation of the call that the stored intent is about.
pub(super) async fn started(cx: &Context, name: OperationName) -> Result<()> {
    let deletes = cx.entry().intent.as_ref().is_some_and(|intent| intent.operation == Operation::Delete);
    cx.remember(Memo::Following(Followed { name, since: cx.now(), deletes, aim: cx.settings_digest() })).await
}

/// Whether a call went unanswered, so that its operation may be running under a name that we never heard.
pub(super) fn may_be_unheard_of(cx: &Context) -> bool {
    let is_unanswered = cx.entry().intent.as_ref().is_some_and(|intent| !intent.answered);
    is_unanswered && cx.purpose != Purpose::Inspect && !matches!(cx.memo(), Some(Memo::Following(_)))
}

/// Says what to wait for while our last operation runs. Its failure is reported once, so that a retry starts
/// another. Call it before reading the resource, or what is read may be from before the operation's end.
pub(super) async fn in_progress(cx: &Context, api: &Api<'_>) -> Result<Option<String>> {
    let Some(Memo::Following(followed)) = cx.memo() else { return Ok(None) };
    let progress = match &followed.name {
        OperationName::Gke(name) => gke::progress(api, name).await?,
        OperationName::Global(name) => compute::global_progress(api, name).await?,
        OperationName::Regional(name) => compute::regional_progress(api, name).await?,
    };
    match progress {
        Progress::Running(awaited) => Ok(Some(awaited)),
        _ if cx.purpose == Purpose::Inspect => Ok(None),
        Progress::Over => {
            // Saved along with whatever the engine does next. Until then, asking again gives the same answer.
            cx.entry().memo = Value::Null;
            Ok(None)
        }
        Progress::Failed(failure) => {
            if cx.entry().last_call_was(Operation::Create) {
                cx.entry().record(Event::CreateFailed);
            }
            cx.remember(Memo::Failed(followed.name)).await?;
            // A delete or a newer spec may be the very correction of what failed.
            let matters =
                if cx.purpose == Purpose::Remove { followed.deletes } else { followed.aim == cx.settings_digest() };
            if matters { Err(failure) } else { Ok(None) }
        }
    }
}

/// Whether Google has said that our create failed. A status of `ERROR` does not say so: a later mishap ends there too.
pub(super) fn create_failed(cx: &Context) -> bool {
    let has_failed = matches!(cx.memo(), Some(Memo::Failed(_)));
    let entry = cx.entry();
    entry.create_failed() || (has_failed && entry.last_call_was(Operation::Create))
}

/// Fails when a delete has run for longer than `limit`. A retry grants as long again.
pub(super) async fn limit_delete(cx: &Context, limit: Duration) -> Result<()> {
    match cx.memo() {
        Some(Memo::Following(followed)) if followed.deletes && cx.now() > followed.since + limit => {
            cx.remember(Memo::Following(Followed { since: cx.now(), ..followed })).await?;
            let message = format!(
                "it is still being drained and deleted after {}; retry the job to wait longer",
                humantime::format_duration(limit)
            );
            Err(ProviderError::blocked("DeadlineExceeded", message))
        }
        _ => Ok(()),
    }
}
