//! Metrics for Prometheus. The gauges are read from the database at each scrape, so every replica tells the same.
//!
//! They need no token, so no label may hold a name or anything else that a user chose.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use meshwright_core::graph::ResourceKind;
use meshwright_core::job::JobState;
use meshwright_core::object::Phase;
use meshwright_istio::resources::{IntermediateCa, RootCa};
use meshwright_provider::Services;
use meshwright_runtime::metrics;
use meshwright_runtime::metrics::Labels;
use meshwright_spec::Kind;
use meshwright_store::{census, keys};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::{Registry, Unit};
use sqlx::PgPool;

use super::problem::{Problem, Result};

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Gauges = Family<Labels, Gauge>;

/// Read the metrics
///
/// Gauges describe the whole installation, and are the same on every replica. Counters and histograms are this one's.
#[utoipa::path(
    get, path = "/metrics", operation_id = "getMetrics", tag = "Operations",
    responses(
        (status = 200, description = "The metrics.", content_type = "application/openmetrics-text", body = String),
        (status = 429, description = "This address is over its rate limit."),
        (status = 500, description = "The database refuses the replica."),
        (status = 503, description = "The replica does not reach its database."),
    ),
)]
pub async fn get_metrics(State(services): State<Arc<Services>>) -> Result<impl IntoResponse> {
    let db = services.store.pool();
    let (objects, expiries, queue) = (objects(db).await?, expiries(db).await?, census::queue(db).await?);
    let mut registry = Registry::with_prefix("meshwright");
    registry.register("objects", "Clusters and meshes, by phase", objects);
    let help = "When the first certificate of this kind expires, in any mesh";
    registry.register_with_unit("certificate_expiry_timestamp", help, Unit::Seconds, expiries);
    registry.register("jobs", "Jobs that have not ended", jobs(db).await?);
    let steps = gauges("state", [("due", queue.due), ("running", queue.running), ("waiting", queue.waiting)]);
    registry.register("queue_steps", "Steps that no other step blocks", steps);
    let help = "How long the oldest due step has been without a worker";
    registry.register_with_unit("queue_age", help, Unit::Seconds, ConstGauge::new(queue.oldest_due_seconds));
    registry.register("secrets", "Stored secrets, by the key that they are under", secrets(db).await?);
    let help = "1 if this replica was started with --restored";
    registry.register("restored", help, ConstGauge::new(i64::from(services.settings.restored)));
    metrics::register(&mut registry);

    let mut text = String::new();
    encode(&mut text, &registry).map_err(Problem::internal)?;
    Ok(([(CONTENT_TYPE, MEDIA_TYPE)], text))
}

fn gauges(label: &'static str, values: impl IntoIterator<Item = (impl Into<String>, i64)>) -> Gauges {
    let gauges = Gauges::default();
    for (value, count) in values {
        gauges.get_or_create(&vec![(label, value.into())]).inc_by(count);
    }
    gauges
}

async fn jobs(db: &PgPool) -> Result<Gauges> {
    let counts = [(JobState::Queued, 0), (JobState::Running, 0)].into_iter().chain(census::live_jobs(db).await?);
    Ok(gauges("state", counts.map(|(state, count)| (metrics::word(state), count))))
}

async fn secrets(db: &PgPool) -> Result<Gauges> {
    let (current, in_use) = (keys::current(db).await?, keys::in_use(db).await?);
    let counts = in_use.into_iter().map(|(key, count)| (if key == current { "current" } else { "previous" }, count));
    Ok(gauges("key", [("current", 0), ("previous", 0)].into_iter().chain(counts)))
}

async fn objects(db: &PgPool) -> Result<Gauges> {
    let counts = census::objects(db).await?;
    let gauges = Gauges::default();
    for (kind, phase) in Kind::ALL.into_iter().flat_map(|kind| Phase::ALL.map(|phase| (kind, phase))) {
        let count = counts.iter().filter(|it| it.kind == kind && it.phase() == phase).map(|it| it.count).sum();
        gauges.get_or_create(&vec![("kind", kind.to_string()), ("phase", format!("{phase:?}"))]).set(count);
    }
    Ok(gauges)
}

async fn expiries(db: &PgPool) -> Result<Gauges> {
    let gauges = Gauges::default();
    for (label, kind) in [("root", RootCa::TRAITS.kind), ("intermediate", IntermediateCa::TRAITS.kind)] {
        if let Some(first) = census::first_expiry(db, kind).await? {
            gauges.get_or_create(&vec![("certificate", label.to_owned())]).set(first.timestamp());
        }
    }
    Ok(gauges)
}
