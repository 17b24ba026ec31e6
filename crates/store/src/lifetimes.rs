//! When objects expire. `documents` sets that from `spec.ttl`.
//!
//! An object whose delete has failed can still expire, and that delete is then retried (see [`retries::due`]).

use std::time::Duration;

use chrono::{DateTime, Utc};
use meshwright_core::id::ObjectUid;
use meshwright_core::object::{ExpiryStage, Object};
use sqlx::{PgConnection, PgExecutor};

use crate::objects::select_objects;
use crate::{Result, restores, retries};

/// The database's clock, by which objects expire.
pub async fn now(db: impl PgExecutor<'_>) -> Result<DateTime<Utc>> {
    Ok(sqlx::query_scalar!(r#"SELECT now() AS "now!""#).fetch_one(db).await?)
}

/// Starts a new lifetime, with a notice of its own, and returns its end as stored. The caller holds the object's lock.
pub async fn set(db: &mut PgConnection, uid: ObjectUid, expires_at: DateTime<Utc>) -> Result<DateTime<Utc>> {
    let query = sqlx::query_scalar!(
        r#"UPDATE objects SET expires_at = $2, expiry_stage = NULL, expiry_stage_since = now() WHERE uid = $1
           RETURNING expires_at AS "expires_at!""#,
        uid.0,
        expires_at
    );
    Ok(query.fetch_one(db).await?)
}

/// Marks some objects as warned, and returns them locked. Each gets `notice`, or half of its lifetime if that is
/// less. One whose time has passed unannounced, as while the service was down, gets that much from now.
pub async fn take_due_notices(db: &mut PgConnection, notice: Duration) -> Result<Vec<ObjectUid>> {
    let query = sqlx::query!(
        "WITH due AS (
             SELECT uid, least(make_interval(secs => $1), (expires_at - expiry_stage_since) / 2) AS notice
             FROM objects
             WHERE removed_at IS NULL
               AND (deleted_at IS NULL OR (SELECT state FROM jobs WHERE id = objects.job_id) = 'failed')
               AND expires_at <= now() + make_interval(secs => $1)
               AND expiry_stage IS NULL AND expires_at - now() <= now() - expiry_stage_since
             LIMIT 50 FOR NO KEY UPDATE SKIP LOCKED)
         UPDATE objects SET expiry_stage = 'announced', expiry_stage_since = now(),
                            expires_at = CASE WHEN expires_at <= now() THEN now() + notice ELSE expires_at END
         FROM due WHERE objects.uid = due.uid RETURNING objects.uid",
        notice.as_secs_f64()
    );
    Ok(query.map(|row| ObjectUid(row.uid)).fetch_all(db).await?)
}

/// Gives a whole `notice` from now to an object whose expiry has been announced or has passed, and says whether it did.
/// It does so once in a transaction. The caller holds the object's lock.
pub async fn restart_notice(db: &mut PgConnection, uid: ObjectUid, notice: Duration) -> Result<bool> {
    let query = sqlx::query!(
        "UPDATE objects SET expiry_stage = 'announced', expiry_stage_since = now(),
                            expires_at = greatest(expires_at, now() + make_interval(secs => $2))
         WHERE uid = $1 AND (expiry_stage IS NOT NULL OR expires_at <= now()) AND expiry_stage_since <> now()",
        uid.0,
        notice.as_secs_f64()
    );
    Ok(query.execute(db).await?.rows_affected() > 0)
}

/// Announces the end of all that would expire within `notice`, moves it to then, and returns those objects locked.
/// No failed delete is retried until then either.
pub async fn postpone_all(db: &mut PgConnection, notice: Duration) -> Result<Vec<ObjectUid>> {
    let query = sqlx::query!(
        "UPDATE objects SET expiry_stage = 'announced', expiry_stage_since = now(),
                            expires_at = now() + make_interval(secs => $1)
         WHERE uid IN (
             SELECT uid FROM objects
             WHERE removed_at IS NULL
               AND (deleted_at IS NULL OR (SELECT state FROM jobs WHERE id = objects.job_id) = 'failed')
               AND expires_at < now() + make_interval(secs => $1)
               AND (coalesce(expiry_stage, 'announced') = 'announced' OR deleted_at IS NOT NULL)
             ORDER BY uid FOR NO KEY UPDATE)
         RETURNING uid",
        notice.as_secs_f64()
    );
    let postponed = query.map(|row| ObjectUid(row.uid)).fetch_all(&mut *db).await?;
    retries::hold_deletes(db, notice).await?;
    Ok(postponed)
}

/// Takes back the notices that have gone out, so that each object gets a whole one again before it is deleted.
pub async fn withdraw_notices(db: impl PgExecutor<'_>) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE objects SET expiry_stage = NULL, expiry_stage_since = created_at WHERE uid IN (
             SELECT uid FROM objects
             WHERE removed_at IS NULL
               AND (deleted_at IS NULL OR (SELECT state FROM jobs WHERE id = objects.job_id) = 'failed')
               AND expires_at IS NOT NULL
               AND (expiry_stage = 'announced' OR (expiry_stage IS NOT NULL AND deleted_at IS NOT NULL))
             FOR NO KEY UPDATE SKIP LOCKED)"
    );
    query.execute(db).await?;
    Ok(())
}

/// Whether the database was loaded from a dump, or is on a new timeline, and no API replica has noticed that yet.
pub async fn awaits_restore_check(db: impl PgExecutor<'_> + Copy) -> Result<bool> {
    let history = restores::history(db).await?;
    let has_new_timeline = match history.timeline {
        Some(noted) => restores::timeline(db).await.ok().flatten().is_some_and(|now| now > noted),
        None => false,
    };
    Ok(history.is_original != Some(true) || has_new_timeline)
}

/// Some expired objects, meshes first. Those that are kept are left out for as long as the reason holds, and all are
/// while the database [`awaits_restore_check`].
pub async fn expired(db: impl PgExecutor<'_> + Copy) -> Result<Vec<Object>> {
    if awaits_restore_check(db).await? {
        return Ok(Vec::new());
    }
    let query = select_objects!(
        "WHERE o.removed_at IS NULL AND o.deleted_at IS NULL AND o.expires_at <= now() AND CASE o.expiry_stage
             WHEN 'announced' THEN true
             WHEN 'protected' THEN o.spec->'deletionProtection' IS DISTINCT FROM 'true'
             WHEN 'in-mesh' THEN NOT EXISTS (
                 SELECT FROM members JOIN objects mesh ON mesh.uid = mesh_uid
                 WHERE cluster_uid = o.uid AND mesh.deleted_at IS NULL AND mesh.spec->'members' ? o.name)
         END
         ORDER BY o.kind = 'Mesh' DESC, o.expires_at LIMIT 50"
    );
    Ok(query.fetch_all(db).await?)
}

/// The caller holds the object's lock.
pub async fn set_stage(db: &mut PgConnection, uid: ObjectUid, stage: ExpiryStage) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE objects SET expiry_stage = $2, expiry_stage_since = now() WHERE uid = $1",
        uid.0,
        stage as _
    );
    query.execute(db).await?;
    Ok(())
}
