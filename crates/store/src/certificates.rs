//! A mesh's certificates, for the work on them that goes on beside its jobs.

use chrono::{DateTime, Utc};
use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::{Entry, Inventory};
use serde_json::Value;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor, PgPool};

use crate::Result;

/// Only the mesh's resources of one kind.
pub async fn entries(db: impl PgExecutor<'_>, mesh: ObjectUid, kind: &str) -> Result<Inventory> {
    let query = sqlx::query_scalar!(
        r#"SELECT entry AS "entry: Json<Entry>" FROM inventory WHERE object_uid = $1 AND entry->>'kind' = $2"#,
        mesh.0,
        kind
    );
    Ok(query.fetch_all(db).await?.into_iter().map(Json::into_inner).collect())
}

/// Replaces the outputs of `entry`, and has the mesh's status follow. It leaves an entry that has no outputs yet, and
/// one that a job has changed since it was read.
pub async fn record_dates(pool: &PgPool, mesh: ObjectUid, entry: &Entry, outputs: &Value) -> Result<()> {
    let mut tx = pool.begin().await?;
    // It comes first, as it takes the lock under which a job's round rewrites entries.
    request_review(&mut *tx, mesh).await?;
    let query = sqlx::query!(
        "UPDATE inventory SET entry = jsonb_set(entry, '{outputs}', $5)
         WHERE object_uid = $1 AND key = $2 AND incarnation = $3 AND (entry->>'serial')::bigint = $4
           AND jsonb_typeof(entry->'outputs') = 'object'",
        mesh.0,
        entry.id.key.as_str(),
        entry.id.incarnation,
        i64::from(entry.serial),
        outputs
    );
    query.execute(&mut *tx).await?;
    Ok(tx.commit().await?)
}

pub async fn request_review(db: impl PgExecutor<'_>, mesh: ObjectUid) -> Result<()> {
    sqlx::query!("UPDATE objects SET certificate_review_at = now() WHERE uid = $1", mesh.0).execute(db).await?;
    Ok(())
}

/// The caller holds the mesh's lock.
pub async fn set_review(db: &mut PgConnection, mesh: ObjectUid, at: DateTime<Utc>) -> Result<()> {
    sqlx::query!("UPDATE objects SET certificate_review_at = $2 WHERE uid = $1", mesh.0, at).execute(db).await?;
    Ok(())
}

/// Locks some of the meshes whose review is due.
pub async fn lock_due_reviews(db: &mut PgConnection) -> Result<Vec<ObjectUid>> {
    let query = sqlx::query!(
        "SELECT uid FROM objects WHERE certificate_review_at <= now() AND removed_at IS NULL
         ORDER BY certificate_review_at LIMIT 50 FOR NO KEY UPDATE SKIP LOCKED"
    );
    Ok(query.map(|row| ObjectUid(row.uid)).fetch_all(db).await?)
}
