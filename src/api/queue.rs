//! Has the requests that plan wait for their team's turn. See [`meshwright_runtime::turns`].

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, MatchedPath, Request, State};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use meshwright_core::caller::Caller;
use meshwright_runtime::turns::{Busy, LONGEST_WAIT, QUEUE, Turns};
use tracing::Instrument;

use super::App;
use super::extract::{Payload, left_with};
use super::policy::Rule;
use super::problem::{Problem, Result};

/// A larger body stays with its sender until the team's turn has come, so that a full queue takes little memory.
const SMALL_BODY_BYTES: u64 = 64 << 10;

/// Writes have their own, so that a viewer's dry runs do not hold up even their own team's.
pub struct Queues {
    dry_runs: Turns,
    pub writes: Turns,
}

impl Default for Queues {
    fn default() -> Self {
        Self { dry_runs: Turns::new(true), writes: Turns::new(false) }
    }
}

impl From<Busy> for Problem {
    fn from(Busy(wait): Busy) -> Self {
        let detail = format!(
            "the request is over the limit team-queue: a team's writes are queued, and so are its dry runs; each \
             queue holds {QUEUE} requests for up to {} s. Try again later",
            LONGEST_WAIT.as_secs()
        );
        Self::too_many(detail, wait)
    }
}

pub async fn take_turn(State(app): State<App>, path: MatchedPath, request: Request, next: Next) -> Result<Response> {
    let rule = app.gate.policy.route(request.method(), path.as_str()).rule;
    if !matches!(rule, Rule::Plannable(_)) {
        return Ok(next.run(request).await);
    }
    let (parts, mut body) = request.into_parts();
    let is_dry_run = !rule.given(parts.uri.query().unwrap_or_default()).is_audited();
    let turns = if is_dry_run { &app.queues.dry_runs } else { &app.queues.writes };

    let place = turns.join(&left_with::<Caller>(&parts)?.team);
    // A refusal reads the body too, or its sender might see a broken connection in place of the answer.
    if place.is_err() || body.size_hint().upper().is_some_and(|bytes| bytes <= SMALL_BODY_BYTES) {
        body = buffered(&app, &parts, body).await?;
    }
    let turn = place?.advance().await;
    // A slow sender holds up its own team at most.
    let body = buffered(&app, &parts, body).await?;
    let answering = next.run(Request::from_parts(parts, body)).in_current_span();
    turn?.run(answering).await?.ok_or_else(|| Problem::internal("a handler panicked"))
}

async fn buffered(app: &App, parts: &Parts, body: Body) -> Result<Body> {
    Ok(Payload::from_request(Request::from_parts(parts.clone(), body), app).await?.0.into())
}
