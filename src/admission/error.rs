//! Why a request was not carried out.

use meshwright_core::id::JobId;
use meshwright_core::object::UnreadableSpec;
use meshwright_spec::{DocumentKind, Invalid, Kind, ValidationError};
use meshwright_store::StoreError;
use meshwright_store::jobs::RetryRefusal;

pub type Result<T, E = AdmissionError> = std::result::Result<T, E>;

/// Every text but that of `Store` is meant for the caller.
#[derive(Debug, thiserror::Error)]
pub enum AdmissionError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// Each fault names its rule.
    #[error(transparent)]
    Guardrails(Invalid),
    #[error("{kind} {name} is used by {}; change or delete that first", .users.join(", "))]
    InUse { kind: DocumentKind, name: String, users: Vec<String> },
    #[error("{0}")]
    Forbidden(String),
    #[error("there is no {0} named {1}")]
    NoSuchObject(DocumentKind, String),
    #[error("there is no job {0}")]
    NoSuchJob(JobId),
    #[error("there is no secret named {0}")]
    NoSuchSecret(String),
    #[error("the secret {name} is used by {}; change or delete that first", .users.join(", "))]
    SecretInUse { name: String, users: Vec<String> },
    #[error("a {0} named {1} already exists")]
    AlreadyExists(DocumentKind, String),
    #[error(
        "{0} {1} is being deleted, and its name is free again once that has finished; to keep it, cancel the delete's \
         job if that still runs, and apply the spec again"
    )]
    Deleting(Kind, String),
    #[error("{0} {1} does not have the uid and generation that were sent; read it again, or leave them out")]
    Stale(DocumentKind, String),
    #[error("{0} {1} has changed since it was read; read it again and repeat the change")]
    OtherRevision(DocumentKind, String),
    #[error("{0} {1} is being changed by other requests; try again")]
    Contended(DocumentKind, String),
    #[error("cluster {cluster} is a member of mesh {mesh}; take it out of the mesh, or delete the mesh, first")]
    MeshMember { cluster: String, mesh: String },
    #[error("{0} {1} has deletionProtection; set that to false first")]
    Protected(Kind, String),
    #[error("{0} {1} has no spec.ttl, so it does not expire")]
    NoLifetime(Kind, String),
    #[error("the plan has changed since it was reviewed; review it again with dryRun=true, and send the new digest")]
    PlanChanged,
    #[error("this would destroy {}; send it with allowDestructive=true to go ahead", .0.join(", "))]
    Destructive(Vec<String>),
    #[error("{0}")]
    CannotRotate(String),
    #[error("job {0} has already ended, so it cannot be cancelled")]
    JobEnded(JobId),
    #[error(transparent)]
    Retry(#[from] RetryRefusal),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl AdmissionError {
    pub fn if_any(faults: Vec<ValidationError>) -> Result<()> {
        if faults.is_empty() { Ok(()) } else { Err(Invalid { faults }.into()) }
    }
}

impl From<sqlx::Error> for AdmissionError {
    fn from(error: sqlx::Error) -> Self {
        Self::Store(error.into())
    }
}

/// Marks `faults` as those of the request's document number `index`.
pub(super) fn in_document(index: usize, faults: Vec<ValidationError>) -> impl Iterator<Item = ValidationError> {
    faults.into_iter().map(move |fault| ValidationError { document: Some(index), ..fault })
}

impl From<UnreadableSpec> for AdmissionError {
    fn from(error: UnreadableSpec) -> Self {
        StoreError::from(error).into()
    }
}
