//! Documents and their resources as the API shows them.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use meshwright_core::inventory;
use meshwright_core::inventory::{Entry, EntryState};
use meshwright_core::job::JobState;
use meshwright_core::object::{ExpiryStage, Object, Phase};
use meshwright_spec::{API_VERSION, DocumentKind, Metadata};
use meshwright_store::definitions::Stored;
use meshwright_store::listing::Surroundings;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::model::JobLink;

/// A document with its status. It can be sent back as it is.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DocumentView {
    pub api_version: &'static str,
    pub kind: DocumentKind,
    pub metadata: Metadata,
    pub spec: Value,
    pub status: AnyStatus,
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum AnyStatus {
    Object(Box<Status>),
    Definition(DefinitionStatus),
}

/// When a Team, Template or Hook was written. Answers always have it, and writes ignore it.
#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DefinitionStatus {
    /// When it was first written.
    created_at: DateTime<Utc>,
    /// When its document last changed.
    updated_at: DateTime<Utc>,
}

/// An object's observed state. Answers always have it, and writes ignore it.
#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub phase: Phase,
    /// `Ready`, `Progressing`, `CloudUnavailable`, `Expiring` or `Expired` when they hold, and those of the object's kind.
    pub conditions: Vec<Condition>,
    /// The last generation that was fully applied.
    pub observed_generation: Option<i64>,
    /// The defaults that the service resolved. They change only with an upgrade or a refresh.
    pub resolved: BTreeMap<String, Value>,
    /// Addresses and ids of what was built.
    pub outputs: BTreeMap<String, Value>,
    /// What the last drift check found.
    pub drift: Vec<Drift>,
    /// When the last drift check ended.
    pub drift_checked_at: Option<DateTime<Utc>>,
    /// Warnings about the spec, and what blocks the drain of a node.
    pub warnings: Vec<String>,
    /// The job that the phase follows.
    pub job: JobLink,
    /// For a cluster: the mesh that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mesh: Option<String>,
    /// For a cluster: the id of its AWS account or Google project, or the uid of an external one's `kube-system`
    /// namespace. The service works on it nowhere else.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(examples("111122223333"))]
    pub cloud_account_id: Option<String>,
    /// When it was first written.
    pub created_at: DateTime<Utc>,
    /// When its document last changed.
    pub updated_at: DateTime<Utc>,
    /// When its deletion was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_at: Option<DateTime<Utc>>,
    /// When it is to be deleted, if it has a `spec.ttl`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<DateTime<Utc>>,
}

/// A status condition, as in Kubernetes.
#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The condition's type.
    #[schema(examples("Ready"))]
    pub r#type: String,
    /// `True` or `False`.
    #[schema(examples("True"))]
    pub status: String,
    /// A machine-readable reason, in CamelCase.
    #[schema(examples("JobSucceeded"))]
    pub reason: String,
    /// A human-readable explanation.
    pub message: String,
    /// The generation that the condition describes.
    pub observed_generation: i64,
    /// When it last changed; for `Ready` and `Progressing`, when the job behind it began or ended.
    pub last_transition_time: DateTime<Utc>,
}

/// One way in which the cloud differs from the spec.
#[derive(Clone, Serialize, ToSchema)]
pub struct Drift {
    /// Its name in plans and steps.
    #[schema(examples("network/vpc"))]
    pub resource: String,
    /// The kind of resource.
    pub kind: String,
    /// Whether the resource as a whole is gone. Otherwise `field` differs.
    pub missing: bool,
    /// The setting's path, with dots.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The value that the spec asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<Value>,
    /// What the cloud has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actual: Option<Value>,
}

impl DocumentView {
    pub(super) fn of_object(object: Object, surroundings: Surroundings) -> Self {
        let status = Status {
            phase: object.phase(),
            cloud_account_id: meshwright_provider::account::shown_id(&object),
            conditions: conditions(&object, &surroundings),
            observed_generation: object.observed_generation,
            resolved: object.published.resolved,
            outputs: object.published.outputs,
            drift: surroundings.drifted.iter().filter(|entry| entry.is_wanted()).flat_map(drift).collect(),
            drift_checked_at: object.published.drift_checked_at,
            warnings: [object.published.warnings, surroundings.obstacles].concat(),
            job: JobLink::new(object.job_id, object.job_state),
            mesh: surroundings.mesh,
            created_at: object.created_at,
            updated_at: object.updated_at,
            deleted_at: object.deleted_at,
            expires_at: object.expires_at,
        };
        let metadata = Metadata {
            name: object.name,
            team: Some(object.team),
            labels: object.labels,
            annotations: object.annotations,
            uid: Some(object.uid.0),
            generation: Some(object.generation),
        };
        let status = AnyStatus::Object(Box::new(status));
        Self { api_version: API_VERSION, kind: object.kind.into(), metadata, spec: object.spec, status }
    }

