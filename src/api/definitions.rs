//! Teams, templates and hooks as documents. See [`super::openapi::fill_in_kind`] for the words in braces.

use axum::extract::State;
use axum::http::header::ETAG;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use uuid::Uuid;

use super::extract::{IfMatch, Named, NoParameters, Parameters, Payload, Segment};
use super::model::{Answer, Receipt};
use super::objects::ListParameters;
use super::page::{self, Page};
use super::problem::Result;
use super::trail::Trail;
use super::writes::{WriteParameters, noted, only_receipt, parse};
use super::{App, openapi};
use crate::admission::{self, Caller, Identity, Options, Precondition, definitions};
use crate::spec::{API_VERSION, DocumentKind, Expect, Metadata};
use crate::store;
use crate::store::definitions::Stored;

pub fn routes(kind: DocumentKind) -> OpenApiRouter<App> {
    let mut router = OpenApiRouter::default()
        .routes(routes!(list, create))
        .routes(routes!(get, put, patch, delete))
        .layer(Extension(kind));
    openapi::fill_in_kind(router.get_openapi_mut(), kind);
    router
}

/// It can be sent back as it is.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DefinitionView {
    api_version: &'static str,
    kind: DocumentKind,
    metadata: Metadata,
    spec: Value,
    status: DefinitionStatus,
}

/// When a Team, Template or Hook was written. Answers always have it, and writes ignore it.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DefinitionStatus {
    created_at: DateTime<Utc>,
    /// When its document last changed.
    updated_at: DateTime<Utc>,
}

impl From<Stored> for DefinitionView {
    fn from(stored: Stored) -> Self {
        let Stored { uid, kind, name, team, labels, annotations, spec, generation, created_at, updated_at } = stored;
        let metadata =
            Metadata { name, team: Some(team), labels, annotations, uid: Some(uid.0), generation: Some(generation) };
        Self { api_version: API_VERSION, kind, metadata, spec, status: DefinitionStatus { created_at, updated_at } }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RemoveParameters {
    /// Answer with the plan, and change nothing.
    #[serde(default)]
    dry_run: bool,
    /// Go ahead only if the plan still has this digest, which a dry run gave.
    expect_plan: Option<String>,
    /// Go ahead only if the document has this `metadata.uid`.
    uid: Option<Uuid>,
    /// Go ahead only if the document has this `metadata.generation`.
    generation: Option<i64>,
}

/// List {kinds}
#[utoipa::path(
    get, path = "/", operation_id = "list{Kinds}", params(ListParameters),
    responses((status = 200, description = "One page, by name.", body = ref("#/components/schemas/{Kind}List"))),
)]
async fn list(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<DocumentKind>,
    Parameters(ListParameters { label, limit, cursor }): Parameters<ListParameters>,
) -> Result<Json<Page<DefinitionView>>> {
    let selection = page::selection(&caller, label, limit);
    let found = store::definitions::list(app.pool(), kind, &cursor.unwrap_or_default(), &selection).await?;
    let views = found.into_iter().map(DefinitionView::from).collect();
    Ok(Json(Page::cut(views, limit, |view: &DefinitionView| view.metadata.name.clone())))
}

/// Read a {kind}
///
/// The answer can be sent back as it is, and then changes nothing.
#[utoipa::path(
    get, path = "/{name}", operation_id = "get{Kind}", params(Named),
    responses(
        (status = 200, description = "The document.", body = ref("#/components/schemas/{Kind}"),
         headers(("ETag" = String, description = "For `If-Match`."))),
        (status = 404, description = "There is no such {kind}."),
    ),
)]
async fn get(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<DocumentKind>,
    Segment(path): Segment<Named>,
    _: NoParameters,
) -> Result<impl IntoResponse> {
    let found = definitions::find(app.pool(), &caller, kind, &path.name).await?;
    Ok(([(ETAG, format!("\"{}\"", admission::revision(&found)))], Json(DefinitionView::from(found))))
}

