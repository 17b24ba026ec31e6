//! Figures about the whole installation, for the metrics.

use chrono::{DateTime, Utc};
use sqlx::PgExecutor;

use super::Result;
use crate::job::JobState;
use crate::object::Phase;
use crate::spec::Kind;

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
