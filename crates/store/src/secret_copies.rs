//! The values that an object's secrets had when it was written. Its jobs use these, whatever was stored since.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use meshwright_core::id::ObjectUid;
use sqlx::PgConnection;

use crate::parameters::texts;
use crate::{Result, Store, secrets};

/// Copies the present values of `names`. Returns whether any is new to the object.
pub async fn take(db: &mut PgConnection, object: ObjectUid, names: &[&str]) -> Result<bool> {
    let query = sqlx::query!(
        "INSERT INTO secret_copies (object_uid, name, written_at, sealed)
         SELECT $1, name, updated_at, sealed FROM secrets
         WHERE team = (SELECT team FROM objects WHERE uid = $1) AND name = ANY($2) ORDER BY name FOR SHARE
         ON CONFLICT DO NOTHING",
        object.0,
        &texts(names)
    );
    Ok(query.execute(db).await?.rows_affected() > 0)
}

/// When the newest copy of each secret was written.
pub async fn newest(db: &mut PgConnection, object: ObjectUid) -> Result<BTreeMap<String, DateTime<Utc>>> {
    let query = sqlx::query!(
        r#"SELECT name, max(written_at) AS "written_at!" FROM secret_copies WHERE object_uid = $1 GROUP BY name"#,
        object.0
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|row| (row.name, row.written_at)).collect())
}

pub async fn open(store: &Store, object: ObjectUid, team: &str) -> Result<Vec<secrets::Opened>> {
    let query = sqlx::query!("SELECT name, written_at, sealed FROM secret_copies WHERE object_uid = $1", object.0);
    let rows = query.map(|row| (row.name, row.written_at, row.sealed)).fetch_all(store.pool()).await?;
    secrets::open_rows(store, team, rows)
}

/// Erases all but the newest copy of each of `names`.
pub async fn keep_only(db: &mut PgConnection, object: ObjectUid, names: &[&str]) -> Result<()> {
    let query = sqlx::query!(
        "DELETE FROM secret_copies AS old WHERE object_uid = $1 AND (name <> ALL($2) OR written_at <
             (SELECT max(written_at) FROM secret_copies WHERE object_uid = $1 AND name = old.name))",
        object.0,
        &texts(names)
    );
    query.execute(db).await?;
    Ok(())
}
