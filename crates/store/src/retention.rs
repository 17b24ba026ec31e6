//! Pruning history, a little at a time so that no transaction grows with the backlog.

use std::time::Duration;

use sqlx::PgPool;

use crate::Result;

const BATCH: u16 = 100;
/// Drift checks and sweeps come unasked and often, and what they found is in the object's status.
const ROUTINE_RETENTION: Duration = Duration::from_hours(24);

/// Deletes some of the jobs and tombstones that are older than `retention`, and says whether there may be more.
pub async fn prune(pool: &PgPool, retention: Duration) -> Result<bool> {
    // A job that an object's phase follows stays for as long as it does.
    let jobs = |age: Duration, are_routine: bool| {
        sqlx::query!(
            "DELETE FROM jobs WHERE id = ANY(ARRAY(
                 SELECT id FROM jobs j
                 WHERE (action IN ('drift-check', 'sweep')) = $3 AND finished_at < now() - make_interval(secs => $1)
                   AND NOT is_carrier
                 LIMIT $2 FOR UPDATE SKIP LOCKED))",
            age.as_secs_f64(),
            i64::from(BATCH),
            are_routine
        )
    };
    let tombstones = sqlx::query!(
        "WITH pruned AS (
             DELETE FROM objects WHERE uid = ANY(ARRAY(
                 SELECT uid FROM objects o
                 WHERE removed_at < now() - make_interval(secs => $1) AND sweep_at IS NULL
                   AND NOT EXISTS (SELECT FROM jobs WHERE object_uid = o.uid AND finished_at IS NULL)
                   AND NOT EXISTS (SELECT FROM inventory JOIN objects c ON c.uid = (entry->>'leftIn')::uuid
                                   WHERE object_uid = o.uid AND c.removed_at IS NULL)
                 LIMIT $2 FOR UPDATE SKIP LOCKED))
             RETURNING job_id)
         DELETE FROM jobs USING pruned WHERE id = pruned.job_id",
        retention.as_secs_f64(),
        i64::from(BATCH)
    );
    let mut is_full = false;
    for query in [tombstones, jobs(retention, false), jobs(retention.min(ROUTINE_RETENTION), true)] {
        is_full |= query.execute(pool).await?.rows_affected() == u64::from(BATCH);
    }
    Ok(is_full)
}
