//! Writing documents of any kind. See [`super::openapi::fill_in_kind`] for the words in braces.

use std::collections::BTreeMap;

use axum::Extension;
use axum::extract::State;
use meshwright_core::audit::Target;
use meshwright_core::caller::Caller;
use meshwright_core::job::JobOptions;
use meshwright_spec as spec;
use meshwright_spec::{AnyDocument, DocumentKind, Expect, Invalid, ValidationError};
use serde::Deserialize;
use utoipa::openapi::{RefOr, Response};
use utoipa::{IntoParams, IntoResponses};
use uuid::Uuid;

use super::extract::{Both, IfMatch, Named, Parameters, Payload, Segment};
use super::model::{Answer, Applied, Receipt};
use super::problem::{Code, Problem, Result};
use super::trail::Trail;
use super::{App, openapi};
use crate::admission;
use crate::admission::{Identity, Options, Precondition, Set, definitions};

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WriteParameters {
    /// Answer with the plan, and change nothing.
    #[serde(default)]
    dry_run: bool,
    /// Go ahead only if the plan still has this digest, which a dry run gave.
    expect_plan: Option<String>,
    /// Accept a plan that has `needsAllowDestructive`. A delete does not need it.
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
pub struct SetParameters {
    /// Put the objects in this set of the caller's team, taking them out of any other.
    #[param(pattern = "^[A-Za-z0-9._/-]{1,100}$")]
    set: Option<String>,
    /// Delete the set's objects that this request does not hold. That needs `allowDestructive`.
    #[serde(default)]
    prune: bool,
}

impl SetParameters {
    fn into_set(self) -> Result<Option<Set>> {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "._/-".contains(c);
        match self.set {
            Some(name) if (1..=100).contains(&name.len()) && name.chars().all(is_legal) => {
                Ok(Some(Set::named(name, self.prune)))
            }
            Some(_) => Err(Problem::new(Code::BadRequest, "set takes 1 to 100 letters, digits and . _ / -")),
            None if self.prune => {
                Err(Problem::new(Code::BadRequest, "prune needs set=NAME, which names the set of objects to prune"))
            }
            None => Ok(None),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeleteParameters {
    /// Go ahead only if the object has this `metadata.uid`.
    uid: Option<Uuid>,
    /// Go ahead only if the object has this `metadata.generation`.
    generation: Option<i64>,
    /// {Stop managing the object, and leave its resources running, without Meshwright's tags and labels.|}
    #[serde(default)]
    orphan: bool,
    /// {Also delete the volumes that a cluster's workloads made. By default they are kept, and listed in the job.|}
    #[serde(default)]
    delete_volumes: bool,
}

/// The answers that creating, replacing and patching share.
struct Written;

impl IntoResponses for Written {
    fn responses() -> BTreeMap<String, RefOr<Response>> {
        openapi::receipts_or_problems(&[
            (200, "{No job was needed|It has taken effect}, or this is a dry run."),
            (202, "{The document is stored, and its job has started.|}"),
            (409, "`already-exists`, {`deleting`, `destructive`, |}`stale`, `plan-changed` or `object-busy`."),
            (422, "The document is `invalid`{, or breaks a `guardrail`|}. `errors` lists every error."),
        ])
    }
}

/// Apply several documents
///
/// They are validated as a whole, and accepted together or not at all. Their order does not matter.
#[utoipa::path(
    post, path = "/v1/apply", operation_id = "apply", tag = "Documents", params(WriteParameters, SetParameters),
    request_body(
        description = "One document or a list of them. YAML may also have several, with `---` between them.",
        content(
            (ref("#/components/schemas/Documents") = "application/json"),
            (ref("#/components/schemas/Documents") = "application/yaml"),
        ),
    ),
    responses(
        (status = 200, description = "No job was needed, or this is a dry run.", body = Applied),
        (status = 202, description = "The documents are stored, and at least one job has started.", body = Applied),
        (status = 409, description = "`already-exists`, `deleting`, `stale`, `plan-changed`, `destructive`, \
                                      `protected`, `mesh-member` or `in-use`."),
        (status = 422, description = "Some document is invalid. `errors` lists the errors of all."),
    ),
)]
pub async fn apply(
    State(app): State<App>,
    caller: Caller,
    trail: Trail,
    Both(asked, set): Both<WriteParameters, SetParameters>,
    body: Payload,
) -> Result<Answer<Applied>> {
    let options = Options { set: set.into_set()?, ..Options::from(asked) };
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
    responses(Written),
)]
pub async fn create(
    State(app): State<App>,
    caller: Caller,
    trail: Trail,
    Extension(kind): Extension<DocumentKind>,
    Parameters(asked): Parameters<WriteParameters>,
    body: Payload,
) -> Result<Answer<Receipt>> {
    let documents = noted(&trail, parse(body, Expect { kind: Some(kind), name: None })?);
    Receipt::of_only(
        admission::apply_any(&app.services, &caller, documents, &Precondition::Absent, &asked.into()).await?,
    )
}

/// Create or replace a {kind}
///
/// {A changed spec supersedes the running job. The same spec again starts a job only if the last one failed or was
/// cancelled. If that was a delete, the write takes it back.|It starts no job, and changes no cluster or mesh.}
#[utoipa::path(
    put, path = "/{name}", operation_id = "put{Kind}", params(Named, WriteParameters, IfMatch),
    request_body(content(
        (ref("#/components/schemas/{Kind}") = "application/json"),
        (ref("#/components/schemas/{Kind}") = "application/yaml"),
    )),
    responses(Written, (status = 412, description = "`If-Match` does not match.")),
)]
pub async fn put(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<DocumentKind>,
    Segment(path): Segment<Named>,
    Parameters(asked): Parameters<WriteParameters>,
    IfMatch(precondition): IfMatch,
    body: Payload,
) -> Result<Answer<Receipt>> {
    let documents = parse(body, Expect { kind: Some(kind), name: Some(path.name) })?;
    Receipt::of_only(admission::apply_any(&app.services, &caller, documents, &precondition, &asked.into()).await?)
}

