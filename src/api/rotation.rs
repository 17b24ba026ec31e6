//! Rotating a mesh's root or its remote tokens.

use axum::extract::State;
use meshwright_core::caller::Caller;

use super::App;
use super::extract::{Named, NoParameters, Payload, Segment};
use super::model::{Answer, Receipt};
use super::problem::Result;
use crate::admission::rotation;
use crate::admission::rotation::Rotation;

/// Rotate a mesh's root or its remote tokens
///
/// One job replaces the tokens. A root rotation goes on in later jobs, which start by themselves, until the condition
/// `RotationPending` has the reason `AwaitingConfirmation`. The old root stays until a request with `confirm`.
#[utoipa::path(
    post, path = "/v1/meshes/{name}/rotate", operation_id = "rotateMesh", tag = "Meshes", params(Named),
    request_body = Rotation,
    responses(
        (status = 202, description = "The request is stored, and its job queued behind the mesh's others.", body = Receipt),
        (status = 404, description = "There is no such mesh."),
        (status = 409, description = "`cannot-rotate` or `deleting`."),
        (status = 422, description = "The body is invalid."),
    ),
)]
pub async fn rotate(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<Named>,
    _: NoParameters,
    body: Payload,
) -> Result<Answer<Receipt>> {
    let wanted: Rotation = body.json(r#"{"target": "root"}"#)?;
    Ok(Receipt::of_action(rotation::rotate(&app.services.store, &caller, &path.name, wanted).await?))
}
