//! Reading, cancelling and retrying jobs.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use meshwright_core::caller::Caller;
use meshwright_core::job::{Job, JobState, Step};
use meshwright_spec::{HumanDuration, Kind};
use meshwright_store::listing;
use meshwright_store::listing::JobFilter;
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::IntoParams;

use super::events::Watch;
use super::extract::{Both, NoParameters, OfJob, Parameters, Segment};
use super::model::{Answer, Receipt};
use super::page::{Labels, Page, Paging, Window};
use super::problem::Result;
use super::{App, page};
use crate::admission;

const MAX_WAIT: Duration = Duration::from_hours(1);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListParameters {
    /// Only jobs of objects of this kind.
    kind: Option<Kind>,
    /// Only jobs of objects with this name, deleted ones included.
    name: Option<String>,
    /// Only jobs in this state.
    state: Option<JobState>,
    /// Only jobs of objects with this label. Repeat it, or use commas, to ask for several at once.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    label: Labels,
}

/// List jobs
///
/// Those of the caller's team, also of objects that are gone. An admin sees all.
#[utoipa::path(
    get, path = "/v1/jobs", operation_id = "listJobs", tag = "Jobs", params(ListParameters, Window),
    responses((status = 200, description = "One page, newest first.", body = ref("#/components/schemas/JobList"))),
)]
pub async fn list_jobs(
    State(app): State<App>,
    caller: Caller,
    Both(asked, window): Both<ListParameters, Window>,
) -> Result<Json<Page<Job>>> {
    let filter =
        JobFilter { kind: asked.kind, name: asked.name.as_deref(), state: asked.state, older_than: window.after()? };
    let found = listing::jobs(app.pool(), &filter, &page::selection(&caller, asked.label, window.limit)).await?;
    Ok(Json(Page::cut(found, window.limit, |job: &Job| job.id.to_string())))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitParameters {
    /// Hold the answer until the job ends, for this long and one hour at most.
    #[param(value_type = Option<String>)]
    wait: Option<HumanDuration>,
}

/// Read a job
///
/// With `wait`, this is the simplest way to learn its result.
#[utoipa::path(
    get, path = "/v1/jobs/{id}", operation_id = "getJob", tag = "Jobs", params(OfJob, WaitParameters),
    responses(
        (status = 200, description = "The job's current state. Even after a wait, it may not have ended.", body = Job),
        (status = 404, description = "There is no such job."),
    ),
)]
pub async fn get_job(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<OfJob>,
    Parameters(asked): Parameters<WaitParameters>,
) -> Result<Json<Job>> {
    let job = admission::find_job(app.pool(), &caller, path.id).await?;
    let Some(wait) = asked.wait.filter(|_| job.state.is_live()) else { return Ok(Json(job)) };
    let deadline = Instant::now() + wait.0.min(MAX_WAIT);
    let mut watch = Watch::new(&app, &caller, job.id)?;
    while Instant::now() < deadline && listing::job_is_live(app.pool(), job.id).await? {
        if tokio::time::timeout_at(deadline, watch.next_look()).await != Ok(true) {
            break;
        }
    }
    Ok(Json(admission::find_job(app.pool(), &caller, job.id).await?))
}

/// List a job's steps
///
/// The list grows while the job runs, as each round is planned.
#[utoipa::path(
    get, path = "/v1/jobs/{id}/steps", operation_id = "listSteps", tag = "Jobs", params(OfJob, Paging),
    responses(
        (status = 200, description = "One page, in the order in which the steps were planned.",
         body = ref("#/components/schemas/StepList")),
        (status = 404, description = "There is no such job."),
    ),
)]
pub async fn list_steps(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<OfJob>,
    Parameters(paging): Parameters<Paging>,
) -> Result<Json<Page<Step>>> {
    let job = admission::find_job(app.pool(), &caller, path.id).await?;
    let found = listing::steps(app.pool(), job.id, paging.cursor.as_deref(), paging.limit().rows()).await?;
    Ok(Json(Page::cut(found.ok_or_else(page::lost_cursor)?, paging.limit(), |step: &Step| step.name.clone())))
}

/// Cancel a job
///
/// A cloud call in progress finishes, and no further one starts. Nothing is rolled back.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/cancel", operation_id = "cancelJob", tag = "Jobs", params(OfJob),
    responses(
        (status = 202, description = "The job is cancelled.", body = Receipt),
        (status = 404, description = "There is no such job."),
        (status = 409, description = "`job-ended`: it has already succeeded or failed."),
    ),
)]
pub async fn cancel_job(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<OfJob>,
    _: NoParameters,
) -> Result<Answer<Receipt>> {
    Ok(Receipt::of_action(admission::cancel(&app.services.store, &caller, path.id).await?))
}

/// Retry a job
///
/// A failed or cancelled job resumes, under the same id, from the steps that did not succeed.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/retry", operation_id = "retryJob", tag = "Jobs", params(OfJob),
    responses(
        (status = 202, description = "The job resumes.", body = Receipt),
        (status = 404, description = "There is no such job."),
        (status = 409, description = "`job-not-stopped`, `job-outdated` or `object-busy`."),
    ),
)]
pub async fn retry_job(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<OfJob>,
    _: NoParameters,
) -> Result<Answer<Receipt>> {
    Ok(Receipt::of_action(admission::retry(&app.services.store, &caller, path.id).await?))
}