/// Change part of a {kind}
///
/// The body is a JSON merge patch (RFC 7386) of the document: `null` removes a field, and a list is replaced whole.
#[utoipa::path(
    patch, path = "/{name}", operation_id = "patch{Kind}", params(Named, WriteParameters, IfMatch),
    request_body(content = Object, content_type = "application/merge-patch+json"),
    responses(
        Written,
        (status = 404, description = "There is no such {kind}."),
        (status = 412, description = "`If-Match` does not match."),
    ),
)]
pub async fn patch(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<DocumentKind>,
    Segment(path): Segment<Named>,
    Parameters(asked): Parameters<WriteParameters>,
    IfMatch(precondition): IfMatch,
    Payload(body): Payload,
) -> Result<Answer<Receipt>> {
    Receipt::of_only(
        admission::patch(&app.services, &caller, (kind, &path.name), &body, &precondition, &asked.into()).await?,
    )
}

/// Delete a {kind}
///
/// {This works from any state. The {kind} can be read until its job has removed all that it owns.|It is gone at once,
/// unless something depends on it.}
#[utoipa::path(
    delete, path = "/{name}", operation_id = "delete{Kind}", params(Named, WriteParameters, DeleteParameters, IfMatch),
    responses(
        (status = 200, description = "It is {already being deleted|gone}, or this is a dry run.", body = Receipt),
        (status = 202, description = "{The job has started.|}", body = Receipt),
        (status = 404, description = "There is no such {kind}."),
        (status = 409, description = "{`protected`, `mesh-member`|`in-use`}, `stale` or `plan-changed`."),
        (status = 412, description = "`If-Match` does not match."),
        (status = 422, description = "{The requested plan cannot be computed, or a `guardrail` forbids `orphan`.|}"),
    ),
)]
pub async fn delete(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<DocumentKind>,
    Segment(path): Segment<Named>,
    Both(asked, removal): Both<WriteParameters, DeleteParameters>,
    IfMatch(precondition): IfMatch,
) -> Result<Answer<Receipt>> {
    let DeleteParameters { uid, generation, orphan, delete_volumes } = removal;
    if orphan && delete_volumes {
        return Err(Problem::new(
            Code::BadRequest,
            "orphan and deleteVolumes cannot be combined, as orphan deletes nothing in the cloud",
        ));
    }
    let (identity, job) =
        (Identity { uid, generation }, JobOptions { orphan, delete_volumes, ..JobOptions::default() });
    let (services, name, options) = (&app.services, path.name.as_str(), Options { job, ..Options::from(asked) });
    Receipt::of_only(match kind.of_object() {
        Some(kind) => admission::delete(services, &caller, (kind, name), identity, &precondition, &options).await?,
        None if orphan || delete_volumes => {
            return Err(Problem::new(Code::BadRequest, format!("orphan and deleteVolumes do not apply to a {kind}")));
        }
        None => definitions::delete(services, &caller, (kind, name), identity, &precondition, &options).await?,
    })
}

fn parse(Payload(body): Payload, expect: Expect) -> Result<Vec<AnyDocument>> {
    let takes_one = expect.kind.is_some();
    let documents = spec::parse_any(&body, expect)?;
    if takes_one && documents.len() > 1 {
        return Err(
            Invalid::from(ValidationError::new("", "this route takes one document; /v1/apply takes several")).into()
        );
    }
    Ok(documents)
}

/// Names the documents in the audit record, since a refusal has no receipts that would.
fn noted(trail: &Trail, documents: Vec<AnyDocument>) -> Vec<AnyDocument> {
    documents
        .iter()
        .for_each(|document| trail.concerns(Target::new(document.kind().as_str(), &document.metadata().name)));
    documents
}
