//! Facts about the whole installation.

use chrono::{DateTime, Utc};
use meshwright_core::config_file::accounts::DEFAULT_ACCOUNT;
use meshwright_core::id::ObjectUid;
use meshwright_core::job::JobState;
use meshwright_core::object::Phase;
use meshwright_spec::Kind;
use sqlx::PgExecutor;
use sqlx::types::Text;

use crate::Result;
use crate::parameters::uuids;

/// Objects that are alike in all that decides their phase.
pub struct Group {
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
    let query = sqlx::query!(
        r#"SELECT o.kind AS "kind: Text<Kind>", j.state AS "job_state: JobState",
                  o.deleted_at IS NOT NULL AS "is_deleting!", o.observed_generation IS NOT NULL AS "was_ready!",
                  count(*) AS "count!"
           FROM objects o JOIN jobs j ON j.id = o.job_id WHERE o.removed_at IS NULL GROUP BY 1, 2, 3, 4"#
    );
    let query = query.map(|row| Group {
        kind: row.kind.0,
        job_state: row.job_state,
        is_deleting: row.is_deleting,
        was_ready: row.was_ready,
        count: row.count,
    });
    Ok(query.fetch_all(db).await?)
}

/// The earliest output `expiresAt` among all meshes' resources of one kind.
pub async fn first_expiry(db: impl PgExecutor<'_>, resource_kind: &str) -> Result<Option<DateTime<Utc>>> {
    let query = sqlx::query_scalar!(
        "SELECT min((entry->'outputs'->>'expiresAt')::timestamptz)
         FROM objects o JOIN inventory ON object_uid = o.uid
         WHERE o.kind = $1 AND o.removed_at IS NULL AND entry->>'kind' = $2 AND entry->>'state' <> 'gone'",
        Kind::Mesh.as_str(),
        resource_kind
    );
    Ok(query.fetch_one(db).await?)
}

/// The steps that nothing blocks.
pub struct Queue {
    /// Ready for a worker, those of a dead replica among them.
    pub due: i64,
    pub running: i64,
    pub waiting: i64,
    pub oldest_due_seconds: f64,
}

pub async fn queue(db: impl PgExecutor<'_>) -> Result<Queue> {
    let query = sqlx::query_as!(
        Queue,
        r#"SELECT count(*) FILTER (WHERE run_at <= now()) AS "due!",
                  count(*) FILTER (WHERE run_at > now() AND claim IS NOT NULL) AS "running!",
                  count(*) FILTER (WHERE run_at > now() AND claim IS NULL) AS "waiting!",
                  greatest(extract(epoch FROM now() - min(run_at)), 0)::float8 AS "oldest_due_seconds!"
           FROM steps WHERE run_at IS NOT NULL"#
    );
    Ok(query.fetch_one(db).await?)
}

pub async fn live_jobs(db: impl PgExecutor<'_>) -> Result<Vec<(JobState, i64)>> {
    let query = sqlx::query!(
        r#"SELECT state AS "state: JobState", count(*) AS "count!" FROM jobs WHERE finished_at IS NULL GROUP BY 1"#
    );
    Ok(query.map(|row| (row.state, row.count)).fetch_all(db).await?)
}

/// An AWS region or a Google project.
pub struct Place {
    pub account: String,
    pub region: Option<String>,
    pub project: Option<String>,
}

/// Wherever a spec or an inventory entry says that something is, or was.
pub async fn places(db: impl PgExecutor<'_>) -> Result<Vec<Place>> {
    let query = sqlx::query_as!(
        Place,
        r#"SELECT coalesce(spec->>'account', $1) AS "account!", spec->'eks'->>'region' AS region,
                  spec->'gke'->>'project' AS project FROM objects
           UNION SELECT scope->>'account', scope->>'region', scope->>'project'
                 FROM inventory, LATERAL (SELECT entry->'config'->'scope' AS scope) its WHERE scope ? 'account'
           ORDER BY 1, 2, 3"#,
        DEFAULT_ACCOUNT
    );
    Ok(query.fetch_all(db).await?)
}

/// The names of those of `objects` that exist.
pub async fn names(db: impl PgExecutor<'_>, objects: &[ObjectUid]) -> Result<Vec<(ObjectUid, String)>> {
    let query =
        sqlx::query!("SELECT uid, name FROM objects WHERE uid = ANY($1) AND removed_at IS NULL", &uuids(objects));
    Ok(query.map(|row| (ObjectUid(row.uid), row.name)).fetch_all(db).await?)
}
