//! The one gate in front of every route: who is calling, how often, whether they may, and the audit record.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use meshwright_core::settings::Settings;
use tracing::Instrument;

use super::anonymous::{Address, Anonymous};
use super::connections::InFlight;
use super::extract::within_body_timeout;
use super::identity::{Acting, Identity};
use super::policy::{Policy, Route, Rule};
use super::problem::{Code, Problem, Result};
use super::throttle::{ConcurrencyLimit, Rate};
use super::trail::Trail;
use super::{App, identity};
use crate::admission::Rights;
use crate::oidc::Verifiers;

/// Requests that were not let in leave one record a second, after this many at once.
const STRAY_RECORDS: u32 = 200;

/// What the gate keeps between requests. Each replica has its own.
pub struct Gate {
    pub policy: Policy,
    pub verifiers: Verifiers,
    pub requests: Option<Rate>,
    anonymous: Anonymous,
    pub stray_records: Rate,
    pub streams: ConcurrencyLimit,
}

impl Gate {
    pub fn new(policy: Policy, settings: &Settings) -> Self {
        Self {
            policy,
            verifiers: Verifiers::new(&settings.config.issuers),
            requests: Rate::per_second(settings.request_rate),
            anonymous: Anonymous::new(settings.anonymous_rate),
            stray_records: Rate::new(Duration::from_secs(1), STRAY_RECORDS),
            streams: ConcurrencyLimit::new(settings.max_streams),
        }
    }
}

pub async fn enforce(State(app): State<App>, path: MatchedPath, request: Request, next: Next) -> Response {
    let mut route = app.gate.policy.route(request.method(), path.as_str());
    route.rule = route.rule.given(request.uri().query().unwrap_or_default());
    if matches!(route.rule, Rule::Public) {
        return answer_anyone(&app.gate.anonymous, path.as_str(), request, next).await.into_response();
    }
    let is_audited = route.rule.is_audited();
    let (mut parts, body) = request.into_parts();
    let trail = Trail::new(&app, &route, &parts);
    let watched = trail.clone();
    let mut answering = Box::pin(async move {
        let response = match let_in(&app, &route, &trail, &mut parts).await {
            Ok(()) if matches!(route.rule, Rule::Signed) => {
                answer_signed(&app, &trail, parts, body, next).await.into_response()
            }
            Ok(()) => next.run(Request::from_parts(parts, body)).await,
            Err(problem) => problem.into_response(),
        };
        trail.close(response).await
    });
    // A stranger's request ends with its connection, so that the limit on connections bounds them.
    tokio::select! {
        biased;
        response = &mut answering => return response,
        () = watched.caller_named(), if is_audited => {}
    }
    // In a task of its own, the record gets its result even if the caller hangs up.
    tokio::spawn(answering.in_current_span()).await.unwrap_or_else(|error| Problem::internal(error).into_response())
}

async fn let_in(app: &App, route: &Route, trail: &Trail, parts: &mut Parts) -> Result<()> {
    parts.extensions.insert(trail.clone());
    let Some(role) = route.rule.role() else { return Ok(()) };

    let identity = authenticate(app, trail, parts).await?;
    let caller = identity.caller(Acting::take_from(&mut parts.uri)?)?;
    trail.admit(&caller).await?;
    caller.require(role, &route.operation)?;
    parts.extensions.insert(caller);
    if let Some(request) = parts.extensions.get::<Arc<InFlight>>() {
        request.protect();
    }
    Ok(())
}

async fn authenticate(app: &App, trail: &Trail, parts: &Parts) -> Result<Identity> {
    let (anonymous, address) = (&app.gate.anonymous, Address::of(parts));
    let is_known = anonymous.knows_token_of(parts);
    let turn = if is_known { None } else { anonymous.tokens.turn(&address).await? };
    let found = identity::authenticate(app, &parts.headers).await.inspect(|identity| trail.identify(identity));
    drop(turn);
    let found = found.and_then(|identity| match identity.end {
        Some(end) => Err(Problem::new(Code::Unauthenticated, format!("the token {end}"))),
        None => Ok(identity),
    });
    if found.is_ok() != is_known {
        anonymous.note_token_of(parts, found.is_ok());
    }
    let is_stranger = |problem: &Problem| problem.status == StatusCode::UNAUTHORIZED.as_u16();
    found.map_err(|problem| if is_stranger(&problem) { anonymous.tokens.refuse(&address, problem) } else { problem })
}

/// The body is read first, so that a slow sender holds no turn. Room and turn are given back once the signature holds.
async fn answer_signed(app: &App, trail: &Trail, parts: Parts, body: Body, next: Next) -> Result<Response> {
    let (anonymous, address) = (&app.gate.anonymous, Address::of(&parts));
    let (body, room) = within_body_timeout(app, anonymous.bodies.read(body)).await??;
    let turn = anonymous.hooks.turn(&address).await?;
    let mut answering = pin!(next.run(Request::from_parts(parts, body)));
    let response = tokio::select! {
        response = &mut answering => response,
        () = trail.caller_named() => {
            drop((room, turn));
            answering.await
        }
    };
    match response.extensions().get::<Problem>().filter(|_| response.status() == StatusCode::UNAUTHORIZED) {
        Some(problem) => Err(anonymous.hooks.refuse(&address, problem.clone())),
        None => Ok(response),
    }
}

/// The probes are not limited. Neither are the console's files, which a valid caller needs before they can show a token.
async fn answer_anyone(anonymous: &Anonymous, path: &str, request: Request, next: Next) -> Result<Response> {
    if !matches!(path, "/metrics" | "/openapi.json" | "/schema.json") {
        return Ok(next.run(request).await);
    }
    let (parts, body) = request.into_parts();
    let address = Address::of(&parts);
    anonymous.public.take(&address)?;
    let _turn = anonymous.public.turn(&address).await?;
    Ok(next.run(Request::from_parts(parts, body)).await)
}
