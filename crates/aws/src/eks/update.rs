//! Follows an EKS update. Only the update itself tells how it went: its subject ends up ACTIVE either way.

use aws_sdk_eks::operation::describe_update::builders::DescribeUpdateFluentBuilder;
use aws_sdk_eks::types::{Update, UpdateStatus};
use meshwright_provider::{Context, Purpose, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CLUSTER_BUSY, Issues};
use crate::error::{Answer, Classify};
use crate::unknown::is_unknown;

/// How EKS refuses an update that would change nothing, which means that our last read was stale.
pub(super) const NOTHING_TO_DO: [&str; 2] = ["No changes needed", "already at the desired configuration"];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Memo {
    update_id: String,
    /// The settings that it aims at, until its end has been seen.
    aiming_at: Option<Value>,
}

/// Notes the update that a call has started.
pub async fn started(cx: &Context, answer: Result<Option<Update>, impl Classify>) -> Result<()> {
    let update = answer.wait_on(&NOTHING_TO_DO).wait_on(&[CLUSTER_BUSY])?;
    let Some(update_id) = update.and_then(|update| update.id) else { return Ok(()) };
    let aiming_at = Some(cx.entry().config.clone());
    cx.remember(Memo { update_id, aiming_at }).await
}

/// Says what to wait for while our last update runs. Its failure is reported once, so that a retry starts another.
/// Call it before describing the subject, or that description may be from before the update's end.
pub async fn in_progress(cx: &Context, describe: DescribeUpdateFluentBuilder) -> Result<Option<String>> {
    let Some(Memo { update_id, aiming_at: Some(aim) }) = cx.memo() else { return Ok(None) };
    let answer = describe.update_id(&update_id).send().await.optional()?;
    let Some(update) = answer.and_then(|answer| answer.update) else { return Ok(None) };
    let name = format!("{} {update_id}", update.r#type().map_or("update", |kind| kind.as_str()));
    let succeeded = match update.status() {
        Some(UpdateStatus::Successful) => true,
        Some(UpdateStatus::Failed | UpdateStatus::Cancelled) => false,
        // The subject's own state and settings are then all there is to go by.
        Some(status) if is_unknown(status.as_str(), UpdateStatus::values()) => return Ok(None),
        _ => return Ok(Some(format!("waiting for {name} to finish"))),
    };
    if cx.purpose != Purpose::Converge {
        return Ok(None);
    }
    cx.remember(Memo { update_id, aiming_at: None }).await?;
    // A newer spec may be the very correction of what failed.
    if succeeded || aim != cx.entry().config {
        return Ok(None);
    }
    let errors = update.errors().iter();
    let errors =
        errors.map(|error| (error.error_code().map(|code| code.as_str()), error.error_message(), error.resource_ids()));
    Err(Issues::new(errors).failure(&format!("{name} did not succeed")))
}
