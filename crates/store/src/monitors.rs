//! The resources that are looked at between jobs. One replica at a time checks each, under a lease.

use std::time::Duration;

use chrono::{DateTime, Utc};
use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::EntryId;
use serde_json::Value;
use sqlx::PgExecutor;
use uuid::Uuid;

use crate::parameters::texts;
use crate::{Result, StoreError};

/// A replica's hold on one check.
pub struct Claim {
    pub token: Uuid,
    pub object_uid: ObjectUid,
    pub object_name: String,
    pub team: String,
    pub key: String,
    /// A [`meshwright_core::inventory::Entry`], left undecoded so that one unreadable entry fails alone.
    pub entry: Value,
    pub memo: Value,
    pub obstacle: Option<String>,
    /// Whether a job's step has begun to change or remove the resource, and has not ended.
    pub has_step: bool,
    /// Whether the object is gone, which may have left the resource running.
    pub is_removed: bool,
    pub claimed_at: DateTime<Utc>,
}

/// Adds the resources of `kinds` that have no monitor yet, whichever release made them.
pub async fn add_all_of(db: impl PgExecutor<'_>, kinds: &[&str]) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO monitors (object_uid, key, incarnation)
         SELECT object_uid, key, incarnation FROM inventory i
         WHERE entry->>'kind' = ANY($1) AND entry->>'state' <> 'gone' AND NOT EXISTS (
             SELECT FROM monitors m WHERE (m.object_uid, m.key, m.incarnation) = (i.object_uid, i.key, i.incarnation))
           AND EXISTS (SELECT FROM objects WHERE uid = i.object_uid AND removed_at IS NULL)
         ORDER BY 1, 2, 3 FOR KEY SHARE SKIP LOCKED
         ON CONFLICT DO NOTHING",
        &texts(kinds)
    );
    query.execute(db).await?;
    Ok(())
}

/// Has the resource checked from now on. A check that is under way loses its claim, so it cannot end the monitor.
pub async fn add(db: impl PgExecutor<'_>, object: ObjectUid, id: &EntryId) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO monitors (object_uid, key, incarnation) VALUES ($1, $2, $3)
         ON CONFLICT (object_uid, key, incarnation) DO UPDATE SET due_at = now(), claim = NULL, memo = DEFAULT",
        object.0,
        id.key.as_str(),
        id.incarnation
    );
    query.execute(db).await?;
    Ok(())
}

pub struct Status {
    pub obstacle: Option<String>,
}

/// `None` unless the resource is monitored.
pub async fn status(db: impl PgExecutor<'_>, object: ObjectUid, id: &EntryId) -> Result<Option<Status>> {
    let query = sqlx::query_as!(
        Status,
        "SELECT obstacle FROM monitors WHERE object_uid = $1 AND key = $2 AND incarnation = $3",
        object.0,
        id.key.as_str(),
        id.incarnation
    );
    Ok(query.fetch_optional(db).await?)
}

/// Takes up to `limit` due checks, those of dead replicas among them.
pub async fn claim(db: impl PgExecutor<'_>, limit: usize, lease: Duration) -> Result<Vec<Claim>> {
    let query = sqlx::query_as!(
        Claim,
        r#"WITH due AS MATERIALIZED (
               SELECT object_uid, key, incarnation FROM monitors WHERE due_at <= now()
               ORDER BY due_at LIMIT $1 FOR NO KEY UPDATE SKIP LOCKED),
           m AS (
               UPDATE monitors SET claim = gen_random_uuid(), due_at = now() + make_interval(secs => $2) FROM due
               WHERE (monitors.object_uid, monitors.key, monitors.incarnation)
                     = (due.object_uid, due.key, due.incarnation)
               RETURNING monitors.*)
           SELECT m.claim AS "token!", m.object_uid, objects.name AS object_name, objects.team, m.key,
                  inventory.entry, m.memo, m.obstacle, objects.removed_at IS NOT NULL AS "is_removed!",
                  now() AS "claimed_at!",
                  EXISTS (SELECT FROM jobs JOIN steps ON steps.job_id = jobs.id
                          WHERE jobs.object_uid = m.object_uid AND jobs.finished_at IS NULL
                            AND steps.started_at IS NOT NULL AND steps.finished_at IS NULL
                            AND coalesce(task->'converge'->0, task->'remove')
                                = jsonb_build_object('key', m.key, 'incarnation', m.incarnation)) AS "has_step!"
           FROM m JOIN inventory USING (object_uid, key, incarnation) JOIN objects ON objects.uid = m.object_uid"#,
        i64::try_from(limit).unwrap_or(i64::MAX),
        lease.as_secs_f64()
    );
    Ok(query.fetch_all(db).await?)
}

/// Fails if the claim has passed to another replica, a job has taken up the resource since, or its object is gone.
pub async fn renew(db: impl PgExecutor<'_>, claim: &Claim, lease: Duration) -> Result<()> {
    // The last condition must be the one by which `claim` sets `has_step`.
    let query = sqlx::query!(
        "UPDATE monitors m SET due_at = now() + make_interval(secs => $3)
         WHERE object_uid = $1 AND claim = $2 AND EXISTS (SELECT FROM objects WHERE uid = $1 AND removed_at IS NULL)
           AND ($4 OR NOT EXISTS (
               SELECT FROM jobs JOIN steps ON steps.job_id = jobs.id
               WHERE jobs.object_uid = m.object_uid AND jobs.finished_at IS NULL
                 AND steps.started_at IS NOT NULL AND steps.finished_at IS NULL
                 AND coalesce(task->'converge'->0, task->'remove')
                     = jsonb_build_object('key', m.key, 'incarnation', m.incarnation)))",
        claim.object_uid.0,
        claim.token,
        lease.as_secs_f64(),
        claim.has_step
    );
    if query.execute(db).await?.rows_affected() == 0 { Err(StoreError::ClaimLost) } else { Ok(()) }
}

/// Ends a check. The next is due after `pause`.
pub async fn release(
    db: impl PgExecutor<'_>,
    claim: &Claim,
    pause: Duration,
    memo: &Value,
    obstacle: Option<&str>,
) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE monitors SET claim = NULL, due_at = now() + make_interval(secs => $3), memo = $4, obstacle = $5
         WHERE object_uid = $1 AND claim = $2",
        claim.object_uid.0,
        claim.token,
        pause.as_secs_f64(),
        memo,
        obstacle
    );
    query.execute(db).await?;
    Ok(())
}

/// Ends a check that is to be the last.
pub async fn remove(db: impl PgExecutor<'_>, claim: &Claim) -> Result<()> {
    let query =
        sqlx::query!("DELETE FROM monitors WHERE object_uid = $1 AND claim = $2", claim.object_uid.0, claim.token);
    query.execute(db).await?;
    Ok(())
}
