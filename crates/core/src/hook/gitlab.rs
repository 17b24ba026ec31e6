//! GitLab's merge request events.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use chrono::{DateTime, NaiveDateTime, Utc};
use http::HeaderMap;
use meshwright_spec::{HookSpec, ValidationError};
use serde::Deserialize;

use super::{Action, Event, Facts, Ignored, Reading, json, screen};
use crate::crypto;

#[derive(Deserialize)]
struct Heading {
    object_kind: Option<String>,
}

#[derive(Deserialize)]
struct Payload {
    project: Project,
    object_attributes: MergeRequest,
}

#[derive(Deserialize)]
struct Project {
    path_with_namespace: String,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    /// GitLab's "Test" button sends none.
    action: Option<String>,
    state: String,
    updated_at: String,
    source_branch: String,
    /// Null once a fork has been deleted.
    source_project_id: Option<u64>,
    target_project_id: u64,
    last_commit: Option<Commit>,
    /// Only in an update that brought commits.
    oldrev: Option<String>,
}

#[derive(Deserialize)]
struct Commit {
    id: String,
}

/// Digests are compared, so that the time taken shows not even the token's length.
pub(super) fn has_token(secret: &str, headers: &HeaderMap) -> bool {
    let sent = headers.get("x-gitlab-token").map(crypto::digest);
    sent.is_some_and(|sent| verify_slices_are_equal(sent.as_bytes(), crypto::digest(secret).as_bytes()).is_ok())
}

pub(super) fn read(hook: &HookSpec, body: &[u8]) -> Result<Reading, ValidationError> {
    if json::<Heading>(body)?.object_kind.as_deref() != Some("merge_request") {
        return Ok(Err(Ignored("this is not a merge request event")));
    }
    let Payload { project, object_attributes: request } = json(body)?;
    let action = match request.action.as_deref() {
        Some("open") => Action::Move,
        Some("update") if request.oldrev.is_some() => Action::Move,
        Some("reopen") => Action::Reopen,
        Some("close" | "merge") => Action::Close,
        _ => return Ok(Err(Ignored("the merge request was not opened, reopened, pushed to, merged or closed"))),
    };
    let at = time(&request.updated_at)
        .ok_or_else(|| ValidationError::new("object_attributes.updated_at", "must be a time"))?;
    let commit = request.last_commit.map(|commit| commit.id);
    let event = Event {
        action: if matches!(request.state.as_str(), "closed" | "merged") { Action::Close } else { action },
        at,
        facts: Facts { id: format!("mr{}", request.iid), branch: Some(request.source_branch), commit },
    };
    let is_fork = request.source_project_id != Some(request.target_project_id);
    Ok(screen(hook, &project.path_with_namespace, is_fork, event))
}

/// Depending on its release and time zone, GitLab writes ISO 8601 or one of Ruby's two forms.
fn time(text: &str) -> Option<DateTime<Utc>> {
    let zoned = DateTime::parse_from_rfc3339(text).or_else(|_| DateTime::parse_from_str(text, "%F %T %z"));
    let in_utc = || NaiveDateTime::parse_from_str(text, "%F %T UTC").map(|time| time.and_utc());
    zoned.map(|time| time.to_utc()).or_else(|_| in_utc()).ok()
}
