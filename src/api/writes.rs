//! Writing objects of any kind. See [`super::openapi::fill_in_kind`] for the words in braces.

use axum::extract::State;
use axum::{Extension, Json};
use serde::Deserialize;
use utoipa::IntoParams;
use uuid::Uuid;

use super::App;
use super::extract::{IfMatch, Named, Parameters, Payload, Segment};
use super::model::{Answer, Applied, Receipt};
use super::problem::{Code, Problem, Result};
use super::trail::Trail;
use crate::admission::{self, Caller, Decision, Identity, Options, Precondition, Set};
use crate::audit::Target;
use crate::job::JobOptions;
use crate::spec::{self, AnyDocument, Expect, Fault, Invalid, Kind};

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WriteParameters {
    /// Answer with the plan, and change nothing.
    #[serde(default)]
    dry_run: bool,
    /// Go ahead only if the plan still has this digest, which a dry run gave.
    expect_plan: Option<String>,
    /// Accept an edit whose plan has a destructive change.
    #[serde(default)]
    allow_destructive: bool,
}

impl From<WriteParameters> for Options {
    fn from(WriteParameters { dry_run, expect_plan, allow_destructive }: WriteParameters) -> Self {
        Self { dry_run, expect_plan, allow_destructive, ..Self::default() }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ApplyParameters {
    /// Answer with the plans, and change nothing.
    #[serde(default)]
    dry_run: bool,
    /// Go ahead only if the plans still have this digest, which a dry run gave.
    expect_plan: Option<String>,
    /// Accept edits whose plans have a destructive change.
    #[serde(default)]
    allow_destructive: bool,
    /// Put the objects in this set of the caller's team, taking them out of any other.
    #[param(example = "infra", pattern = "^[A-Za-z0-9._/-]{1,100}$")]
    set: Option<String>,
    /// Delete the set's objects that this request does not hold.
    #[serde(default)]
    prune: bool,
}

impl TryFrom<ApplyParameters> for Options {
    type Error = Problem;

    fn try_from(
        ApplyParameters { dry_run, expect_plan, allow_destructive, set, prune }: ApplyParameters,
    ) -> Result<Self> {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "._/-".contains(c);
        let set = match set {
            Some(name) if (1..=100).contains(&name.len()) && name.chars().all(is_legal) => {
                Some(Set::named(name, prune))
            }
            Some(_) => return Err(Problem::new(Code::BadRequest, "set takes 1 to 100 letters, digits and . _ / -")),
            None if prune => return Err(Problem::new(Code::BadRequest, "prune needs set=NAME, to know what may go")),
            None => None,
        };
        Ok(Self { dry_run, expect_plan, allow_destructive, set, ..Self::default() })
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeleteParameters {
    /// Answer with the plan, and change nothing.
    #[serde(default)]
    dry_run: bool,
    /// Go ahead only if the plan still has this digest, which a dry run gave.
    expect_plan: Option<String>,
    /// Taken as on every write, but a delete does not need it.
    #[serde(default)]
    allow_destructive: bool,
    /// Go ahead only if the object has this `metadata.uid`.
    uid: Option<Uuid>,
    /// Go ahead only if the object has this `metadata.generation`.
    generation: Option<i64>,
    /// Forget the object, and leave all that it owns in the cloud.
    #[serde(default)]
    orphan: bool,
    /// Also delete the volumes that a cluster's workloads made. By default they are kept, and listed in the job.
    #[serde(default)]
    delete_volumes: bool,
}

/// Apply several documents
///
/// They are judged as one result, and accepted together or not at all. Their order does not matter.
#[utoipa::path(
    post, path = "/v1/apply", operation_id = "apply", tag = "Documents", params(ApplyParameters),
    request_body(
        description = "YAML documents with `---` between them, or JSON.",
        content((String = "application/yaml"), (ref("#/components/schemas/Documents") = "application/json")),
    ),
    responses(
        (status = 200, description = "No job was needed, or this is a dry run.", body = Applied),
        (status = 202, description = "The documents are stored, and at least one job has started.", body = Applied),
        (status = 409, description = "`deleting`, `stale`, `plan-changed`, `destructive`, `protected`, `mesh-member` or `in-use`."),
        (status = 422, description = "Some document is invalid. `errors` lists the faults of all."),
    ),
)]
pub async fn apply(
    State(app): State<App>,
    caller: Caller,
    trail: Trail,
    Parameters(asked): Parameters<ApplyParameters>,
    body: Payload,
) -> Result<Answer<Applied>> {
    let options = asked.try_into()?;
    let documents = noted(&trail, parse(body, Expect::default())?);
    Ok(Applied::of(admission::apply_any(&app.services, &caller, documents, &Precondition::None, &options).await?))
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
        (status = 200, description = "The plan of a dry run.", body = Receipt),
        (status = 202, description = "The document is stored, and its job has started.", body = Receipt),
        (status = 409, description = "`already-exists`, `deleting`, `stale` or `plan-changed`."),
        (status = 422, description = "The document is invalid. `errors` lists every fault."),
    ),
)]
pub async fn create(
    State(app): State<App>,
    caller: Caller,
    trail: Trail,
    Extension(kind): Extension<Kind>,
    Parameters(asked): Parameters<WriteParameters>,
    body: Payload,
) -> Result<Answer<Receipt>> {
    let documents = noted(&trail, parse(body, Expect { kind: Some(kind.into()), name: None })?);
    only_receipt(admission::apply_any(&app.services, &caller, documents, &Precondition::Absent, &asked.into()).await?)
}

