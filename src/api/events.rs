//! Following a job as server-sent events.

use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::{Stream, TryStreamExt};
use meshwright_core::caller::{Caller, Credential};
use meshwright_core::id::JobId;
use meshwright_store as store;
use meshwright_store::tokens::TokenState;
use meshwright_store::{events, listing, tokens};
use serde::Deserialize;
use tokio::sync::watch;
use utoipa::IntoParams;

use super::App;
use super::extract::{OfJob, Parameters, Segment};
use super::problem::{Code, Problem, Result};
use super::throttle::Permit;
use crate::admission;

/// Notifications can be lost, so a watcher also looks this often.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const EVENTS_PER_READ: i64 = 500;

/// Tells when a job is worth another look. It holds no connection meanwhile.
pub struct Watch {
    app: App,
    news: watch::Receiver<()>,
    credential: Credential,
    last_vetted: Instant,
    _permit: Permit,
}

impl Watch {
    /// Covers only what happens from now on, so read the job after this.
    pub fn new(app: &App, caller: &Caller, job: JobId) -> Result<Self> {
        let (streams, credential) = (&app.gate.streams, caller.credential.clone());
        let full = || {
            format!(
                "a caller may have {} event streams and ?wait= requests open at once; close one first",
                streams.most
            )
        };
        let permit = streams.take(credential.to_string()).ok_or_else(|| Problem::too_many(full(), POLL_INTERVAL))?;
        Ok(Self {
            app: app.clone(),
            news: app.signals.watch(job),
            credential,
            last_vetted: Instant::now(),
            _permit: permit,
        })
    }

    /// False once the service is shutting down, or the caller's token has ended.
    pub async fn next_look(&mut self) -> bool {
        let look = tokio::time::timeout(POLL_INTERVAL, self.news.changed());
        self.app.shutdown.run_until_cancelled(look).await.is_some() && self.is_still_welcome().await
    }

    async fn is_still_welcome(&mut self) -> bool {
        match self.credential {
            Credential::Token(id) if self.last_vetted.elapsed() >= POLL_INTERVAL => {
                self.last_vetted = Instant::now();
                matches!(tokens::get(self.app.pool(), id).await, Ok(Some(token)) if token.state == TokenState::Active)
            }
            _ => true,
        }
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
        ("Last-Event-ID" = Option<u32>, Header, nullable = false, description = "Overrides `after`."),
    ),
    responses(
        (status = 200, description = "The events.", content_type = "text/event-stream",
         body = ref("#/components/schemas/JobEvents")),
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
    let watch = Watch::new(&app, &caller, job.id)?;
    let stream =
        stream(app, watch, job.id, after.into()).inspect_err(|error| tracing::warn!(%error, "an event stream failed"));
    // Without this header, nginx holds events back until its buffer is full.
    Ok(([("x-accel-buffering", "no")], Sse::new(stream).keep_alive(KeepAlive::default())))
}

fn stream(app: App, mut watch: Watch, job: JobId, mut seen: i64) -> impl Stream<Item = store::Result<Event>> {
    async_stream::try_stream! {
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
