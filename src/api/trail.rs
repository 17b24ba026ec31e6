//! One request's audit record. It is stored before the handler acts, and completed from the answer, so no crash
//! leaves a deed without a record.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use axum::body::{Body, to_bytes};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use meshwright_core::audit::{Entry, Target, Verdict};
use meshwright_core::caller::Caller;
use meshwright_store::audit;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::App;
use super::identity::Identity;
use super::policy::Route;
use super::problem::{Problem, Result};

/// Handlers take it as an extractor, to add what neither the path nor the answer tells.
#[derive(Clone)]
pub struct Trail {
    app: App,
    is_audited: bool,
    draft: Arc<Mutex<Draft>>,
    named: CancellationToken,
}

#[derive(Clone)]
struct Draft {
    entry: Entry,
    /// Set once the record is stored.
    id: Option<i64>,
}

impl Trail {
    pub(super) fn new(app: &App, route: &Route, request: &Parts) -> Self {
        let entry = Entry {
            operation: route.operation.clone(),
            request: request.uri.path_and_query().map(|path| format!("{} {path}", request.method)),
            request_id: request.headers.get("x-request-id").and_then(|id| id.to_str().ok()).map(str::to_owned),
            objects: Vec::from_iter(named_by(request.uri.path())),
            ..Entry::default()
        };
        let draft = Arc::new(Mutex::new(Draft { entry, id: None }));
        Self { app: app.clone(), is_audited: route.rule.is_audited(), draft, named: CancellationToken::new() }
    }

    fn draft(&self) -> MutexGuard<'_, Draft> {
        self.draft.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `fact` must hold no secret.
    pub fn note(&self, name: &str, fact: impl Serialize) {
        self.draft().entry.notes.insert(name.to_owned(), serde_json::to_value(fact).unwrap_or_default());
    }

    pub fn concerns(&self, target: Target) {
        self.draft().entry.add(target);
    }

    /// Returns once a token or a signature has told who is calling.
    pub(super) async fn caller_named(&self) {
        self.named.cancelled().await;
    }

    /// Names the holder of a token, who may yet be turned away.
    pub(super) fn identify(&self, identity: &Identity) {
        self.named.cancel();
        let (mut draft, grant) = (self.draft(), identity.grants.first());
        draft.entry.actor = Some(identity.name.clone());
        draft.entry.credential = Some(identity.credential.to_string());
        draft.entry.team = grant.map(|grant| grant.team.clone());
        draft.entry.role = grant.map(|grant| grant.role);
    }

    /// Counts the request against the caller's rate, and stores its record. Nothing may be changed before this.
    pub async fn admit(&self, caller: &Caller) -> Result<()> {
        self.named.cancel();
        self.draft().entry.attribute_to(caller);
        if let Some(rate) = &self.app.gate.requests {
            let most = self.app.services.settings.request_rate;
            let too_many = |wait| {
                Problem::too_many(format!("rate limit exceeded: a caller may send {most} requests a second"), wait)
            };
            rate.take(&caller.credential.to_string(), Instant::now()).map_err(too_many)?;
        }
        if self.is_audited {
            let entry = self.draft().entry.clone();
            let id = audit::insert(self.app.pool(), &entry).await?;
            self.draft().id = Some(id);
        }
        Ok(())
    }

    pub(super) async fn close(self, response: Response) -> Response {
        if !self.is_audited {
            return response;
        }
        let Draft { mut entry, id } = self.draft().clone();
        let response = read_result(&mut entry, response).await;
        log(&entry);
        let stored = match id {
            Some(id) => audit::complete(self.app.pool(), id, &entry).await,
            None if self.has_room_for(&entry) => audit::insert(self.app.pool(), &entry).await.map(drop),
            None => Ok(()),
        };
        if let Err(error) = stored {
            let Entry { operation, actor, status, .. } = entry;
            tracing::warn!(%error, %operation, ?actor, ?status, "cannot store the result of an audited request");
        }
        response
    }

    /// No rate limit has held back a request that was not admitted, so such requests could fill the database.
    fn has_room_for(&self, entry: &Entry) -> bool {
        // Strangers share one allowance, as they can make up any number of names.
        let key = entry.team.as_ref().and(entry.credential.as_deref()).unwrap_or_default();
        matches!(entry.result, Verdict::Accepted) || self.app.gate.stray_records.take(key, Instant::now()).is_ok()
    }
}

/// Leads from a request's id to the ids of its jobs.
fn log(entry: &Entry) {
    let Entry { operation, actor, status, code, .. } = entry;
    tracing::info!(operation, actor, status, code, "audited");
    for Target { name, job, .. } in &entry.objects {
        if let Some(job) = job {
            tracing::info!(object = name, %job, "answered with a job");
        }
    }
}

/// The object of a path such as `/v1/meshes/shop/repair`.
fn named_by(path: &str) -> Option<Target> {
    let mut segments = path.strip_prefix("/v1/")?.split('/');
    let (collection, name) = (segments.next()?, segments.next()?);
    let singular = if collection == "meshes" { "mesh" } else { collection.trim_end_matches('s') };
    let (initial, rest) = singular.split_at_checked(1)?;
    Some(Target::new(initial.to_uppercase() + rest, percent_decode_str(name).decode_utf8_lossy()))
}

async fn read_result(entry: &mut Entry, response: Response) -> Response {
    let status = response.status();
    entry.status = Some(status.as_u16());
    entry.result = match status.as_u16() {
        ..400 => Verdict::Accepted,
        400..500 => Verdict::Refused,
        _ => Verdict::Failed,
    };
    if let Some(problem) = response.extensions().get::<Problem>() {
        entry.code = Some(problem.code.clone());
        entry.detail = Some(problem.detail.clone());
    }
    if response.headers().get(CONTENT_TYPE).is_none_or(|media_type| media_type != "application/json") {
        return response;
    }
    // Receipts are read from the answer, so that no handler can forget to report its own.
    let (parts, body) = response.into_parts();
    let body = match to_bytes(body, usize::MAX).await {
        Ok(body) => body,
        Err(error) => return Problem::internal(error).into_response(),
    };
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let receipts = answer["items"].as_array().map_or(std::slice::from_ref(&answer), Vec::as_slice);
    receipts.iter().filter_map(from_receipt).for_each(|target| entry.add(target));
    Response::from_parts(parts, Body::from(body))
}

fn from_receipt(receipt: &Value) -> Option<Target> {
    Some(Target {
        outcome: receipt["outcome"].as_str().map(str::to_owned),
        generation: receipt["generation"].as_i64(),
        job: receipt["job"]["id"].as_str().and_then(|id| id.parse().ok()),
        ..Target::new(receipt["kind"].as_str()?, receipt["name"].as_str()?)
    })
}
