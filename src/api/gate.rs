//! The one gate in front of every route: who is calling, how often, whether they may, and the audit record.

use std::time::Duration;

use axum::extract::{MatchedPath, Request, State};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tracing::Instrument;

use super::App;
use super::identity::{self, Acting};
use super::policy::{Policy, Route, Rule};
use super::problem::{Code, Problem, Result};
use super::throttle::{Rate, Seats};
use super::trail::Trail;
use crate::oidc::Verifiers;
use crate::settings::Settings;

/// A caller may send this many seconds' worth of requests at once.
const BURST_SECONDS: u32 = 10;
/// Requests that were not let in leave one record a second, after this many at once.
const STRAY_RECORDS: u32 = 200;

/// What the gate keeps between requests. Each replica has its own.
pub struct Gate {
    policy: Policy,
    pub verifiers: Verifiers,
    pub requests: Option<Rate>,
    pub stray_records: Rate,
    pub streams: Seats,
}

impl Gate {
    pub fn new(policy: Policy, settings: &Settings) -> Self {
        let (second, rate) = (Duration::from_secs(1), settings.request_rate);
        Self {
            policy,
            verifiers: Verifiers::new(&settings.config.issuers),
            requests: second.checked_div(rate).map(|pace| Rate::new(pace, rate.saturating_mul(BURST_SECONDS))),
            stray_records: Rate::new(second, STRAY_RECORDS),
            streams: Seats::new(settings.max_streams),
        }
    }
}

pub async fn guard(State(app): State<App>, path: MatchedPath, request: Request, next: Next) -> Response {
    let mut route = app.gate.policy.route(request.method(), path.as_str());
    route.rule = route.rule.given(request.uri().query().unwrap_or_default());
    if matches!(route.rule, Rule::Public) {
        return next.run(request).await;
    }
    let is_audited = route.rule.is_audited();
    let answering = async move {
        let (mut parts, body) = request.into_parts();
        let trail = Trail::new(&app, &route, &parts);
        let response = match let_in(&app, &route, &trail, &mut parts).await {
            Ok(()) => next.run(Request::from_parts(parts, body)).await,
            Err(problem) => problem.into_response(),
        };
        trail.close(response).await
    };
    if !is_audited {
        return answering.await;
    }
    // In a task of its own, the record gets its result even if the caller hangs up.
    tokio::spawn(answering.in_current_span()).await.unwrap_or_else(|error| Problem::internal(error).into_response())
}

async fn let_in(app: &App, route: &Route, trail: &Trail, parts: &mut Parts) -> Result<()> {
    parts.extensions.insert(trail.clone());
    let Some(role) = route.rule.role() else { return Ok(()) };

    let identity = identity::authenticate(app, &parts.headers).await?;
    trail.identify(&identity);
    if let Some(end) = identity.end {
        return Err(Problem::new(Code::Unauthenticated, format!("the token {end}")));
    }
    let caller = identity.caller(Acting::take_from(&mut parts.uri)?)?;
    trail.admit(&caller).await?;
    caller.require(role, &route.operation)?;
    parts.extensions.insert(caller);
    Ok(())
}
