//! Using a template.

use axum::Json;
use axum::extract::State;
use meshwright_core::caller::Caller;
use meshwright_spec::{API_VERSION, Document, DocumentKind, TemplateSpec, Values};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::App;
use super::extract::{Named, NoParameters, Parameters, Payload, Segment};
use super::model::{Answer, Applied};
use super::problem::Result;
use super::trail::Trail;
use super::writes::WriteParameters;
use crate::admission::templates::Instance;
use crate::admission::{definitions, templates};

/// What to make of a template.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
pub struct InstanceRequest {
    /// The instance's name, with which the names of its clusters and meshes begin.
    #[schema(examples("shop-dev"))]
    name: String,
    /// The parameters, as the template's schema describes them. Default: none.
    #[serde(default)]
    #[schema(value_type = Object)]
    values: Values,
}

/// The answer to an apply, with the documents that the template yielded.
#[derive(Serialize, ToSchema)]
pub struct Instantiated {
    #[serde(flatten)]
    applied: Applied,
    /// The clusters and meshes, with the values filled in.
    #[schema(value_type = Vec<Object>)]
    documents: Vec<Value>,
}

/// Read the schema of a template's parameters
///
/// A portal can draw its form from it.
#[utoipa::path(
    get, path = "/v1/templates/{name}/schema", operation_id = "getTemplateSchema", tag = "Templates", params(Named),
    responses(
        (status = 200, description = "The JSON Schema of an instance's `values`.", body = Object),
        (status = 404, description = "There is no such template."),
    ),
)]
pub async fn get_schema(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<Named>,
    _: NoParameters,
) -> Result<Json<Value>> {
    let template = definitions::find(app.pool(), &caller, DocumentKind::Template, &path.name).await?;
    Ok(Json(template.typed_spec::<TemplateSpec>()?.values_schema(&template.name)))
}

/// Make an instance of a template
///
/// Its documents are applied together, for the caller's team and under its guardrails. The same name again changes
/// that instance. An object that was made in any other way is never changed.
#[utoipa::path(
    post, path = "/v1/templates/{name}/instantiate", operation_id = "instantiateTemplate", tag = "Templates",
    params(Named, WriteParameters), request_body = InstanceRequest,
    responses(
        (status = 200, description = "No job was needed, or this is a dry run.", body = Instantiated),
        (status = 202, description = "The documents are stored, and at least one job has started.", body = Instantiated),
        (status = 404, description = "There is no such template."),
        (status = 409, description = "`already-exists`, `deleting`, `plan-changed` or `destructive`."),
        (status = 422, description = "A value, or a document that it yields, is `invalid` or breaks a `guardrail`."),
    ),
)]
pub async fn instantiate(
    State(app): State<App>,
    caller: Caller,
    trail: Trail,
    Segment(path): Segment<Named>,
    Parameters(asked): Parameters<WriteParameters>,
    body: Payload,
) -> Result<Answer<Instantiated>> {
    let InstanceRequest { name, values } = body.json(r#"{"name": "shop-dev", "values": {"nodes": 3}}"#)?;
    trail.note("instance", String::from_iter(name.chars().take(63)));
    let instance = Instance { template: &path.name, name: &name, values: &values };
    let (documents, decision) = templates::instantiate(&app.services, &caller, &instance, asked.into()).await?;

    let (status, Json(applied)) = Applied::of(decision);
    let written = |Document { kind, metadata, raw_spec, .. }| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": raw_spec});
    Ok((status, Json(Instantiated { applied, documents: documents.into_iter().map(written).collect() })))
}
