//! Following a job as server-sent events.

use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::{Stream, TryStreamExt};
use serde::Deserialize;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use utoipa::IntoParams;

use super::App;
use super::extract::{OfJob, Parameters, Segment};
use super::problem::{Code, Problem, Result};
use crate::admission::{self, Caller};
use crate::id::JobId;
use crate::store::{self, events, listing};

/// Notifications can be lost, so a watcher also looks this often.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const EVENTS_PER_READ: i64 = 500;

/// Tells when a job is worth another look. It holds no connection meanwhile.
pub struct Watch {
    news: watch::Receiver<()>,
    shutdown: CancellationToken,
}

impl Watch {
    /// Covers only what happens from now on, so read the job after this.
    pub fn new(app: &App, job: JobId) -> Self {
        Self { news: app.signals.watch(job), shutdown: app.shutdown.clone() }
    }

    /// False once the service is shutting down.
    pub async fn next_look(&mut self) -> bool {
        let look = tokio::time::timeout(POLL_INTERVAL, self.news.changed());
        self.shutdown.run_until_cancelled(look).await.is_some()
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ResumeParameters {
    /// The id of the last event that was seen. Without it, the stream starts at the job's beginning.
    #[serde(default)]
    after: u32,
}

/// Follow a job
///
/// Server-sent events named `job` and `step`, whose data is the job or the step as it then stood. Ids count from 1
/// without gaps. The stream ends with the job, and also when the replica stops: if the last event is not the job's
/// end, resume.
#[utoipa::path(
    get, path = "/v1/jobs/{id}/events", operation_id = "followJob", tag = "Jobs",
    params(
        OfJob, ResumeParameters,
        ("Last-Event-ID" = Option<u32>, Header, nullable = false, description = "Takes the place of `after`."),
    ),
    responses(
        (status = 200, description = "The events.", content_type = "text/event-stream", body = String),
        (status = 404, description = "There is no such job."),
    ),
)]
pub async fn follow_job(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<OfJob>,
    Parameters(asked): Parameters<ResumeParameters>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    // A browser reconnects with its first URL, so the header is the later word.
    let after = match headers.get("last-event-id").filter(|id| !id.is_empty()) {
        None => asked.after,
        Some(id) => {
            let id = id.to_str().ok().and_then(|id| id.parse().ok());
            id.ok_or_else(|| Problem::new(Code::BadRequest, "Last-Event-ID must be the id of an event"))?
        }
    };
    let job = admission::find_job(app.pool(), &caller, path.id).await?;
    let stream = stream(app, job.id, after.into()).inspect_err(|error| tracing::warn!(%error, "an event stream broke"));
    // Without this header, nginx holds events back until its buffer is full.
    Ok(([("x-accel-buffering", "no")], Sse::new(stream).keep_alive(KeepAlive::default())))
}

fn stream(app: App, job: JobId, mut seen: i64) -> impl Stream<Item = store::Result<Event>> {
    async_stream::try_stream! {
        let mut watch = Watch::new(&app, job);
        loop {
            // In this order, the events that are read include all up to the end that was seen.
            let live = listing::job_is_live(app.pool(), job).await?;
            let batch = events::after(app.pool(), job, seen, EVENTS_PER_READ).await?;
            let drained = batch.last().is_none_or(|last| last.seq < seen + EVENTS_PER_READ);
            for event in batch {
                seen = event.seq;
                yield Event::default().id(event.seq.to_string()).event(event.name).data(event.data.to_string());
            }
            if drained && !(live && watch.next_look().await) {
                break;
            }
        }
    }
}
