//! What endpoints are told.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use crate::id::JobId;
use crate::job::{Job, JobState, Outage};
use crate::object::{ExpiryStage, Object};

macro_rules! event_types {
    ($($variant:ident = $name:literal),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum EventType {
            $($variant),*
        }

        impl EventType {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),*
                }
            }
        }
    };
}

event_types! {
    JobSucceeded = "job.succeeded",
    JobFailed = "job.failed",
    JobCancelled = "job.cancelled",
    CloudUnavailable = "cloud.unavailable",
    DriftDetected = "drift.detected",
    DriftResolved = "drift.resolved",
    ExpiryNear = "expiry.near",
    ExpiryReached = "expiry.reached",
    ExpiryBlocked = "expiry.blocked",
    HookHeld = "hook.held",
    CertificateRenewed = "certificate.renewed",
    CertificateExpiring = "certificate.expiring",
    CertificateRotation = "certificate.rotation",
}

pub struct Event {
    pub kind: EventType,
    pub team: String,
    data: Value,
}

impl Event {
    /// `details` is an object, and joins the fields that name `object`.
    pub fn about(object: &Object, kind: EventType, mut details: Value) -> Self {
        details["kind"] = json!(object.kind);
        details["name"] = json!(object.name);
        details["objectUid"] = json!(object.uid);
        details["team"] = json!(object.team);
        details["labels"] = json!(object.labels);
        Self { kind, team: object.team.clone(), data: details }
    }

    /// Drift checks and sweeps come unasked and often, so only their failure is news.
    pub fn job_ended(job: &Job) -> Option<Self> {
        let kind = match job.state {
            JobState::Failed => EventType::JobFailed,
            JobState::Succeeded if job.action.carries_object() => EventType::JobSucceeded,
            JobState::Cancelled if job.action.carries_object() => EventType::JobCancelled,
            _ => return None,
        };
        Some(Self { kind, team: job.team.clone(), data: json!(job) })
    }

    pub fn cloud_unavailable(object: &Object, job: JobId, Outage { since, code, message, .. }: &Outage) -> Self {
        let details = json!({ "jobId": job, "since": since, "code": code, "message": message });
        Self::about(object, EventType::CloudUnavailable, details)
    }

    pub fn expiry_near(object: &Object) -> Self {
        Self::about(object, EventType::ExpiryNear, json!({ "expiresAt": object.expires_at }))
    }

    pub fn expired(object: &Object) -> Self {
        Self::about(object, EventType::ExpiryReached, json!({ "expiresAt": object.expires_at, "jobId": object.job_id }))
    }

    pub fn expiry_blocked(object: &Object, stage: ExpiryStage, mesh: Option<&str>) -> Self {
        let details = json!({ "expiresAt": object.expires_at, "reason": stage.reason(), "mesh": mesh });
        Self::about(object, EventType::ExpiryBlocked, details)
    }

    pub fn hook_held(object: &Object, until: DateTime<Utc>) -> Self {
        Self::about(object, EventType::HookHeld, json!({ "until": until }))
    }

    /// The payload in the form that Standard Webhooks recommends.
    pub fn body(&self) -> String {
        json!({ "type": self.kind.name(), "timestamp": Utc::now(), "data": self.data }).to_string()
    }
}
