//! When an object is next due for work that nobody asks for.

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
    let query = "UPDATE objects SET drift_check_at = now() + make_interval(secs => $2), revisit_at = $3 WHERE uid = $1";
    let delay = drift_check_in.map(|delay| delay.as_secs_f64());
    sqlx::query(query).bind(uid).bind(delay).bind(revisit_at).execute(db).await?;
    Ok(())
}

/// Needs no claim, as it is what a worker does on finding that it made a call after losing its claim.
pub async fn request_sweep(db: impl PgExecutor<'_>, uid: ObjectUid, after: Duration) -> Result<()> {
    sqlx::query("UPDATE objects SET sweep_at = least(sweep_at, now() + make_interval(secs => $2)) WHERE uid = $1")
        .bind(uid)
        .bind(after.as_secs_f64())
        .execute(db)
        .await?;
    Ok(())
}

/// Sets `$column` to `$next` for some of the objects that it says are due and that meet `$condition`, and
/// returns them locked.
macro_rules! take_due {
    ($column:literal, $next:literal, $condition:expr) => {
        take_due!($column, $next, $condition, "50")
    };
    ($column:literal, $next:literal, $condition:expr, $limit:literal) => {
        concat!(
            "UPDATE objects SET ",
            $column,
            " = ",
            $next,
            " WHERE uid = ANY(ARRAY(
                 SELECT uid FROM objects o WHERE ",
            $column,
            " <= now() AND ",
            $condition,
            " ORDER BY ",
            $column,
            " LIMIT ",
            $limit,
            " FOR NO KEY UPDATE SKIP LOCKED)) RETURNING uid"
        )
    };
}

macro_rules! is_idle {
    () => {
        "deleted_at IS NULL AND NOT EXISTS (SELECT FROM jobs WHERE object_uid = o.uid AND finished_at IS NULL)"
    };
}

pub async fn take_due_sweeps(db: &mut PgConnection) -> Result<Vec<ObjectUid>> {
    Ok(sqlx::query_scalar(take_due!("sweep_at", "NULL", "true")).fetch_all(db).await?)
}

/// Each is due again after three to five quarters of `interval`, so that objects made together drift apart.
pub async fn take_due_drift_checks(db: &mut PgConnection, interval: Duration, most: u16) -> Result<Vec<ObjectUid>> {
    let query =
        take_due!("drift_check_at", "now() + make_interval(secs => $1 * (0.75 + random() / 2))", is_idle!(), "$2");
    Ok(sqlx::query_scalar(query).bind(interval.as_secs_f64()).bind(i32::from(most)).fetch_all(db).await?)
}

/// Each is due again after `retry_in`, unless its job succeeds and names a new time.
pub async fn take_due_revisits(db: &mut PgConnection, retry_in: Duration) -> Result<Vec<ObjectUid>> {
    let query = take_due!("revisit_at", "now() + make_interval(secs => $1)", is_idle!());
    Ok(sqlx::query_scalar(query).bind(retry_in.as_secs_f64()).fetch_all(db).await?)
}

/// Gives a first date to objects that were made while scheduled drift checks were off.
pub async fn adopt_unscheduled(db: impl PgExecutor<'_>, interval: Duration) -> Result<()> {
    let query = "UPDATE objects SET drift_check_at = now() + make_interval(secs => $1 * random()) WHERE uid IN (
                     SELECT uid FROM objects
                     WHERE drift_check_at IS NULL AND deleted_at IS NULL AND observed_generation IS NOT NULL
                     FOR NO KEY UPDATE SKIP LOCKED)";
    sqlx::query(query).bind(interval.as_secs_f64()).execute(db).await?;
    Ok(())
}
