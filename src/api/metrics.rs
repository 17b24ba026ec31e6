//! Metrics for Prometheus. They are read from the database at each scrape, so every replica tells the same.
//!
//! They need no token, so no label may hold a name or anything else that a user chose.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Registry, Unit};
use sqlx::PgPool;

use super::problem::{Problem, Result};
use crate::object::Phase;
use crate::provider::kube::{IntermediateCa, RootCa};
use crate::provider::{Resource, Services};
use crate::spec::Kind;
use crate::store::census;

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Gauges = Family<Vec<(&'static str, String)>, Gauge>;

/// Read the metrics
///
/// They describe the whole installation, and are the same on every replica.
#[utoipa::path(
    get, path = "/metrics", operation_id = "getMetrics", tag = "Operations",
    responses(
        (status = 200, description = "The metrics.", content_type = "application/openmetrics-text", body = String),
        (status = 500, description = "The database refuses the replica."),
        (status = 503, description = "The replica does not reach its database."),
    ),
)]
pub async fn get_metrics(State(services): State<Arc<Services>>) -> Result<impl IntoResponse> {
    let db = services.store.pool();
    let (objects, expiries) = (objects(db).await?, expiries(db).await?);
    let mut registry = Registry::with_prefix("meshwright");
    registry.register("objects", "Clusters and meshes, by phase", objects);
    let help = "When the first certificate of this kind expires, in any mesh";
    registry.register_with_unit("certificate_expiry_timestamp", help, Unit::Seconds, expiries);

    let mut text = String::new();
    encode(&mut text, &registry).map_err(Problem::internal)?;
    Ok(([(CONTENT_TYPE, MEDIA_TYPE)], text))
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
