//! The routes that tell about the service itself.

use std::sync::{Arc, LazyLock};

use axum::extract::{FromRef, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use meshwright_provider::Services;
use meshwright_runtime::metrics;
use meshwright_spec as spec;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::problem::{Code, Problem, Result};

pub fn probes<S>() -> OpenApiRouter<S>
where
    S: Clone + Send + Sync + 'static,
    Arc<Services>: FromRef<S>,
{
    OpenApiRouter::default()
        .routes(routes!(check_health))
        .routes(routes!(check_readiness))
        .routes(routes!(super::metrics::get_metrics))
}

/// Check that the process is alive
///
/// It fails when the engine or the scheduler has stalled, but not because the database is down, so it suits
/// a liveness probe.
#[utoipa::path(
    get, path = "/healthz", operation_id = "checkHealth", tag = "Operations",
    responses(
        (status = 200, description = "The process is alive.", content_type = "text/plain", body = String),
        (status = 503, description = "The engine or the scheduler has stalled."),
    ),
)]
async fn check_health(State(services): State<Arc<Services>>) -> Result<&'static str> {
    let limit = services.settings.stall_timeout;
    let stalled = services.liveness.stalled(limit, services.store.watchdog().failed_at());
    if stalled.is_empty() {
        return Ok("ok\n");
    }
    let names = stalled.into_iter().map(metrics::word).collect::<Vec<_>>().join(" or the ");
    let detail =
        format!("no loop of the {names} has finished for {}; restart this replica", humantime::format_duration(limit));
    tracing::error!("{detail}");
    Err(Problem::new(Code::Unavailable, detail))
}

/// Check that the replica can work
///
/// It commits a write to the database, on a connection that requests do not use, so it suits a readiness probe.
#[utoipa::path(
    get, path = "/readyz", operation_id = "checkReadiness", tag = "Operations",
    responses(
        (status = 200, description = "Its database takes writes.", content_type = "text/plain", body = String),
        (status = 503, description = "Its database does not answer, is read-only or refuses writes."),
    ),
)]
async fn check_readiness(State(services): State<Arc<Services>>) -> Result<&'static str> {
    let writable = services.store.watchdog().check_writable().await;
    writable.map(|()| "ok\n").map_err(|cause| Problem::new(Code::Unavailable, cause.to_string()))
}

/// Read this document
///
/// `meshwright openapi` prints the same.
#[utoipa::path(
    get, path = "/openapi.json", operation_id = "getOpenApi", tag = "Operations",
    responses(
        (status = 200, description = "The OpenAPI document.", body = Object),
        (status = 429, description = "This address asks too often."),
    ),
)]
pub async fn get_openapi() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(super::openapi_json);
    ([(CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}

/// Read the JSON Schema of documents
///
/// Editors use it to complete and check spec files.
#[utoipa::path(
    get, path = "/schema.json", operation_id = "getSchema", tag = "Operations",
    responses(
        (status = 200, description = "The schema.", body = Object),
        (status = 429, description = "This address asks too often."),
    ),
)]
pub async fn get_schema() -> impl IntoResponse {
    static SCHEMA: LazyLock<String> = LazyLock::new(|| spec::json_schema().to_string());
    ([(CONTENT_TYPE, "application/json")], SCHEMA.as_str())
}
