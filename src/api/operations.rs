//! The routes that tell about the service itself.

use std::sync::{Arc, LazyLock};

use axum::extract::{FromRef, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::problem::Result;
use crate::provider::Services;
use crate::spec;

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
/// It asks nothing of the database, so it suits a liveness probe.
#[utoipa::path(
    get, path = "/healthz", operation_id = "checkHealth", tag = "Operations",
    responses((status = 200, description = "It is.", content_type = "text/plain", body = String)),
)]
async fn check_health() -> &'static str {
    "ok\n"
}

/// Check that the replica can work
///
/// It asks the database, so it suits a readiness probe.
#[utoipa::path(
    get, path = "/readyz", operation_id = "checkReadiness", tag = "Operations",
    responses(
        (status = 200, description = "It reaches its database.", content_type = "text/plain", body = String),
        (status = 500, description = "The database refuses it."),
        (status = 503, description = "It does not reach its database."),
    ),
)]
async fn check_readiness(State(services): State<Arc<Services>>) -> Result<&'static str> {
    crate::store::listing::ping(services.store.pool()).await?;
    Ok("ok\n")
}

/// Read this document
///
/// `meshwright openapi` prints the same.
#[utoipa::path(
    get, path = "/openapi.json", operation_id = "getOpenApi", tag = "Operations",
    responses((status = 200, description = "The OpenAPI document.", body = Object)),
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
    responses((status = 200, description = "The schema.", body = Object)),
)]
pub async fn get_schema() -> impl IntoResponse {
    static SCHEMA: LazyLock<String> = LazyLock::new(|| spec::json_schema().to_string());
    ([(CONTENT_TYPE, "application/json")], SCHEMA.as_str())
}
