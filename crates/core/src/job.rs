//! Jobs and their steps, as they are stored and as the API shows them.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use meshwright_spec::Kind;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::graph::Key;
use crate::id::{JobId, ObjectUid};

/// A job's state. Only `queued` and `running` ones are still under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "sqlx", sqlx(type_name = "text", rename_all = "lowercase"))]
pub enum JobState {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl JobState {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

/// What a job does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type))]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "sqlx", sqlx(type_name = "text", rename_all = "kebab-case"))]
pub enum JobAction {
    Apply,
    Delete,
    DriftCheck,
    Repair,
    Refresh,
    Rotate,
    /// Looks for what a frozen replica may have made late.
    Sweep,
}

impl JobAction {
    /// Whether the object's phase follows such a job.
    pub fn carries_object(self) -> bool {
        !matches!(self, Self::DriftCheck | Self::Sweep)
    }
}

/// Choices that came with the request and hold for one job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobOptions {
    /// The job carries a new spec, and first asks the clouds whether that can work.
    pub preflight: bool,
    /// A delete forgets the object, and only takes our marks off its resources.
    pub orphan: bool,
    /// A delete also removes the volumes that the cluster's workloads made.
    pub delete_volumes: bool,
    /// A delete before an adoption has finished removes what the spec added, and leaves the cluster.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hand_back: bool,
}

/// One run of work on one object. Jobs outlive their objects.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub id: JobId,
    /// The kind of its object.
    pub kind: Kind,
    /// The name of its object.
    pub name: String,
    pub object_uid: ObjectUid,
    /// The team of its object.
    pub team: String,
    /// The generation of the spec that it carries.
    pub generation: i64,
    pub action: JobAction,
    pub state: JobState,
    pub progress: Progress,
    /// Why it failed: the error of its first failed step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<StepError>,
    /// For a delete: what it kept or could not do, such as the cluster's volumes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The resources that it may destroy, as its accepted plan named them. A delete has no such limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>, nullable = false)]
    pub consent: Option<BTreeSet<Key>>,
    /// The job that took over from it, when a newer spec or a delete cancelled it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<JobId>,
    /// When it was asked for.
    pub created_at: DateTime<Utc>,
    /// When its first step began.
    pub started_at: Option<DateTime<Utc>>,
    /// When it ended.
    pub finished_at: Option<DateTime<Utc>>,
}

/// Counts of steps. The total grows when a job goes on to a further stage.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    /// All that are planned so far.
    pub total: i64,
    /// Those that are done.
    pub succeeded: i64,
}

/// A step's state. A `pending` one waits for other steps, and a `waiting` one for something outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "sqlx", sqlx(type_name = "text", rename_all = "lowercase"))]
pub enum StepState {
    Pending,
    Running,
    Waiting,
    Succeeded,
    Failed,
    Cancelled,
}

/// What a step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "sqlx", sqlx(type_name = "text", rename_all = "lowercase"))]
pub enum StepAction {
    Preflight,
    Plan,
    Create,
    Update,
    Replace,
    Delete,
    Lookup,
    Check,
    Inspect,
    Sweep,
}

/// The unit of work: usually one resource.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    #[serde(skip, default = "JobId::generate")]
    pub job_id: JobId,
    /// Unique within the job.
    pub name: String,
    pub action: StepAction,
    pub state: StepState,
    /// The steps that must succeed first.
    pub depends_on: Vec<String>,
    /// How often it was started. A failed call, a crash or a retry adds an attempt; waiting does not.
    pub attempts: i32,
    /// What it waits for, or why it failed.
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<StepError>,
    /// When it was first begun.
    pub started_at: Option<DateTime<Utc>>,
    /// When it ended.
    pub finished_at: Option<DateTime<Utc>>,
}

/// Why a step failed, in the cloud's own words where it gave any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepError {
    /// The cloud's name for the error, or else the service's.
    pub code: String,
    /// What went wrong, for people.
    pub message: String,
    /// The cloud's id of the request, for its support.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    /// Whether a retry can help without a change to the spec.
    pub retryable: bool,
    /// The failed step. Set on a job's error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
}

/// One entry of a job's event stream. `data` is the [`Step`] or the [`Job`] as it then stood.
#[derive(Clone, Debug)]
pub struct Event {
    /// Counts from 1 within the job, without gaps.
    pub seq: i64,
    /// `step` or `job`.
    pub name: String,
    pub data: serde_json::Value,
}

/// One step's run of calls that a cloud, a cluster or a chart repository did not serve.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outage {
    pub since: DateTime<Utc>,
    pub last_failed_at: DateTime<Utc>,
    /// The sum of the step's pauses. The timeout goes by this, so that the service's own downtime does not count.
    pub paused_ms: u64,
    /// Whether it has gone on for long enough to be told by a condition and an event.
    pub is_lasting: bool,
    /// Of the last call that failed.
    pub code: String,
    pub message: String,
}
