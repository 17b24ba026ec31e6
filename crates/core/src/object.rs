//! Clusters and meshes as they are stored.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use meshwright_spec::{Cloud, Kind, Spec};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::blueprint::{Need, Pins};
use crate::id::{JobId, ObjectUid};
use crate::inventory::EntryId;
use crate::job::JobState;

#[derive(Clone, Debug)]
pub struct Object {
    pub uid: ObjectUid,
    pub kind: Kind,
    pub name: String,
    pub team: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// Exactly what was sent.
    pub spec: Value,
    pub generation: i64,
    /// The last generation that a job brought about in full.
    pub observed_generation: Option<i64>,
    /// The latest job that carries the object (see [`crate::job::JobAction::carries_object`]).
    pub job_id: JobId,
    pub job_state: JobState,
    /// When that job began or ended.
    pub job_changed_at: DateTime<Utc>,
    pub published: Published,
    pub rotation: Requests,
    /// Where a cluster's resources are, in the cloud's own terms (see [`meshwright_provider::account`]).
    pub account_ids: BTreeMap<String, String>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    /// When its deletion was asked for.
    pub deleted_at: Option<DateTime<Utc>>,
    pub expires_at: Option<DateTime<Utc>>,
    /// `None` until its expiry has been announced.
    pub expiry_stage: Option<ExpiryStage>,
    pub expiry_stage_since: DateTime<Utc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type))]
#[cfg_attr(feature = "sqlx", sqlx(type_name = "text", rename_all = "kebab-case"))]
pub enum ExpiryStage {
    Announced,
    /// It has expired, and is kept for its `deletionProtection`.
    Protected,
    /// It has expired, and is kept for its mesh.
    InMesh,
}

impl ExpiryStage {
    /// One word for programs.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Announced => "ExpiryNear",
            Self::Protected => "DeletionProtection",
            Self::InMesh => "MeshMember",
        }
    }
}

/// What planning has worked out about an object.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Published {
    /// The last spec that a job brought about in full.
    pub spec: Option<Value>,
    pub pins: Pins,
    pub resolved: BTreeMap<String, Value>,
    pub outputs: BTreeMap<String, Value>,
    /// For a cluster that has been ready: [`crate::access::Exports`].
    pub exports: Option<Value>,
    /// For a cluster: the needs of its mesh that it has met.
    pub met_needs: BTreeSet<Need>,
    /// For a cluster: the needs of a mesh that was orphaned, and so can never withdraw them.
    pub orphaned_needs: BTreeSet<Need>,
    pub warnings: Vec<String>,
    pub conditions: BTreeMap<String, StoredCondition>,
    pub drift_checked_at: Option<DateTime<Utc>>,
    pub announced: Announced,
    /// What a delete had set out to remove when it was taken back, until a job has taken that up.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub taken_back: BTreeSet<EntryId>,
}

/// What events have last said of an object.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Announced {
    /// A digest of its drift, if it had any.
    pub drift: Option<String>,
    pub certificates: Option<Expiries>,
    /// By the conditions of its certificates that hold.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub alarms: BTreeMap<String, Notice>,
    /// The phase of its root rotation, if one was under way.
    pub rotation: Option<String>,
}

/// What a resource has to say about one of its object's conditions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub holds: bool,
    /// One word for programs.
    pub reason: String,
    pub message: String,
}

impl Finding {
    /// A condition holds if any resource finds that it does, and then tells what each of those found.
    pub fn merge(findings: impl IntoIterator<Item = Self>) -> Option<Self> {
        findings.into_iter().reduce(|one, other| match (one.holds, other.holds) {
            (true, true) => Self { message: format!("{}; {}", one.message, other.message), ..one },
            (false, true) => other,
            (_, false) => one,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredCondition {
    pub finding: Finding,
    /// When `holds` last changed.
    pub since: DateTime<Utc>,
}

/// An object's state in one word. It follows the object's latest job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub enum Phase {
    Provisioning,
    Ready,
    Updating,
    Failed,
    Deleting,
}

impl Phase {
    pub const ALL: [Self; 5] = [Self::Provisioning, Self::Ready, Self::Updating, Self::Failed, Self::Deleting];

    pub fn of(job_state: JobState, is_deleting: bool, was_ready: bool) -> Self {
        match job_state {
            JobState::Failed | JobState::Cancelled => Self::Failed,
            _ if is_deleting => Self::Deleting,
            JobState::Succeeded => Self::Ready,
            _ if was_ready => Self::Updating,
            _ => Self::Provisioning,
        }
    }
}

/// A stored spec does not fit this release's types.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct UnreadableSpec(pub serde_json::Error);

impl Object {
    pub fn phase(&self) -> Phase {
        Phase::of(self.job_state, self.deleted_at.is_some(), self.observed_generation.is_some())
    }

    /// Whether its spec takes over a running cluster, and no job has seen that through yet.
    pub fn is_being_adopted(&self) -> bool {
        let has_run_on = |platform: &str| self.published.spec.as_ref().is_some_and(|spec| spec[platform].is_object());
        Cloud::ALL
            .map(Cloud::platform_field)
            .into_iter()
            .any(|platform| self.spec[platform]["adopted"].is_object() && !has_run_on(platform))
    }

    pub fn typed_spec(&self) -> Result<Spec, UnreadableSpec> {
        Spec::from_stored(self.kind, &self.spec).map_err(UnreadableSpec)
    }
}

/// What users have asked for. It is stored with the mesh, apart from its spec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Requests {
    /// The serial of the newest root that was asked for.
    pub root: u32,
    /// The serial of the newest root that may stand alone.
    pub confirmed_root: u32,
    /// The serial of the newest root under which a member that has left had an intermediate. It is replaced, with
    /// those before it, and no confirmation is awaited.
    pub distrusted_root: u32,
    /// How often new remote tokens were asked for.
    pub tokens: u32,
}

/// A mesh's `status.outputs.certificateExpiry`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expiries {
    /// The earliest of the roots that sign an intermediate.
    pub root: DateTime<Utc>,
    /// By member.
    pub intermediates: BTreeMap<String, DateTime<Utc>>,
}

impl Expiries {
    /// The members that have another intermediate than `before`.
    pub fn renewed_since(&self, before: &Self) -> Vec<&str> {
        let is_renewed = |name: &str, end| before.intermediates.get(name).is_some_and(|old| old != end);
        self.intermediates.iter().filter(|(name, end)| is_renewed(name, *end)).map(|(name, _)| name.as_str()).collect()
    }
}

/// The last event about a condition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    pub reason: String,
    pub at: DateTime<Utc>,
}

/// The condition that tells how far a root rotation has got.
pub const ROTATION_PENDING: &str = "RotationPending";
