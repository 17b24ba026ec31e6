//! Errors as RFC 9457 problem documents.

use std::fmt::Display;
use std::time::Duration;

use axum::Json;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use meshwright_core::object::UnreadableSpec;
use meshwright_spec::{Invalid, ValidationError};
use meshwright_store::StoreError;
use meshwright_store::jobs::RetryRefusal;
use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use crate::admission::AdmissionError;

pub const MEDIA_TYPE: &str = "application/problem+json";

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// Clients branch on these, so a released one keeps its name and its status.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    BadRequest,
    Unauthenticated,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    AlreadyExists,
    Deleting,
    Stale,
    MeshMember,
    Protected,
    SecretInUse,
    InUse,
    PlanChanged,
    Destructive,
    NotReady,
    NoLifetime,
    CannotRotate,
    JobEnded,
    JobNotStopped,
    JobOutdated,
    ObjectBusy,
    TokenEnded,
    PreconditionFailed,
    TooLarge,
    Invalid,
    Guardrail,
    TooManyRequests,
    Internal,
    ClusterUnavailable,
    Unavailable,
}

impl Code {
    fn status(self) -> StatusCode {
        match self {
            Self::BadRequest => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            Self::AlreadyExists
            | Self::Deleting
            | Self::Stale
            | Self::MeshMember
            | Self::Protected
            | Self::SecretInUse
            | Self::InUse
            | Self::PlanChanged
            | Self::Destructive
            | Self::NotReady
            | Self::NoLifetime
            | Self::CannotRotate
            | Self::JobEnded
            | Self::JobNotStopped
            | Self::JobOutdated
            | Self::TokenEnded
            | Self::ObjectBusy => StatusCode::CONFLICT,
            Self::PreconditionFailed => StatusCode::PRECONDITION_FAILED,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Invalid | Self::Guardrail => StatusCode::UNPROCESSABLE_ENTITY,
            Self::TooManyRequests => StatusCode::TOO_MANY_REQUESTS,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::ClusterUnavailable => StatusCode::BAD_GATEWAY,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// Why a request was not carried out, after RFC 9457.
#[derive(Clone, Serialize, ToSchema)]
pub struct Problem {
    /// The answer's HTTP status.
    #[schema(examples(409))]
    pub status: u16,
    /// A stable name to branch on. Later releases may add more.
    #[schema(examples("mesh-member"))]
    pub code: String,
    /// The status in words.
    #[schema(examples("Conflict"))]
    pub title: String,
    /// What went wrong and what to do about it, for people.
    pub detail: String,
    /// With the codes `invalid` and `guardrail`: every validation error.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<ValidationError>,
    /// In seconds.
    #[serde(skip)]
    retry_after: u32,
}

impl Problem {
    pub(super) fn new(code: Code, detail: impl Display) -> Self {
        Self {
            status: code.status().as_u16(),
            code: json!(code).as_str().unwrap_or_default().to_owned(),
            title: code.status().canonical_reason().unwrap_or_default().to_owned(),
            detail: detail.to_string(),
            errors: Vec::new(),
            retry_after: 1,
        }
    }

    pub(super) fn too_many(detail: impl Display, wait: Duration) -> Self {
        Self { retry_after: wait.as_secs_f32().ceil() as u32, ..Self::new(Code::TooManyRequests, detail) }
    }

    /// The cause goes to the log only: it may name what the caller is not to know.
    pub(super) fn internal(cause: impl Display) -> Self {
        tracing::error!(%cause, "a request failed");
        Self::new(
            Code::Internal,
            "an internal error occurred; search the service's log for this response's X-Request-Id",
        )
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, [(CONTENT_TYPE, MEDIA_TYPE)], Json(&self)).into_response();
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((RETRY_AFTER, self.retry_after.into()))
            }
            _ => None,
        };
        response.headers_mut().extend(advice);
        // For the audit record.
        response.extensions_mut().insert(self);
        response
    }
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        Self::of_faults(Code::Invalid, invalid)
    }
}

impl Problem {
    fn of_faults(code: Code, Invalid { faults }: Invalid) -> Self {
        let detail = match faults.as_slice() {
            [only] => only.to_string(),
            several => format!("the request has {} validation errors", several.len()),
        };
        Self { errors: faults, ..Self::new(code, detail) }
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        if !error.is_transient() {
            return Self::internal(error);
        }
        tracing::warn!(%error, "a request failed on a transient database error");
        Self::new(Code::Unavailable, "the database is not available just now; send the request again")
    }
}

impl From<AdmissionError> for Problem {
    fn from(refusal: AdmissionError) -> Self {
        let code = match refusal {
            AdmissionError::Invalid(invalid) => return invalid.into(),
            AdmissionError::Guardrails(broken) => return Self::of_faults(Code::Guardrail, broken),
            AdmissionError::InUse { .. } => Code::InUse,
            AdmissionError::Store(error) => return error.into(),
            AdmissionError::NoSuchObject(..) | AdmissionError::NoSuchJob(_) | AdmissionError::NoSuchSecret(_) => {
                Code::NotFound
            }
            AdmissionError::Forbidden(_) => Code::Forbidden,
            AdmissionError::SecretInUse { .. } => Code::SecretInUse,
            AdmissionError::AlreadyExists(..) => Code::AlreadyExists,
            AdmissionError::Deleting(..) => Code::Deleting,
            AdmissionError::Stale(..) => Code::Stale,
            AdmissionError::OtherRevision(..) => Code::PreconditionFailed,
            AdmissionError::MeshMember { .. } => Code::MeshMember,
            AdmissionError::Protected(..) => Code::Protected,
            AdmissionError::NoLifetime(..) => Code::NoLifetime,
            AdmissionError::PlanChanged => Code::PlanChanged,
            AdmissionError::Destructive(_) => Code::Destructive,
            AdmissionError::CannotRotate(_) => Code::CannotRotate,
            AdmissionError::JobEnded(_) => Code::JobEnded,
            AdmissionError::Retry(RetryRefusal::NotStopped) => Code::JobNotStopped,
            AdmissionError::Retry(RetryRefusal::Outdated(_)) => Code::JobOutdated,
            AdmissionError::Retry(RetryRefusal::ObjectBusy(_)) | AdmissionError::Contended(..) => Code::ObjectBusy,
        };
        Self::new(code, refusal)
    }
}

impl From<UnreadableSpec> for Problem {
    fn from(error: UnreadableSpec) -> Self {
        StoreError::from(error).into()
    }
}
