//! The parts of the API's answers that the client reads.
//!
//! These are not the service's own types, because a newer service may answer with values that this release lacks.

use std::fmt;

use chrono::{DateTime, Utc};
use meshwright_core::id::JobId;
use meshwright_core::job::StepError;
use meshwright_spec::ValidationError;
use serde::Deserialize;
use serde_json::Value;

/// Of a job or a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Queued,
    Pending,
    Running,
    Waiting,
    Succeeded,
    Failed,
    Cancelled,
    #[serde(other)]
    Unknown,
}

impl State {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub id: JobId,
    pub kind: String,
    pub name: String,
    pub action: String,
    pub state: State,
    pub error: Option<StepError>,
    #[serde(default)]
    pub warnings: Vec<String>,
    pub superseded_by: Option<JobId>,
    pub created_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub name: String,
    pub action: String,
    pub state: State,
    pub depends_on: Vec<String>,
    pub attempts: u32,
    pub message: Option<String>,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next_cursor: Option<String>,
}

#[derive(Deserialize)]
pub struct Applied {
    pub items: Vec<Receipt>,
    pub digest: Option<String>,
}

#[derive(Deserialize)]
pub struct Receipt {
    pub kind: String,
    pub name: String,
    pub outcome: Option<String>,
    pub job: Option<JobLink>,
    pub plan: Option<Plan>,
    #[serde(default)]
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
pub struct JobLink {
    pub id: JobId,
    pub state: State,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub digest: Option<String>,
    #[serde(default)]
    pub document: Vec<Difference>,
    pub changes: Vec<Change>,
    #[serde(default)]
    pub consequences: Vec<Consequence>,
    #[serde(default)]
    pub needs_allow_destructive: bool,
    #[serde(default)]
    pub preflight: Vec<ValidationError>,
    #[serde(default)]
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
pub struct Change {
    pub resource: String,
    pub kind: String,
    pub action: String,
    pub impact: String,
    pub reason: Option<String>,
    pub stage: Option<String>,
    #[serde(default)]
    pub diff: Vec<Difference>,
}

#[derive(Deserialize)]
pub struct Consequence {
    pub impact: String,
    pub message: String,
}

#[derive(Deserialize)]
pub struct Difference {
    pub field: String,
    #[serde(default)]
    pub before: Value,
    #[serde(default)]
    pub after: Value,
}

#[derive(Deserialize)]
pub struct Object {
    pub status: Status,
}

#[derive(Deserialize)]
pub struct Status {
    pub drift: Vec<Drift>,
    pub conditions: Vec<Condition>,
}

#[derive(Deserialize)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub message: String,
}

#[derive(Deserialize)]
pub struct Drift {
    pub resource: String,
    pub missing: bool,
    pub field: Option<String>,
    #[serde(default)]
    pub wanted: Value,
    #[serde(default)]
    pub actual: Value,
}

/// A refusal: the service's own, or one made up from the status when a proxy answered in its place.
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{}", super::render::problem(self))]
pub struct Problem {
    pub status: u16,
    pub code: Option<String>,
    pub detail: String,
    #[serde(default)]
    pub errors: Vec<ValidationError>,
}
