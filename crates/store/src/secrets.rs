//! Teams' secrets, which specs name with a `secretRef`.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use meshwright_core::crypto::Cipher;
use meshwright_core::object::Object;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use sqlx::{PgConnection, PgExecutor};

use crate::objects::select_objects;
use crate::{Result, Store};

/// All that is ever told of a secret.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Secret)]
pub struct SecretInfo {
    /// What a `secretRef` calls it.
    pub name: String,
    /// When it was first written.
    pub created_at: DateTime<Utc>,
    /// When it was last given another value.
    pub updated_at: DateTime<Utc>,
}

pub(super) fn place(team: &str, name: &str) -> String {
    format!("secrets/{team}/{name}")
}

/// Writing the value that it has changes nothing, so that a pipeline can do so on each run without rolling anything.
pub async fn put(
    db: &mut PgConnection,
    cipher: &Cipher,
    team: &str,
    name: &str,
    value: &SecretString,
) -> Result<SecretInfo> {
    let query = sqlx::query_scalar!("SELECT sealed FROM secrets WHERE team = $1 AND name = $2 FOR UPDATE", team, name);
    let before = query.fetch_optional(&mut *db).await?;
    let before = before.and_then(|sealed| cipher.open(&place(team, name), &sealed).ok());
    let is_same = before.is_some_and(|before| before.expose_secret() == value.expose_secret());
    let sealed = cipher.seal(&place(team, name), value)?;
    // The time tells one value from the next, so it must rise.
    let query = sqlx::query_as!(
        SecretInfo,
        "INSERT INTO secrets (team, name, sealed) VALUES ($1, $2, $3)
         ON CONFLICT (team, name) DO UPDATE SET sealed = $3, updated_at = CASE WHEN $4 THEN secrets.updated_at
             ELSE greatest(now(), secrets.updated_at + interval '1 microsecond') END
         RETURNING name, created_at, updated_at",
        team,
        name,
        sealed,
        is_same
    );
    Ok(query.fetch_one(db).await?)
}

/// Inside a transaction, this also keeps the secret from being changed or deleted until the end.
pub async fn value(db: impl PgExecutor<'_>, cipher: &Cipher, team: &str, name: &str) -> Result<Option<SecretString>> {
    let query = sqlx::query_scalar!("SELECT sealed FROM secrets WHERE team = $1 AND name = $2 FOR SHARE", team, name);
    let sealed = query.fetch_optional(db).await?;
    Ok(sealed.map(|sealed| cipher.open(&place(team, name), &sealed)).transpose()?)
}

/// A secret's name, when it was written, and its value.
pub type Opened = (String, DateTime<Utc>, SecretString);

pub async fn open_all(store: &Store, team: &str) -> Result<Vec<Opened>> {
    let query = sqlx::query!("SELECT name, updated_at, sealed FROM secrets WHERE team = $1 ORDER BY name", team);
    open_rows(store, team, query.map(|row| (row.name, row.updated_at, row.sealed)).fetch_all(store.pool()).await?)
}

pub(super) fn open_rows(store: &Store, team: &str, rows: Vec<(String, DateTime<Utc>, Vec<u8>)>) -> Result<Vec<Opened>> {
    let open = |(name, written_at, sealed): (String, _, Vec<u8>)| {
        let value = store.cipher().open(&place(team, &name), &sealed)?;
        Ok((name, written_at, value))
    };
    rows.into_iter().map(open).collect()
}

pub async fn list(db: impl PgExecutor<'_>, team: &str) -> Result<Vec<SecretInfo>> {
    let query = sqlx::query_as!(
        SecretInfo,
        "SELECT name, created_at, updated_at FROM secrets WHERE team = $1 ORDER BY name",
        team
    );
    Ok(query.fetch_all(db).await?)
}

pub async fn find(db: impl PgExecutor<'_>, team: &str, name: &str) -> Result<Option<SecretInfo>> {
    let query = sqlx::query_as!(
        SecretInfo,
        "SELECT name, created_at, updated_at FROM secrets WHERE team = $1 AND name = $2",
        team,
        name
    );
    Ok(query.fetch_optional(db).await?)
}

pub async fn delete(db: &mut PgConnection, team: &str, name: &str) -> Result<Option<SecretInfo>> {
    let query = sqlx::query_as!(
        SecretInfo,
        "DELETE FROM secrets WHERE team = $1 AND name = $2 RETURNING name, created_at, updated_at",
        team,
        name
    );
    Ok(query.fetch_optional(db).await?)
}

/// The objects whose specs refer to the secret, those that are still being deleted among them.
pub async fn users(db: &mut PgConnection, team: &str, name: &str) -> Result<Vec<Object>> {
    let query = select_objects!(
        "WHERE o.team = $1 AND o.removed_at IS NULL
           AND jsonb_path_exists(o.spec, '$.** ? (@ == $name)', jsonb_build_object('name', $2::text)) ORDER BY o.name",
        team,
        name
    );
    let mut users = Vec::new();
    for object in query.fetch_all(db).await? {
        if object.typed_spec()?.secret_refs().iter().any(|secret| secret.name == name) {
            users.push(object);
        }
    }
    Ok(users)
}

/// For each secret that an object has as its kubeconfig or its root CA, the kind and name of the first such object.
pub async fn credentials(db: &mut PgConnection, team: &str) -> Result<BTreeMap<String, String>> {
    let query = sqlx::query!(
        r#"SELECT DISTINCT ON (secret) secret AS "secret!", kind || ' ' || name AS "object!"
           FROM objects, coalesce(spec #>> '{external,secretRef}', spec #>> '{rootCa,secretRef}') AS secret
           WHERE team = $1 AND removed_at IS NULL AND secret IS NOT NULL ORDER BY secret, name"#,
        team
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|row| (row.secret, row.object)).collect())
}