/// Create a {kind}
///
/// Unlike `PUT`, this never changes a {kind} that exists.
#[utoipa::path(
    post, path = "/", operation_id = "create{Kind}", params(WriteParameters),
    request_body(content(
        (ref("#/components/schemas/{Kind}") = "application/json"),
        (ref("#/components/schemas/{Kind}") = "application/yaml"),
    )),
    responses(
        (status = 200, description = "It is in force, or this is a dry run.", body = Receipt),
        (status = 409, description = "`already-exists`, `stale` or `plan-changed`."),
        (status = 422, description = "The document is invalid. `errors` lists every fault."),
    ),
)]
async fn create(
    State(app): State<App>,
    caller: Caller,
    trail: Trail,
    Extension(kind): Extension<DocumentKind>,
    Parameters(asked): Parameters<WriteParameters>,
    body: Payload,
) -> Result<Answer<Receipt>> {
    let documents = noted(&trail, parse(body, Expect { kind: Some(kind), name: None })?);
    only_receipt(admission::apply_any(&app.services, &caller, documents, &Precondition::Absent, &asked.into()).await?)
}

/// Create or replace a {kind}
///
/// It starts no job, and changes no cluster or mesh.
#[utoipa::path(
    put, path = "/{name}", operation_id = "put{Kind}", params(Named, WriteParameters, IfMatch),
    request_body(content(
        (ref("#/components/schemas/{Kind}") = "application/json"),
        (ref("#/components/schemas/{Kind}") = "application/yaml"),
    )),
    responses(
        (status = 200, description = "It is in force, or this is a dry run.", body = Receipt),
        (status = 404, description = "The name cannot be read."),
        (status = 409, description = "`already-exists`, `stale` or `plan-changed`."),
        (status = 412, description = "`If-Match` does not hold."),
        (status = 422, description = "The document is invalid. `errors` lists every fault."),
    ),
)]
async fn put(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<DocumentKind>,
    Segment(path): Segment<Named>,
    Parameters(asked): Parameters<WriteParameters>,
    IfMatch(precondition): IfMatch,
    body: Payload,
) -> Result<Answer<Receipt>> {
    let documents = parse(body, Expect { kind: Some(kind), name: Some(path.name) })?;
    only_receipt(admission::apply_any(&app.services, &caller, documents, &precondition, &asked.into()).await?)
}

/// Change part of a {kind}
///
/// The body is a JSON merge patch (RFC 7386) of the document: `null` removes a field, and a list is replaced whole.
#[utoipa::path(
    patch, path = "/{name}", operation_id = "patch{Kind}", params(Named, WriteParameters, IfMatch),
    request_body(
        content = Object, content_type = "application/merge-patch+json",
        example = json!({"metadata": {"labels": {"tier": "gold"}}}),
    ),
    responses(
        (status = 200, description = "It is in force, or this is a dry run.", body = Receipt),
        (status = 404, description = "There is no such {kind}."),
        (status = 409, description = "`stale`, `plan-changed` or `object-busy`."),
        (status = 412, description = "`If-Match` does not hold."),
        (status = 422, description = "The patched document is invalid. `errors` lists every fault."),
    ),
)]
async fn patch(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<DocumentKind>,
    Segment(path): Segment<Named>,
    Parameters(asked): Parameters<WriteParameters>,
    IfMatch(precondition): IfMatch,
    Payload(body): Payload,
) -> Result<Answer<Receipt>> {
    let (target, options) = ((kind, path.name.as_str()), Options::from(asked));
    only_receipt(admission::patch(&app.services, &caller, target, &body, &precondition, &options).await?)
}

/// Delete a {kind}
///
/// It is gone at once, unless something depends on it.
#[utoipa::path(
    delete, path = "/{name}", operation_id = "delete{Kind}", params(Named, RemoveParameters, IfMatch),
    responses(
        (status = 200, description = "It is gone, or this is a dry run.", body = Receipt),
        (status = 404, description = "There is no such {kind}."),
        (status = 409, description = "`in-use`, `stale` or `plan-changed`."),
        (status = 412, description = "`If-Match` does not hold."),
    ),
)]
async fn delete(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<DocumentKind>,
    Segment(path): Segment<Named>,
    Parameters(RemoveParameters { dry_run, expect_plan, uid, generation }): Parameters<RemoveParameters>,
    IfMatch(precondition): IfMatch,
) -> Result<Answer<Receipt>> {
    let (identity, options) = (Identity { uid, generation }, Options { dry_run, expect_plan, ..Options::default() });
    let target = (kind, path.name.as_str());
    only_receipt(definitions::delete(&app.services, &caller, target, identity, &precondition, &options).await?)
}
