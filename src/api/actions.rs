//! Jobs that are started by name, on objects of any kind. See [`super::openapi::fill_in_kind`] for the words in braces.

use std::collections::BTreeMap;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use utoipa::IntoResponses;
use utoipa::openapi::{RefOr, Response};

use super::extract::{Named, NoParameters, Segment, left_with};
use super::model::{Answer, Receipt};
use super::problem::{Problem, Result};
use super::{App, openapi};
use crate::admission::{self, Caller};
use crate::job::JobAction;
use crate::spec::Kind;

/// Who asks for an action, and on which object.
pub struct Order {
    app: App,
    caller: Caller,
    kind: Kind,
    name: String,
}

impl FromRequestParts<App> for Order {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Segment(Named { name }) = Segment::<Named>::from_request_parts(parts, app).await?;
        NoParameters::from_request_parts(parts, app).await?;
        Ok(Self { app: app.clone(), caller: left_with(parts)?, kind: left_with(parts)?, name })
    }
}

impl Order {
    async fn start(self, action: JobAction) -> Result<Answer<Receipt>> {
        let job = admission::start(&self.app.services.store, &self.caller, (self.kind, &self.name), action).await?;
        Ok(Receipt::of_action(job))
    }
}

/// The answers to every action.
struct Queued;

impl IntoResponses for Queued {
    fn responses() -> BTreeMap<String, RefOr<Response>> {
        openapi::receipts_or_problems(&[
            (202, "The job is queued behind the {kind}'s others."),
            (404, "There is no such {kind}."),
            (409, "`deleting`."),
        ])
    }
}

/// Compare a {kind} with the cloud
///
/// The job changes nothing there, and lists what differs in `status.drift`.
#[utoipa::path(post, path = "/{name}/drift-check", operation_id = "check{Kind}Drift", params(Named), responses(Queued))]
pub async fn check_drift(order: Order) -> Result<Answer<Receipt>> {
    order.start(JobAction::DriftCheck).await
}

/// Repair a {kind}
///
/// The job compares it with the cloud, and puts right what differs.
#[utoipa::path(post, path = "/{name}/repair", operation_id = "repair{Kind}", params(Named), responses(Queued))]
pub async fn repair(order: Order) -> Result<Answer<Receipt>> {
    order.start(JobAction::Repair).await
}

/// Refresh a {kind}
///
/// The job chooses the values of `status.resolved` anew and applies them, which can restart nodes and pods.
#[utoipa::path(post, path = "/{name}/refresh", operation_id = "refresh{Kind}", params(Named), responses(Queued))]
pub async fn refresh(order: Order) -> Result<Answer<Receipt>> {
    order.start(JobAction::Refresh).await
}
