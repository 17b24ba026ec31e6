//! The cloud's own ids of the accounts that objects are in. An id is written once, and never changes.

use meshwright_core::id::ObjectUid;
use serde_json::Value;
use sqlx::PgExecutor;

use crate::Result;

/// `None` for an object that has not worked in `place` yet.
pub async fn pinned(db: impl PgExecutor<'_>, object: ObjectUid, place: &str) -> Result<Option<String>> {
    let query = sqlx::query_scalar!(
        "SELECT coalesce(o.account_ids->>$2,
                         (SELECT id FROM account_ids_in_inventory WHERE object_uid = o.uid AND place = $2))
         FROM objects o WHERE o.uid = $1",
        object.0,
        place
    );
    Ok(query.fetch_optional(db).await?.flatten())
}

/// The same for the cluster that `access` leads into: `owner` itself, or a present or former member of it.
pub async fn pinned_behind(
    db: impl PgExecutor<'_>,
    owner: ObjectUid,
    place: &str,
    access: &Value,
) -> Result<Option<String>> {
    let query = sqlx::query_scalar!(
        "SELECT coalesce(o.account_ids->>$2,
                         (SELECT id FROM account_ids_in_inventory WHERE object_uid = o.uid AND place = $2))
         FROM objects o
         WHERE (o.uid = $1 AND o.spec ? 'eks') OR o.published #> '{exports,access,identity}' = $3::jsonb->'identity'
         ORDER BY o.uid <> $1, o.published #> '{exports,access}' <> $3, o.created_at DESC LIMIT 1",
        owner.0,
        place,
        access
    );
    Ok(query.fetch_optional(db).await?.flatten())
}

/// Gives the id that holds, which is an earlier one if there is any.
pub async fn pin(db: impl PgExecutor<'_>, object: ObjectUid, place: &str, id: &str) -> Result<String> {
    let query = sqlx::query_scalar!(
        r#"UPDATE objects SET account_ids = jsonb_build_object($2::text, $3::text) || account_ids WHERE uid = $1
           RETURNING account_ids->>$2 AS "id!""#,
        object.0,
        place,
        id
    );
    Ok(query.fetch_one(db).await?)
}
