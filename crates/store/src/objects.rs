//! Reading objects, and what jobs write to them.

use std::time::Duration;

use meshwright_core::id::ObjectUid;
use meshwright_core::object::{Object, Published, Requests};
use meshwright_spec::Kind;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use crate::Result;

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

pub async fn find_by_uid(db: impl PgExecutor<'_>, uid: ObjectUid) -> Result<Option<Object>> {
    let query = select_objects!("WHERE o.uid = $1 AND o.removed_at IS NULL");
    Ok(sqlx::query_as(query).bind(uid).fetch_optional(db).await?)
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

/// Locks a mesh with its members, or a cluster with its mesh.
pub async fn lock_with_neighbours(db: &mut PgConnection, uid: ObjectUid) -> Result<()> {
    let query = "SELECT FROM objects WHERE uid = ANY(
                     ARRAY(SELECT cluster_uid FROM members WHERE mesh_uid = $1
                           UNION ALL SELECT mesh_uid FROM members WHERE cluster_uid = $1) || $1)
                 ORDER BY uid FOR NO KEY UPDATE";
    sqlx::query(query).bind(uid).execute(db).await?;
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

/// The caller holds the object's lock.
pub async fn request_rotation(db: &mut PgConnection, uid: ObjectUid, requests: Requests) -> Result<()> {
    sqlx::query("UPDATE objects SET rotation = $2 WHERE uid = $1").bind(uid).bind(Json(requests)).execute(db).await?;
    Ok(())
}

/// Frees the name and leaves a tombstone, to be swept once more if `sweep_after` says so.
pub async fn remove(db: &mut PgConnection, uid: ObjectUid, sweep_after: Option<Duration>) -> Result<()> {
    sqlx::query("DELETE FROM members WHERE $1 IN (mesh_uid, cluster_uid)").bind(uid).execute(&mut *db).await?;
    super::secret_copies::keep_only(db, uid, &[]).await?;
    sqlx::query("UPDATE objects SET removed_at = now(), sweep_at = now() + make_interval(secs => $2) WHERE uid = $1")
        .bind(uid)
        .bind(sweep_after.map(|delay| delay.as_secs_f64()))
        .execute(db)
        .await?;
    Ok(())
}
