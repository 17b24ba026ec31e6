//! Logs and times each request.

use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use meshwright_runtime::metrics;
use tracing::Instrument;

const USUAL_METHODS: [Method; 6] =
    [Method::GET, Method::HEAD, Method::PUT, Method::POST, Method::PATCH, Method::DELETE];
/// Stands for a method or a path that the caller made up, which must not become a label.
const OTHER: &str = "other";

pub async fn observe(request: Request, next: Next) -> Response {
    let (method, route) = (request.method().clone(), request.extensions().get::<MatchedPath>().cloned());
    let id = request.headers().get("x-request-id").and_then(|id| id.to_str().ok());
    let span = tracing::info_span!("request", request = id, %method, path = request.uri().path());
    let began = Instant::now();
    let response = next.run(request).instrument(span.clone()).await;

    let (status, took) = (response.status().as_u16(), began.elapsed());
    span.in_scope(|| tracing::debug!(status, seconds = took.as_secs_f64(), "answered"));
    let method = if USUAL_METHODS.contains(&method) { method.as_str() } else { OTHER };
    metrics::request_answered(method, route.as_ref().map_or(OTHER, MatchedPath::as_str), status, took);
    response
}
