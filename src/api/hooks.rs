//! Hooks: the pull request events that they receive, and their environments.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use chrono::{DateTime, Utc};
use meshwright_core::caller::Caller;
use meshwright_core::hook;
use meshwright_core::hook::Ignored;
use meshwright_spec::{DocumentKind, Invalid};
use meshwright_store::environments;
use serde::Serialize;
use utoipa::ToSchema;

use super::App;
use super::extract::{Named, NoParameters, Parameters, Payload, Segment};
use super::model::{Answer, Applied, Receipt};
use super::page::{Page, Paging};
use super::problem::{Code, Problem, Result};
use super::trail::Trail;
use crate::admission::definitions;
use crate::admission::environments::{Attempt, Hook, name_of};

/// The result of an event.
#[derive(Serialize, ToSchema)]
pub struct HookAnswer {
    result: HookResult,
    /// Why it waits or is ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// The name of the environment that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(examples("shop--pr42"))]
    environment: Option<String>,
    /// The result for each of the environment's objects.
    items: Vec<Receipt>,
}

/// `waiting`: the event is stored, and will be carried out as soon as it can be.
#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum HookResult {
    Applied,
    Waiting,
    Ignored,
}

/// What a pull request's latest event asked for.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Environment)]
pub struct EnvironmentView {
    /// Its objects have this in the label `meshwright.io/instance`.
    #[schema(examples("shop--pr42"))]
    name: String,
    /// Whether the pull request is open. Its objects may have expired all the same.
    open: bool,
    /// Whether the event has yet to be carried out.
    waiting: bool,
    /// What it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// The branch that the pull request comes from.
    branch: Option<String>,
    /// Its latest commit.
    commit: Option<String>,
    /// When the event happened, by its sender's clock.
    event_at: DateTime<Utc>,
}

/// Deliver an event to a hook
///
/// It takes no token. GitHub signs with `X-Hub-Signature-256`; GitLab sends `X-Gitlab-Token` or, like a generic
/// sender, signs as Standard Webhooks.
#[utoipa::path(
    post, path = "/v1/hooks/{name}", operation_id = "deliverToHook", tag = "Hooks", params(Named),
    request_body(content = Object, description = "The sender's own payload."),
    responses(
        (status = 200, description = "The event is ignored.", body = HookAnswer),
        (status = 202, description = "The event is stored, and is carried out or waits.", body = HookAnswer),
        (status = 401, description = "There is no such hook, or the signature is wrong."),
        (status = 422, description = "The payload cannot be read."),
    ),
)]
pub async fn deliver(
    State(app): State<App>,
    trail: Trail,
    Segment(path): Segment<Named>,
    _: NoParameters,
    headers: HeaderMap,
    Payload(body): Payload,
) -> Result<Answer<HookAnswer>> {
    let store = &app.services.store;
    let stranger =
        || Problem::new(Code::Unauthenticated, "there is no such hook, or the signature does not match its secret");
    let hook = Hook::authenticate(store, &path.name, &headers, &body).await?.ok_or_else(stranger)?;
    trail.admit(&hook.caller()).await?;

    let (environment, result, reason, items) = match hook::read(&hook.spec, &body).map_err(Invalid::from)? {
        Err(Ignored(reason)) => (None, HookResult::Ignored, Some(reason.to_owned()), Vec::new()),
        Ok(event) => {
            let is_news = hook.record(store, &event, &body).await?;
            let name = Some(name_of(&path.name, &event.facts.id));
            // Even a redelivery prompts what still waits, which is how a person asks to try again.
            match attempt_in_turn(&app, hook, event.facts.id).await? {
                Attempt::Done(decision) => (name, HookResult::Applied, None, Applied::of(decision).1.0.items),
                Attempt::Blocked(obstacle) => (name, HookResult::Waiting, Some(obstacle), Vec::new()),
                // Another request has carried it out, or a newer one.
                Attempt::NothingToDo if is_news => (name, HookResult::Applied, None, Vec::new()),
                Attempt::NothingToDo => {
                    let reason = "this event or a newer one was already delivered".to_owned();
                    (name, HookResult::Ignored, Some(reason), Vec::new())
                }
            }
        }
    };
    trail.note("event", serde_json::json!({"result": result, "reason": reason, "environment": environment}));
    let status = if result == HookResult::Ignored { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, Json(HookAnswer { result, reason, environment, items })))
}

/// The event is stored, so a worker carries it out if the team's queue is full.
async fn attempt_in_turn(app: &App, hook: Hook, id: String) -> Result<Attempt> {
    let (team, services) = (hook.caller().team, std::sync::Arc::clone(&app.services));
    let attempt = async move { hook.attempt(&services, &id).await };
    match async { app.queues.writes.join(&team)?.advance().await?.run(attempt).await }.await {
        Ok(outcome) => Ok(outcome.ok_or_else(|| Problem::internal("a handler panicked"))??),
        Err(_) => Ok(Attempt::Blocked("the team's write queue is full".to_owned())),
    }
}

/// List a hook's environments
///
/// Those whose pull requests are open, and those whose closing still waits.
#[utoipa::path(
    get, path = "/v1/hooks/{name}/environments", operation_id = "listHookEnvironments", tag = "Hooks",
    params(Named, Paging),
    responses(
        (status = 200, description = "One page, by name.", body = ref("#/components/schemas/EnvironmentList")),
        (status = 404, description = "There is no such hook."),
    ),
)]
pub async fn list_environments(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<Named>,
    Parameters(paging): Parameters<Paging>,
) -> Result<Json<Page<EnvironmentView>>> {
    let hook = definitions::find(app.pool(), &caller, DocumentKind::Hook, &path.name).await?;
    let views = environments::current(app.pool(), hook.uid).await?.into_iter().map(|it| EnvironmentView {
        name: name_of(&hook.name, &it.id),
        open: it.is_open,
        waiting: it.due_at.is_some(),
        reason: it.obstacle,
        branch: it.facts.branch,
        commit: it.facts.commit,
        event_at: it.event_at,
    });
    Ok(Json(paging.page(views.collect(), |view: &EnvironmentView| view.name.clone())?))
}
