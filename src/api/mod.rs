//! The HTTP API. Handlers translate; what a write does is in [`crate::admission`].

mod access;
mod accounts;
mod actions;
mod adopt;
mod anonymous;
mod audit;
mod backstage;
pub mod connections;
mod console;
mod doctor;
mod events;
mod extract;
mod gate;
mod hooks;
mod identity;
mod jobs;
mod lifetime;
mod metrics;
mod model;
mod openapi;
mod operations;
mod orphan_scan;
mod page;
mod policy;
mod problem;
mod queue;
mod reads;
mod rotation;
mod secrets;
mod ssh_key;
mod telemetry;
mod templates;
mod throttle;
mod tokens;
mod trail;
mod unverified;
mod view;
mod webhooks;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, ETAG, IF_MATCH, RETRY_AFTER};
use axum::http::{HeaderName, HeaderValue, Method};
use axum::response::IntoResponse;
use axum::{Extension, Router, middleware};
use meshwright_provider::Services;
use meshwright_spec::DocumentKind;
use meshwright_store::signals::Signals;
pub use openapi::openapi_json;
use tokio_util::sync::CancellationToken;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::cors::CorsLayer;
use tower_http::request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer};
use tower_http::sensitive_headers::SetSensitiveRequestHeadersLayer;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::gate::Gate;
use self::policy::Policy;
use self::problem::{Code, Problem};
use crate::restore::RestoreDetector;

const MAX_BODY_BYTES: usize = 2 * 1024 * 1024;

#[derive(Clone, axum::extract::FromRef)]
struct App {
    services: Arc<Services>,
    signals: Arc<Signals>,
    gate: Arc<Gate>,
    queues: Arc<queue::Queues>,
    restores: Arc<RestoreDetector>,
    /// Ends event streams and long polls, which would otherwise hold up a shutdown.
    shutdown: CancellationToken,
}

impl App {
    fn pool(&self) -> &sqlx::PgPool {
        self.services.store.pool()
    }
}

pub fn router(
    services: Arc<Services>,
    signals: Arc<Signals>,
    restores: Arc<RestoreDetector>,
    shutdown: CancellationToken,
) -> Router {
    let (routes, mut document) = routes().split_for_parts();
    let gate = Arc::new(Gate::new(Policy::of(&mut document), &services.settings));
    let origins = services.settings.cors_origins.clone();
    let app = App { services, signals, gate, queues: Arc::default(), restores, shutdown };
    let routes = routes.route_layer(middleware::from_fn_with_state(app.clone(), queue::take_turn));
    let routes = routes.merge(console::routes());
    let gated = routes.route_layer(middleware::from_fn_with_state(app.clone(), gate::enforce));
    let router = with_middleware(gated.with_state(app));
    if origins.is_empty() { router } else { router.layer(cors(origins)) }
}

/// Pages send a bearer token of their own, so cookies stay off.
fn cors(origins: Vec<HeaderValue>) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(origins)
        .allow_methods([Method::GET, Method::PUT, Method::POST, Method::PATCH, Method::DELETE])
        .allow_headers([AUTHORIZATION, CONTENT_TYPE, IF_MATCH, HeaderName::from_static("last-event-id")])
        .expose_headers([ETAG, RETRY_AFTER, HeaderName::from_static("x-request-id")])
        .max_age(Duration::from_mins(10))
}

/// Only the probes and the metrics, for a replica that runs no API.
pub fn operations_router(services: Arc<Services>) -> Router {
    with_middleware(Router::from(operations::probes()).with_state(services))
}

/// Each also needs a line in [`policy`], or it is for admins only.
fn routes() -> OpenApiRouter<App> {
    let mut router = OpenApiRouter::with_openapi(openapi::skeleton()).routes(routes!(writes::apply));
    for kind in DocumentKind::ALL {
        router = router.nest(&format!("/v1/{}", kind.plural()), routes_of(kind));
    }
    router
        .routes(routes!(templates::get_schema))
        .routes(routes!(templates::instantiate))
        .routes(routes!(hooks::deliver))
        .routes(routes!(hooks::list_environments))
        .routes(routes!(adopt::adopt))
        .routes(routes!(access::get_kubeconfig))
        .routes(routes!(access::issue_credentials))
        .routes(routes!(accounts::list_accounts))
        .routes(routes!(doctor::check_account))
        .routes(routes!(orphan_scan::list_unknown_resources))
        .routes(routes!(backstage::list_entities))
        .routes(routes!(webhooks::list_webhooks))
        .routes(routes!(webhooks::list_deliveries))
        .routes(routes!(webhooks::retry_delivery))
        .routes(routes!(rotation::rotate))
        .routes(routes!(secrets::list_secrets))
        .routes(routes!(secrets::get_secret, secrets::put_secret, secrets::delete_secret))
        .routes(routes!(ssh_key::get_ssh_key))
        .routes(routes!(jobs::list_jobs))
        .routes(routes!(jobs::get_job))
        .routes(routes!(jobs::list_steps))
        .routes(routes!(events::follow_job))
        .routes(routes!(jobs::cancel_job))
        .routes(routes!(jobs::retry_job))
        .routes(routes!(tokens::get_caller))
        .routes(routes!(tokens::list_tokens, tokens::create_token))
        .routes(routes!(tokens::get_token, tokens::revoke_token))
        .routes(routes!(tokens::confirm_token))
        .routes(routes!(tokens::confirm_tokens))
        .routes(routes!(tokens::suspend_tokens))
        .routes(routes!(audit::list_records))
        .routes(routes!(operations::get_schema))
        .routes(routes!(operations::get_openapi))
        .merge(operations::probes())
}

/// The routes that several kinds have. Their handlers learn the kind from an extension.
fn routes_of(kind: DocumentKind) -> OpenApiRouter<App> {
    let mut router = OpenApiRouter::default().routes(routes!(reads::list, writes::create));
    router = router.routes(routes!(reads::get, writes::put, writes::patch, writes::delete));
    if let Some(kind) = kind.of_object() {
        router = router
            .routes(routes!(reads::list_resources))
            .routes(routes!(actions::check_drift))
            .routes(routes!(actions::repair))
            .routes(routes!(actions::refresh))
            .routes(routes!(lifetime::extend))
            .layer(Extension(kind));
    }
    openapi::fill_in_kind(router.get_openapi_mut(), kind);
    router.layer(Extension(kind))
}

/// A request passes the layers from the last to the first.
fn with_middleware(router: Router) -> Router {
    router
        .fallback(async || Problem::new(Code::NotFound, "there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async || {
            Problem::new(
                Code::MethodNotAllowed,
                "this route does not support the method; the Allow header lists those that it does",
            )
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(CatchPanicLayer::custom(|_| Problem::internal("a handler panicked").into_response()))
        .layer(PropagateRequestIdLayer::x_request_id())
        .layer(middleware::from_fn(telemetry::observe))
        .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
        .layer(SetSensitiveRequestHeadersLayer::new([AUTHORIZATION]))
}
