//! When an object is next due for work that nobody asks for. The `take_due` functions return their objects locked.

use std::time::Duration;

use chrono::{DateTime, Utc};
use meshwright_core::id::ObjectUid;
use sqlx::{PgConnection, PgExecutor};

use crate::Result;

/// Set whenever a job has brought the object about.
pub async fn set(
    db: &mut PgConnection,
    uid: ObjectUid,
    drift_check_in: Option<Duration>,
    revisit_at: Option<DateTime<Utc>>,
) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE objects SET drift_check_at = now() + make_interval(secs => $2), revisit_at = $3 WHERE uid = $1",
        uid.0,
        drift_check_in.map(|delay| delay.as_secs_f64()),
        revisit_at
    );
    query.execute(db).await?;
    Ok(())
}

/// Needs no claim, as it is what a worker does on finding that it made a call after losing its claim.
pub async fn request_sweep(db: impl PgExecutor<'_>, uid: ObjectUid, after: Duration) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE objects SET sweep_at = least(sweep_at, now() + make_interval(secs => $2)) WHERE uid = $1",
        uid.0,
        after.as_secs_f64()
    );
    query.execute(db).await?;
    Ok(())
}

pub async fn take_due_sweeps(db: &mut PgConnection) -> Result<Vec<ObjectUid>> {
    let query = sqlx::query!(
        "UPDATE objects SET sweep_at = NULL WHERE uid = ANY(ARRAY(
             SELECT uid FROM objects WHERE sweep_at <= now() ORDER BY sweep_at LIMIT 50 FOR NO KEY UPDATE SKIP LOCKED))
         RETURNING uid"
    );
    Ok(query.map(|row| ObjectUid(row.uid)).fetch_all(db).await?)
}

/// Each is due again after three to five quarters of `interval`, so that objects made together drift apart.
pub async fn take_due_drift_checks(db: &mut PgConnection, interval: Duration, most: u16) -> Result<Vec<ObjectUid>> {
    let query = sqlx::query!(
        "UPDATE objects SET drift_check_at = now() + make_interval(secs => $1 * (0.75 + random() / 2))
         WHERE uid = ANY(ARRAY(
             SELECT uid FROM objects o WHERE drift_check_at <= now() AND deleted_at IS NULL
               AND NOT EXISTS (SELECT FROM jobs WHERE object_uid = o.uid AND finished_at IS NULL)
             ORDER BY drift_check_at LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED))
         RETURNING uid",
        interval.as_secs_f64(),
        i64::from(most)
    );
    Ok(query.map(|row| ObjectUid(row.uid)).fetch_all(db).await?)
}

/// Each is due again after `retry_in`, unless its job succeeds and names a new time.
pub async fn take_due_revisits(db: &mut PgConnection, retry_in: Duration) -> Result<Vec<ObjectUid>> {
    let query = sqlx::query!(
        "UPDATE objects SET revisit_at = now() + make_interval(secs => $1) WHERE uid = ANY(ARRAY(
             SELECT uid FROM objects o WHERE revisit_at <= now() AND deleted_at IS NULL
               AND NOT EXISTS (SELECT FROM jobs WHERE object_uid = o.uid AND finished_at IS NULL)
             ORDER BY revisit_at LIMIT 50 FOR NO KEY UPDATE SKIP LOCKED))
         RETURNING uid",
        retry_in.as_secs_f64()
    );
    Ok(query.map(|row| ObjectUid(row.uid)).fetch_all(db).await?)
}

/// Gives a first date to objects that were made while scheduled drift checks were off.
pub async fn adopt_unscheduled(db: impl PgExecutor<'_>, interval: Duration) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE objects SET drift_check_at = now() + make_interval(secs => $1 * random()) WHERE uid IN (
             SELECT uid FROM objects
             WHERE drift_check_at IS NULL AND deleted_at IS NULL AND observed_generation IS NOT NULL
             FOR NO KEY UPDATE SKIP LOCKED)",
        interval.as_secs_f64()
    );
    query.execute(db).await?;
    Ok(())
}
