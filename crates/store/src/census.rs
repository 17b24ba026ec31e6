//! Facts about the whole installation.

use chrono::{DateTime, Utc};
use meshwright_core::config_file::accounts::DEFAULT_ACCOUNT;
use meshwright_core::id::ObjectUid;
use meshwright_core::job::JobState;
use meshwright_core::object::Phase;
use meshwright_spec::Kind;
use sqlx::PgExecutor;

use crate::Result;

/// Objects that are alike in all that decides their phase.
#[derive(sqlx::FromRow)]
pub struct Group {
    #[sqlx(try_from = "String")]
    pub kind: Kind,
    job_state: JobState,
    is_deleting: bool,
    was_ready: bool,
    pub count: i64,
}

impl Group {
    pub fn phase(&self) -> Phase {
        Phase::of(self.job_state, self.is_deleting, self.was_ready)
    }
}

pub async fn objects(db: impl PgExecutor<'_>) -> Result<Vec<Group>> {
    let query = "SELECT o.kind, j.state AS job_state, o.deleted_at IS NOT NULL AS is_deleting,
                        o.observed_generation IS NOT NULL AS was_ready, count(*) AS count
                 FROM objects o JOIN jobs j ON j.id = o.job_id WHERE o.removed_at IS NULL GROUP BY 1, 2, 3, 4";
    Ok(sqlx::query_as(query).fetch_all(db).await?)
}

/// The earliest output `expiresAt` among all meshes' resources of one kind.
pub async fn first_expiry(db: impl PgExecutor<'_>, resource_kind: &str) -> Result<Option<DateTime<Utc>>> {
    let query = "SELECT min((entry->'outputs'->>'expiresAt')::timestamptz)
                 FROM objects o JOIN inventory ON object_uid = o.uid
                 WHERE o.kind = $1 AND o.removed_at IS NULL AND entry->>'kind' = $2 AND entry->>'state' <> 'gone'";
    Ok(sqlx::query_scalar(query).bind(Kind::Mesh.as_str()).bind(resource_kind).fetch_one(db).await?)
}

/// The steps that nothing blocks.
#[derive(sqlx::FromRow)]
pub struct Queue {
    /// Ready for a worker, those of a dead replica among them.
    pub due: i64,
    pub running: i64,
    pub waiting: i64,
    pub oldest_due_seconds: f64,
}

pub async fn queue(db: impl PgExecutor<'_>) -> Result<Queue> {
    let query = "SELECT count(*) FILTER (WHERE run_at <= now()) AS due,
                        count(*) FILTER (WHERE run_at > now() AND claim IS NOT NULL) AS running,
                        count(*) FILTER (WHERE run_at > now() AND claim IS NULL) AS waiting,
                        greatest(extract(epoch FROM now() - min(run_at)), 0)::float8 AS oldest_due_seconds
                 FROM steps WHERE run_at IS NOT NULL";
    Ok(sqlx::query_as(query).fetch_one(db).await?)
}

pub async fn live_jobs(db: impl PgExecutor<'_>) -> Result<Vec<(JobState, i64)>> {
    Ok(sqlx::query_as("SELECT state, count(*) FROM jobs WHERE finished_at IS NULL GROUP BY 1").fetch_all(db).await?)
}

/// An AWS region or a Google project.
#[derive(sqlx::FromRow)]
pub struct Place {
    pub account: String,
    pub region: Option<String>,
    pub project: Option<String>,
}

/// Wherever a spec or an inventory entry says that something is, or was.
pub async fn places(db: impl PgExecutor<'_>) -> Result<Vec<Place>> {
    let query = "SELECT coalesce(spec->>'account', $1) AS account, spec->'eks'->>'region' AS region,
                        spec->'gke'->>'project' AS project FROM objects
                 UNION SELECT scope->>'account', scope->>'region', scope->>'project'
                       FROM inventory, LATERAL (SELECT entry->'config'->'scope' AS scope) its WHERE scope ? 'account'
                 ORDER BY 1, 2, 3";
    Ok(sqlx::query_as(query).bind(DEFAULT_ACCOUNT).fetch_all(db).await?)
}

/// The names of those of `objects` that exist.
pub async fn names(db: impl PgExecutor<'_>, objects: &[ObjectUid]) -> Result<Vec<(ObjectUid, String)>> {
    let query = "SELECT uid, name FROM objects WHERE uid = ANY($1) AND removed_at IS NULL";
    Ok(sqlx::query_as(query).bind(objects).fetch_all(db).await?)
}
