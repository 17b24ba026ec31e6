//! The values that an object's secrets had when it was written. Its jobs use these, whatever was stored since.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use meshwright_core::id::ObjectUid;
use sqlx::PgConnection;

use crate::{Result, Store, secrets};

/// Copies the present values of `names`. Returns whether any is new to the object.
pub async fn take(db: &mut PgConnection, object: ObjectUid, names: &[&str]) -> Result<bool> {
    let query = "INSERT INTO secret_copies (object_uid, name, written_at, sealed)
                 SELECT $1, name, updated_at, sealed FROM secrets
                 WHERE team = (SELECT team FROM objects WHERE uid = $1) AND name = ANY($2) ORDER BY name FOR SHARE
                 ON CONFLICT DO NOTHING";
    Ok(sqlx::query(query).bind(object).bind(names).execute(db).await?.rows_affected() > 0)
}

/// When the newest copy of each secret was written.
pub async fn newest(db: &mut PgConnection, object: ObjectUid) -> Result<BTreeMap<String, DateTime<Utc>>> {
    let query = "SELECT name, max(written_at) FROM secret_copies WHERE object_uid = $1 GROUP BY name";
    let rows: Vec<(String, DateTime<Utc>)> = sqlx::query_as(query).bind(object).fetch_all(db).await?;
    Ok(rows.into_iter().collect())
}

pub async fn open(store: &Store, object: ObjectUid, team: &str) -> Result<Vec<secrets::Opened>> {
    let query = "SELECT name, written_at, sealed FROM secret_copies WHERE object_uid = $1";
    secrets::open_rows(store, team, sqlx::query_as(query).bind(object).fetch_all(store.pool()).await?)
}

/// Erases all but the newest copy of each of `names`.
pub async fn keep_only(db: &mut PgConnection, object: ObjectUid, names: &[&str]) -> Result<()> {
    let query = "DELETE FROM secret_copies AS old WHERE object_uid = $1 AND (name <> ALL($2) OR written_at <
                     (SELECT max(written_at) FROM secret_copies WHERE object_uid = $1 AND name = old.name))";
    sqlx::query(query).bind(object).bind(names).execute(db).await?;
    Ok(())
}
