//! The audit log's records: who did what, when, and with which result.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::caller::{Caller, Role};
use crate::id::JobId;

/// One write, or one read of a secret. It never holds a request's body, nor a secret.
#[derive(Serialize, ToSchema)]
#[schema(as = AuditRecord)]
pub struct Record {
    /// Later records have higher ids.
    pub id: i64,
    /// When the request came.
    pub at: DateTime<Utc>,
    #[serde(flatten)]
    #[schema(inline)]
    pub entry: Entry,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The caller's name. Null if the request proved none.
    pub actor: Option<String>,
    /// What the caller proved: `token/ID`, `issuer/NAME/SUBJECT` or `service/NAME`.
    pub credential: Option<String>,
    /// The team that the caller acted in.
    pub team: Option<String>,
    pub role: Option<Role>,
    /// The person whom a trusted token named.
    pub on_behalf_of: Option<String>,
    /// The route's `operationId`, or the name of what the service did by itself.
    #[schema(examples("putCluster"))]
    pub operation: String,
    /// The method, path and query.
    pub request: Option<String>,
    /// The `X-Request-Id`, which the service's log repeats.
    pub request_id: Option<String>,
    /// What it was aimed at.
    pub objects: Vec<Target>,
    /// Further facts, which differ by operation.
    pub notes: BTreeMap<String, Value>,
    pub result: Verdict,
    /// The answer's HTTP status.
    pub status: Option<u16>,
    /// The `code` of a problem.
    pub code: Option<String>,
    /// What the problem said.
    pub detail: Option<String>,
}

/// `accepted`: it was carried out, or its job was started. `refused`: a 4xx. `failed`: a 5xx. `unknown`: it is under
/// way, or its replica stopped before the answer. Those that are `failed` or `unknown` may have taken effect.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = AuditResult)]
pub enum Verdict {
    Accepted,
    Refused,
    Failed,
    #[default]
    Unknown,
}

/// Something that a request was aimed at.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = AuditTarget)]
pub struct Target {
    /// What sort of thing it is.
    #[schema(examples("Cluster", "Secret", "Token", "Job"))]
    pub kind: String,
    /// Its name or, for a token or a job, its id.
    pub name: String,
    /// As in the write's answer.
    pub outcome: Option<String>,
    /// As in the write's answer.
    pub generation: Option<i64>,
    pub job: Option<JobId>,
}

impl Target {
    pub fn new(kind: impl Into<String>, name: impl Into<String>) -> Self {
        Self { kind: kind.into(), name: name.into(), ..Self::default() }
    }
}

impl Entry {
    pub fn attribute_to(&mut self, caller: &Caller) {
        self.actor = Some(caller.name.clone());
        self.credential = Some(caller.credential.to_string());
        self.team = Some(caller.team.clone());
        self.role = Some(caller.role);
        self.on_behalf_of.clone_from(&caller.on_behalf_of);
    }

    /// Takes the place of what was known of the same object.
    pub fn add(&mut self, target: Target) {
        self.objects.retain(|known| known.kind != target.kind || known.name != target.name);
        self.objects.push(target);
    }
}