/// Create or replace a {kind}
///
/// A changed spec supersedes the running job. The same spec again starts a job only if the last one failed or was
/// cancelled.
#[utoipa::path(
    put, path = "/{name}", operation_id = "put{Kind}", params(Named, WriteParameters, IfMatch),
    request_body(content(
        (ref("#/components/schemas/{Kind}") = "application/json"),
        (ref("#/components/schemas/{Kind}") = "application/yaml"),
    )),
    responses(
        (status = 200, description = "No job was needed, or this is a dry run.", body = Receipt),
        (status = 202, description = "The document is stored, and its job has started.", body = Receipt),
        (status = 404, description = "The name cannot be read."),
        (status = 409, description = "`deleting`, `stale`, `plan-changed` or `destructive`."),
        (status = 412, description = "`If-Match` does not hold."),
        (status = 422, description = "The document is invalid. `errors` lists every fault."),
    ),
)]
pub async fn put(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<Kind>,
    Segment(path): Segment<Named>,
    Parameters(asked): Parameters<WriteParameters>,
    IfMatch(precondition): IfMatch,
    body: Payload,
) -> Result<Answer<Receipt>> {
    let documents = parse(body, Expect { kind: Some(kind.into()), name: Some(path.name) })?;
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
        (status = 200, description = "No job was needed, or this is a dry run.", body = Receipt),
        (status = 202, description = "The document is stored, and its job has started.", body = Receipt),
        (status = 404, description = "There is no such {kind}."),
        (status = 409, description = "`deleting`, `stale`, `plan-changed`, `destructive` or `object-busy`."),
        (status = 412, description = "`If-Match` does not hold."),
        (status = 422, description = "The patched document is invalid. `errors` lists every fault."),
    ),
)]
pub async fn patch(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<Kind>,
    Segment(path): Segment<Named>,
    Parameters(asked): Parameters<WriteParameters>,
    IfMatch(precondition): IfMatch,
    Payload(body): Payload,
) -> Result<Answer<Receipt>> {
    only_receipt(
        admission::patch(&app.services, &caller, (kind.into(), &path.name), &body, &precondition, &asked.into())
            .await?,
    )
}

/// Delete a {kind}
///
/// This works from any state. The {kind} can be read until its job has removed all that it owns.
#[utoipa::path(
    delete, path = "/{name}", operation_id = "delete{Kind}", params(Named, DeleteParameters, IfMatch),
    responses(
        (status = 200, description = "It is already being deleted, or this is a dry run.", body = Receipt),
        (status = 202, description = "The job has started.", body = Receipt),
        (status = 404, description = "There is no such {kind}."),
        (status = 409, description = "`protected`, `mesh-member`, `stale` or `plan-changed`."),
        (status = 412, description = "`If-Match` does not hold."),
        (status = 422, description = "A plan was asked for and cannot be drawn."),
    ),
)]
pub async fn delete(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<Kind>,
    Segment(path): Segment<Named>,
    Parameters(asked): Parameters<DeleteParameters>,
    IfMatch(precondition): IfMatch,
) -> Result<Answer<Receipt>> {
    let DeleteParameters { dry_run, expect_plan, allow_destructive, uid, generation, orphan, delete_volumes } = asked;
    if orphan && delete_volumes {
        return Err(Problem::new(Code::BadRequest, "orphan touches nothing in the cloud, so it cannot delete volumes"));
    }
    let (identity, job) = (Identity { uid, generation }, JobOptions { orphan, delete_volumes, preflight: false });
    let options = Options { dry_run, expect_plan, allow_destructive, set: None, job };
    only_receipt(
        admission::delete(&app.services, &caller, (kind, &path.name), identity, &precondition, &options).await?,
    )
}

pub(super) fn parse(Payload(body): Payload, expect: Expect) -> Result<Vec<AnyDocument>> {
    let takes_one = expect.kind.is_some();
    let documents = spec::parse_any(&body, expect)?;
    if takes_one && documents.len() > 1 {
        return Err(Invalid::from(Fault::new("", "this route takes one document; /v1/apply takes several")).into());
    }
    Ok(documents)
}

/// Names the documents in the audit record, since a refusal has no receipts that would.
pub(super) fn noted(trail: &Trail, documents: Vec<AnyDocument>) -> Vec<AnyDocument> {
    documents
        .iter()
        .for_each(|document| trail.concerns(Target::new(document.kind().as_str(), &document.metadata().name)));
    documents
}

pub(super) fn only_receipt(decision: Decision) -> Result<Answer<Receipt>> {
    let (status, Json(mut applied)) = Applied::of(decision);
    Ok((status, Json(applied.items.pop().ok_or_else(|| Problem::internal("a write has no result"))?)))
}
