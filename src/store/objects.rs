//! Reading objects, and what jobs write to them.

use std::time::Duration;

use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use super::Result;
use crate::id::ObjectUid;
use crate::object::{Object, Published};
use crate::spec::Kind;

/// A query for [`Object`]s, aliased `o`, that `$rest` completes.
macro_rules! select_objects {
    ($rest:expr) => {
        concat!(
            "SELECT o.*, j.state AS job_state, coalesce(j.finished_at, j.created_at) AS job_changed_at
             FROM objects o JOIN jobs j ON j.id = o.job_id ",
            $rest
        )
    };
}
pub(super) use select_objects;

pub async fn find(db: impl PgExecutor<'_>, kind: Kind, name: &str) -> Result<Option<Object>> {
    let query = select_objects!("WHERE o.kind = $1 AND o.name = $2 AND o.removed_at IS NULL");
    Ok(sqlx::query_as(query).bind(kind.as_str()).bind(name).fetch_optional(db).await?)
}

/// Finds tombstones too.
pub async fn get(db: impl PgExecutor<'_>, uid: ObjectUid) -> Result<Object> {
    Ok(sqlx::query_as(select_objects!("WHERE o.uid = $1")).bind(uid).fetch_one(db).await?)
}

pub async fn lock(db: &mut PgConnection, uids: &[ObjectUid]) -> Result<()> {
    sqlx::query("SELECT FROM objects WHERE uid = ANY($1) ORDER BY uid FOR NO KEY UPDATE")
        .bind(uids)
        .execute(db)
        .await?;
    Ok(())
}

/// `observed` is the generation that has now been brought about in full, if one has.
pub async fn publish(
    db: &mut PgConnection,
    uid: ObjectUid,
    published: &Published,
    observed: Option<i64>,
) -> Result<()> {
    sqlx::query(
        "UPDATE objects SET published = $2, observed_generation = coalesce($3, observed_generation) WHERE uid = $1",
    )
    .bind(uid)
    .bind(Json(published))
    .bind(observed)
    .execute(db)
    .await?;
    Ok(())
}

/// Frees the name and leaves a tombstone.
pub async fn remove(db: &mut PgConnection, uid: ObjectUid, sweep_after: Duration) -> Result<()> {
    sqlx::query("DELETE FROM members WHERE $1 IN (mesh_uid, cluster_uid)").bind(uid).execute(&mut *db).await?;
    sqlx::query("UPDATE objects SET removed_at = now(), sweep_at = now() + make_interval(secs => $2) WHERE uid = $1")
        .bind(uid)
        .bind(sweep_after.as_secs_f64())
        .execute(db)
        .await?;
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

/// Takes, and locks, some of the objects whose sweep is due.
pub async fn take_due_for_sweep(db: &mut PgConnection) -> Result<Vec<ObjectUid>> {
    let query = "UPDATE objects SET sweep_at = NULL WHERE uid IN (
                     SELECT uid FROM objects WHERE sweep_at <= now() LIMIT 50 FOR NO KEY UPDATE SKIP LOCKED)
                 RETURNING uid";
    Ok(sqlx::query_scalar(query).fetch_all(db).await?)
}