    pub(super) fn of_definition(stored: Stored) -> Self {
        let Stored { uid, kind, name, team, labels, annotations, spec, generation, created_at, updated_at } = stored;
        let metadata =
            Metadata { name, team: Some(team), labels, annotations, uid: Some(uid.0), generation: Some(generation) };
        let status = AnyStatus::Definition(DefinitionStatus { created_at, updated_at });
        Self { api_version: API_VERSION, kind, metadata, spec, status }
    }
}

fn conditions(object: &Object, surroundings: &Surroundings) -> Vec<Condition> {
    let error = surroundings.job_error.as_ref();
    let (reason, news) = match object.job_state {
        JobState::Queued => ("JobQueued", "is queued".to_owned()),
        JobState::Running => ("JobRunning", "is running".to_owned()),
        JobState::Succeeded => ("JobSucceeded", "succeeded".to_owned()),
        JobState::Cancelled => ("JobCancelled", "was cancelled".to_owned()),
        JobState::Failed => {
            ("JobFailed", error.map_or_else(|| "failed".to_owned(), |error| format!("failed: {}", error.message)))
        }
    };
    let condition = |name: &str, holds: bool| Condition {
        r#type: name.to_owned(),
        status: if holds { "True" } else { "False" }.to_owned(),
        reason: reason.to_owned(),
        message: format!("job {} {news}", object.job_id),
        observed_generation: object.generation,
        last_transition_time: object.job_changed_at,
    };
    let own = object.published.conditions.iter().map(|(name, stored)| Condition {
        reason: stored.finding.reason.clone(),
        message: stored.finding.message.clone(),
        last_transition_time: stored.since,
        ..condition(name, stored.finding.holds)
    });
    let of_job =
        [condition("Ready", object.phase() == Phase::Ready), condition("Progressing", object.job_state.is_live())];
    let expiry = object.expiry_stage.filter(|_| object.deleted_at.is_none()).map(|stage| {
        let (name, message) = match stage {
            ExpiryStage::Announced => ("Expiring", "it will be deleted at status.expiresAt, unless it is extended"),
            ExpiryStage::Protected => ("Expired", "it is kept until its deletionProtection is turned off"),
            ExpiryStage::InMesh => ("Expired", "it is kept until it leaves its mesh, or the mesh is deleted"),
        };
        Condition {
            reason: stage.reason().to_owned(),
            message: message.to_owned(),
            last_transition_time: object.expiry_stage_since,
            ..condition(name, true)
        }
    });
    let outage = surroundings.outage.as_ref().map(|outage| Condition {
        reason: outage.code.clone(),
        message: format!("a job is waiting, and resumes automatically when this outage ends: {}", outage.message),
        last_transition_time: outage.since,
        ..condition("CloudUnavailable", true)
    });
    of_job.into_iter().chain(outage).chain(own).chain(expiry).collect()
}

fn drift(entry: &Entry) -> Vec<Drift> {
    let (resource, kind) = (entry.id.key.to_string(), entry.kind.clone());
    let missing = Drift { resource, kind, missing: true, field: None, wanted: None, actual: None };
    match &entry.drift {
        None => Vec::new(),
        Some(inventory::Drift::Missing) => vec![missing],
        Some(inventory::Drift::Changed(differences)) => differences
            .iter()
            .map(|difference| Drift {
                missing: false,
                field: Some(difference.field.clone()),
                wanted: Some(difference.wanted.clone()),
                actual: Some(difference.actual.clone()),
                ..missing.clone()
            })
            .collect(),
    }
}

/// Something in a cloud or a cluster that an object owns, or is making.
#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Resource)]
pub struct ResourceView {
    /// Its name in plans and steps.
    #[schema(examples("network/vpc"))]
    pub name: String,
    /// The kind of resource.
    pub kind: String,
    /// Rises each time that it is replaced. Two are listed while one takes over from the other.
    pub incarnation: i32,
    pub state: EntryState,
    /// Its id in the cloud, once that is known.
    #[schema(examples("vpc-0a1b2c3d4e5f67890"))]
    pub cloud_id: Option<String>,
    /// The names of the resources that it needs.
    pub depends_on: Vec<String>,
}

impl From<&Entry> for ResourceView {
    fn from(entry: &Entry) -> Self {
        Self {
            name: entry.id.key.to_string(),
            kind: entry.kind.clone(),
            incarnation: entry.id.incarnation,
            state: entry.state(),
            cloud_id: entry.cloud_id.clone(),
            depends_on: entry.depends_on.iter().map(ToString::to_string).collect(),
        }
    }
}
