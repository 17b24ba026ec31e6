//! Jobs that are started by name, on objects of any kind. See [`super::openapi::fill_in_kind`] for the words in braces.

use axum::Extension;
use axum::extract::State;

use super::App;
use super::extract::{Named, NoParameters, Segment};
use super::model::{Answer, Receipt};
use super::problem::Result;
use crate::admission::{self, Caller};
use crate::job::JobAction;
use crate::spec::Kind;

/// Compare a {kind} with the cloud
///
/// The job changes nothing there, and lists what differs in `status.drift`.
#[utoipa::path(
    post, path = "/{name}/drift-check", operation_id = "check{Kind}Drift", params(Named),
    responses(
        (status = 202, description = "The job is queued behind the {kind}'s others.", body = Receipt),
        (status = 404, description = "There is no such {kind}."),
        (status = 409, description = "`deleting`."),
    ),
)]
pub async fn check_drift(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<Kind>,
    Segment(path): Segment<Named>,
    _: NoParameters,
) -> Result<Answer<Receipt>> {
    Ok(Receipt::of_action(
        admission::start(&app.services.store, &caller, (kind, &path.name), JobAction::DriftCheck).await?,
    ))
}

/// Repair a {kind}
///
/// The job compares it with the cloud, and puts right what differs.
#[utoipa::path(
    post, path = "/{name}/repair", operation_id = "repair{Kind}", params(Named),
    responses(
        (status = 202, description = "The job is queued behind the {kind}'s others.", body = Receipt),
        (status = 404, description = "There is no such {kind}."),
        (status = 409, description = "`deleting`."),
    ),
)]
pub async fn repair(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<Kind>,
    Segment(path): Segment<Named>,
    _: NoParameters,
) -> Result<Answer<Receipt>> {
    Ok(Receipt::of_action(admission::start(&app.services.store, &caller, (kind, &path.name), JobAction::Repair).await?))
}

/// Refresh a {kind}
///
/// The job chooses the values of `status.resolved` anew and applies them, which can restart nodes and pods.
#[utoipa::path(
    post, path = "/{name}/refresh", operation_id = "refresh{Kind}", params(Named),
    responses(
        (status = 202, description = "The job is queued behind the {kind}'s others.", body = Receipt),
        (status = 404, description = "There is no such {kind}."),
        (status = 409, description = "`deleting`."),
    ),
)]
pub async fn refresh(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<Kind>,
    Segment(path): Segment<Named>,
    _: NoParameters,
) -> Result<Answer<Receipt>> {
    Ok(Receipt::of_action(
        admission::start(&app.services.store, &caller, (kind, &path.name), JobAction::Refresh).await?,
    ))
}
