//! Putting off an object's expiry. See [`super::openapi::fill_in_kind`] for the words in braces.

use axum::extract::State;
use axum::{Extension, Json};
use chrono::{DateTime, Utc};
use meshwright_core::caller::Caller;
use meshwright_spec::{HumanDuration, Invalid, Kind, ValidationError};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::App;
use super::extract::{Named, NoParameters, Payload, Segment};
use super::problem::Result;
use crate::admission::lifetime;
use crate::admission::lifetime::Until;

/// How long the object is to live. Give one field at most. With none, it gets its whole `spec.ttl` from now.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a JSON object")]
#[schema(as = ExtensionRequest)]
pub struct Wanted {
    /// Counted from now.
    ttl: Option<HumanDuration>,
    /// When it is to be deleted.
    expires_at: Option<DateTime<Utc>>,
}

/// When an object expires.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lifetime {
    kind: Kind,
    /// The object's name.
    name: String,
    /// When it is to be deleted.
    expires_at: DateTime<Utc>,
}

/// Extend a {kind}'s lifetime
///
/// It moves `status.expiresAt`, but never to an earlier time. The spec stays as it is, and no job starts.
#[utoipa::path(
    post, path = "/{name}/extend", operation_id = "extend{Kind}", params(Named),
    request_body = Wanted,
    responses(
        (status = 200, description = "When the {kind} now expires.", body = Lifetime),
        (status = 404, description = "There is no such {kind}."),
        (status = 409, description = "`no-lifetime`: it has no `spec.ttl`. Or `deleting`."),
        (status = 422, description = "The body is invalid, or the time is not allowed."),
    ),
)]
pub async fn extend(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<Kind>,
    Segment(path): Segment<Named>,
    _: NoParameters,
    body: Payload,
) -> Result<Json<Lifetime>> {
    let expires_at = lifetime::extend(&app.services.store, &caller, (kind, &path.name), read(&body)?).await?;
    Ok(Json(Lifetime { kind, name: path.name, expires_at }))
}

fn read(body: &Payload) -> Result<Until, Invalid> {
    let wanted = if body.0.trim_ascii().is_empty() { Wanted::default() } else { body.json(r#"{"ttl": "8h"}"#)? };
    match (wanted.ttl, wanted.expires_at) {
        (None, None) => Ok(Until::FullTtl),
        (Some(ttl), None) => Ok(Until::After(ttl.0)),
        (None, Some(time)) => Ok(Until::At(time)),
        (Some(_), Some(_)) => {
            Err(ValidationError::new("", "the request must have only one of ttl and expiresAt").into())
        }
    }
}
