//! Secrets go in, and never come out.

use axum::Json;
use axum::extract::State;
use meshwright_core::caller::Caller;
use meshwright_spec as spec;
use meshwright_spec::{Invalid, ValidationError};
use meshwright_store::secrets;
use meshwright_store::secrets::SecretInfo;
use secrecy::SecretString;
use serde::Deserialize;
use utoipa::ToSchema;

use super::App;
use super::extract::{Named, NoParameters, Parameters, Payload, Segment};
use super::page::{Page, Paging};
use super::problem::Result;
use crate::admission;
use crate::admission::AdmissionError;

const MAX_VALUE_BYTES: usize = 256 * 1024;

/// A secret's value, for clients that can send only JSON.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SecretValue {
    /// The text to keep.
    #[schema(value_type = String, format = Password)]
    value: SecretString,
}

/// Write a secret
///
/// The body is the value itself, or JSON with nothing but `value`. It is stored encrypted for the caller's team, whose
/// specs can then name it in a `secretRef`. No route returns it.
#[utoipa::path(
    put, path = "/v1/secrets/{name}", operation_id = "putSecret", tag = "Secrets", params(Named),
    request_body(content((SecretValue = "application/json"), (String = "text/plain"))),
    responses(
        (status = 200, description = "It is stored.", body = SecretInfo),
        (status = 422, description = "The name or the value is invalid, or an object that uses the secret could not use this value."),
    ),
)]
pub async fn put_secret(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<Named>,
    _: NoParameters,
    Payload(body): Payload,
) -> Result<Json<SecretInfo>> {
    Ok(Json(admission::secrets::put(&app.services.store, &caller, &path.name, &read_value(&body)?).await?))
}

/// List secrets
///
/// Only the names and times of those of the caller's team.
#[utoipa::path(
    get, path = "/v1/secrets", operation_id = "listSecrets", tag = "Secrets", params(Paging),
    responses((status = 200, description = "A page of secrets, by name.", body = ref("#/components/schemas/SecretList"))),
)]
pub async fn list_secrets(
    State(app): State<App>,
    caller: Caller,
    Parameters(paging): Parameters<Paging>,
) -> Result<Json<Page<SecretInfo>>> {
    Ok(Json(paging.page(secrets::list(app.pool(), &caller.team).await?, |secret| secret.name.clone())?))
}

/// Read when a secret was written
///
/// No route returns its value.
#[utoipa::path(
    get, path = "/v1/secrets/{name}", operation_id = "getSecret", tag = "Secrets", params(Named),
    responses(
        (status = 200, description = "Its name and times, without its value.", body = SecretInfo),
        (status = 404, description = "There is no such secret."),
    ),
)]
pub async fn get_secret(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<Named>,
    _: NoParameters,
) -> Result<Json<SecretInfo>> {
    let found = secrets::find(app.pool(), &caller.team, &path.name).await?;
    Ok(Json(found.ok_or(AdmissionError::NoSuchSecret(path.name))?))
}

/// Delete a secret
///
/// No spec may refer to it any more.
#[utoipa::path(
    delete, path = "/v1/secrets/{name}", operation_id = "deleteSecret", tag = "Secrets", params(Named),
    responses(
        (status = 200, description = "It is deleted.", body = SecretInfo),
        (status = 404, description = "There is no such secret."),
        (status = 409, description = "`secret-in-use`: a spec refers to it."),
    ),
)]
pub async fn delete_secret(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<Named>,
    _: NoParameters,
) -> Result<Json<SecretInfo>> {
    Ok(Json(admission::secrets::delete(&app.services.store, &caller, &path.name).await?))
}

fn read_value(body: &[u8]) -> Result<SecretString, Invalid> {
    let text = spec::decode_unicode(body).map_err(|fault| ValidationError::new("value", fault.message))?;
    // Serde would also take a list of one text for the wrapper.
    let wrapped = serde_json::from_str::<SecretValue>(&text).ok().filter(|_| text.trim_start().starts_with('{'));
    let value = wrapped.map_or_else(|| text.into(), |SecretValue { value }| value);
    match secrecy::ExposeSecret::expose_secret(&value).len() {
        1..=MAX_VALUE_BYTES => Ok(value),
        _ => Err(ValidationError::new("value", format!("must be from 1 byte to {} KiB", MAX_VALUE_BYTES >> 10)).into()),
    }
}
