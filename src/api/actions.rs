//! Jobs that are started by name, on objects of any kind. See [`super::openapi::fill_in_kind`] for the words in braces.

use std::collections::BTreeMap;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use meshwright_core::caller::Caller;
use meshwright_core::job::JobAction;
use meshwright_spec::Kind;
use utoipa::IntoResponses;
use utoipa::openapi::{RefOr, Response};

use super::extract::{Named, NoParameters, Parameters, Segment, left_with};
use super::model::{Answer, Receipt};
use super::problem::{Problem, Result};
use super::writes::WriteParameters;
use super::{App, openapi};
use crate::admission;
use crate::admission::Started;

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
        Ok(Self { app: app.clone(), caller: left_with(parts)?, kind: left_with(parts)?, name })
    }
}

impl Order {
    async fn start(self, action: JobAction, asked: WriteParameters) -> Result<Answer<Receipt>> {
        let target = (self.kind, self.name.as_str());
        Ok(match admission::start(&self.app.services, &self.caller, target, action, &asked.into()).await? {
            Started::Job(job) => Receipt::of_action(*job),
            Started::DryRun(object, plan) => Receipt::of_planned_action(*object, plan),
        })
    }
}

/// The answers to an action that changes nothing in the cloud.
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

/// The answers to an action that has a plan.
struct Planned;

impl IntoResponses for Planned {
    fn responses() -> BTreeMap<String, RefOr<Response>> {
        let mut responses = Queued::responses();
        responses.extend(openapi::receipts_or_problems(&[
            (200, "This is a dry run."),
            (409, "`deleting`, `destructive` or `plan-changed`."),
            (422, "The requested plan cannot be computed."),
        ]));
        responses
    }
}

/// Check a {kind} for drift
///
/// The job changes nothing in the cloud, and lists what differs in `status.drift`.
#[utoipa::path(post, path = "/{name}/drift-check", operation_id = "check{Kind}Drift", params(Named), responses(Queued))]
pub async fn check_drift(Order { app, caller, kind, name }: Order, _: NoParameters) -> Result<Answer<Receipt>> {
    Ok(Receipt::of_action(admission::check_drift(&app.services.store, &caller, (kind, &name)).await?))
}

/// Repair a {kind}
///
/// The job compares it with the cloud, and repairs what differs. Its plan is based on the last drift check.
#[utoipa::path(
    post,
    path = "/{name}/repair",
    operation_id = "repair{Kind}",
    params(Named, WriteParameters),
    responses(Planned)
)]
pub async fn repair(order: Order, Parameters(asked): Parameters<WriteParameters>) -> Result<Answer<Receipt>> {
    order.start(JobAction::Repair, asked).await
}

/// Refresh a {kind}
///
/// The job resolves the values in `status.resolved` again and applies them, which can restart nodes and pods.
#[utoipa::path(
    post,
    path = "/{name}/refresh",
    operation_id = "refresh{Kind}",
    params(Named, WriteParameters),
    responses(Planned)
)]
pub async fn refresh(order: Order, Parameters(asked): Parameters<WriteParameters>) -> Result<Answer<Receipt>> {
    order.start(JobAction::Refresh, asked).await
}
