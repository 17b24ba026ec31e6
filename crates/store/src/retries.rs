//! Failed jobs that nobody watches, and so nobody would retry.

use std::time::Duration;

use meshwright_core::id::{JobId, ObjectUid};
use sqlx::{PgConnection, PgExecutor};

use crate::Result;
use crate::environments::HOOK_LABEL;

/// The pause before a retry doubles with each failure, and stops growing here.
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// The first pause after a failure.
#[derive(Clone, Copy)]
pub struct Delays {
    pub job: Duration,
    /// For a delete that has removed everything, and failed only in its closing sweep.
    pub sweep: Duration,
}

/// Some of the jobs that are due for a retry, or `only` that one if it is.
///
/// They are deletes of what has expired or is a hook's, and the jobs that the service starts to keep up a spec that was
/// reached before. None of them carries an edit. A job that someone cancelled is never among them.
pub async fn due(db: impl PgExecutor<'_>, delays: Delays, only: Option<JobId>) -> Result<Vec<(JobId, ObjectUid)>> {
    let query = sqlx::query!(
        "SELECT j.id, o.uid FROM jobs j JOIN objects o ON o.uid = j.object_uid, LATERAL (
             SELECT CASE
                 WHEN j.action = 'delete' AND o.expires_at <= now() AND o.expiry_stage IS NOT NULL THEN $1::float8
                 WHEN j.action = 'delete' AND o.labels ? $5 THEN $1
                 WHEN j.action = 'delete' THEN
                     (SELECT $2::float8 FROM steps
                      WHERE job_id = j.id AND action = 'sweep' AND state = 'failed' LIMIT 1)
                 WHEN o.observed_generation IS DISTINCT FROM o.generation THEN NULL
                 WHEN j.action = 'repair' AND o.spec->>'driftPolicy' = 'repair' THEN $1
                 WHEN j.action = 'apply' AND j.options->'preflight' IS DISTINCT FROM 'true' THEN $1
             END AS delay) pause
         WHERE j.state = 'failed' AND j.is_carrier AND o.removed_at IS NULL AND ($4::uuid IS NULL OR j.id = $4)
           AND delay IS NOT NULL AND coalesce(j.held_until <= now(), true)
           AND j.finished_at <= now() - make_interval(
                   secs => least(delay * 2 ^ least(j.automatic_retries, 30), greatest(delay, $3)))
           AND NOT EXISTS (SELECT FROM jobs WHERE object_uid = o.uid AND finished_at IS NULL)
         ORDER BY j.finished_at LIMIT 50",
        delays.job.as_secs_f64(),
        delays.sweep.as_secs_f64(),
        LONGEST_PAUSE.as_secs_f64(),
        only.map(|job| job.0),
        HOOK_LABEL
    );
    Ok(query.map(|row| (JobId(row.id), ObjectUid(row.uid))).fetch_all(db).await?)
}

/// Lengthens the pause after the next failure of `job`, which is the `failed` one or takes up its work.
pub async fn count(db: &mut PgConnection, failed: JobId, job: JobId) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE jobs SET automatic_retries = 1 + (SELECT automatic_retries FROM jobs WHERE id = $1) WHERE id = $2",
        failed.0,
        job.0
    );
    query.execute(db).await?;
    Ok(())
}

/// Keeps the deletes that have failed from being retried for `time`.
pub(super) async fn hold_deletes(db: &mut PgConnection, time: Duration) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE jobs SET held_until = now() + make_interval(secs => $1) WHERE id IN (
             SELECT id FROM jobs WHERE action = 'delete' AND state = 'failed' AND is_carrier
             ORDER BY id FOR NO KEY UPDATE)",
        time.as_secs_f64()
    );
    query.execute(db).await?;
    Ok(())
}
