//! Which tags on other people's resources the service has added, and which objects rely on them.
//!
//! No lock can be held across a cloud's call, so each side writes before it reads. A user stores its inventory entry
//! and then asks [`is_being_removed`]. A remover calls [`begin_removal`] and then asks [`is_surplus`]. At least one of
//! them sees the other.

use std::time::Duration;

use meshwright_core::id::ObjectUid;
use sqlx::{PgConnection, PgPool};

use crate::Result;

/// One tag on one resource, as `object` deals with it.
#[derive(Clone, Copy)]
pub struct SharedTag<'a> {
    pub object: ObjectUid,
    pub account_id: &'a str,
    pub region: &'a str,
    pub resource: &'a str,
    pub key: &'a str,
}

/// For a tag that is about to be added.
pub async fn claim(db: &PgPool, tag: SharedTag<'_>) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO shared_tags (account_id, region, resource, tag, is_ours) VALUES ($1, $2, $3, $4, true)
         ON CONFLICT (account_id, region, resource, tag) DO UPDATE SET is_ours = true",
        tag.account_id,
        tag.region,
        tag.resource,
        tag.key
    );
    query.execute(db).await?;
    Ok(())
}

/// For a tag that was added some time ago. What has been recorded since then holds.
pub async fn claim_if_unknown(db: &PgPool, tag: SharedTag<'_>) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO shared_tags (account_id, region, resource, tag, is_ours) VALUES ($1, $2, $3, $4, true)
         ON CONFLICT DO NOTHING",
        tag.account_id,
        tag.region,
        tag.resource,
        tag.key
    );
    query.execute(db).await?;
    Ok(())
}

/// Whether the service added it, and no other object relies on it.
pub async fn is_surplus(db: &PgPool, tag: SharedTag<'_>) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT is_ours AND NOT EXISTS (
               SELECT FROM shared_tag_users u
               WHERE (coalesce(u.account_id, $1), u.region, u.resource, u.tag) = ($1, $2, $3, $4)
                 AND u.object_uid <> $5) AS "is_surplus!"
           FROM shared_tags WHERE (account_id, region, resource, tag) = ($1, $2, $3, $4)"#,
        tag.account_id,
        tag.region,
        tag.resource,
        tag.key,
        tag.object.0
    );
    Ok(query.fetch_optional(db).await?.unwrap_or(false))
}

/// Whether a read of the tag may be outdated by a removal.
pub async fn is_being_removed(db: &PgPool, tag: SharedTag<'_>) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT busy_until > now() AS "is_busy!" FROM shared_tags
           WHERE (account_id, region, resource, tag) = ($1, $2, $3, $4)"#,
        tag.account_id,
        tag.region,
        tag.resource,
        tag.key
    );
    Ok(query.fetch_optional(db).await?.unwrap_or(false))
}

/// False while another object is at it. `limit` is for a remover that never gets to [`end_removal`].
pub async fn begin_removal(db: &PgPool, tag: SharedTag<'_>, limit: Duration) -> Result<bool> {
    let query = sqlx::query!(
        "UPDATE shared_tags SET remover = $5, busy_until = now() + make_interval(secs => $6)
         WHERE (account_id, region, resource, tag) = ($1, $2, $3, $4) AND (busy_until <= now() OR remover = $5)",
        tag.account_id,
        tag.region,
        tag.resource,
        tag.key,
        tag.object.0,
        limit.as_secs_f64()
    );
    Ok(query.execute(db).await?.rows_affected() > 0)
}

/// Reads are believed again after `settle_time`.
pub async fn end_removal(db: &PgPool, tag: SharedTag<'_>, is_removed: bool, settle_time: Duration) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE shared_tags SET is_ours = is_ours AND NOT $6, busy_until = now() + make_interval(secs => $7)
         WHERE (account_id, region, resource, tag) = ($1, $2, $3, $4) AND remover = $5",
        tag.account_id,
        tag.region,
        tag.resource,
        tag.key,
        tag.object.0,
        is_removed,
        settle_time.as_secs_f64()
    );
    query.execute(db).await?;
    Ok(())
}

/// An orphaned cluster runs on unseen, so the tags that it relies on stay for good.
pub async fn leave_to(db: &mut PgConnection, object: ObjectUid) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO shared_tags (account_id, region, resource, tag, is_ours)
         SELECT DISTINCT account_id, region, resource, tag, false FROM shared_tag_users
         WHERE object_uid = $1 AND account_id IS NOT NULL
         ON CONFLICT (account_id, region, resource, tag) DO UPDATE SET is_ours = false",
        object.0
    );
    query.execute(db).await?;
    Ok(())
}
