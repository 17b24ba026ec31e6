//! Bearer tokens, stored as digests.

use secrecy::{ExposeSecret, SecretString};
use sqlx::PgExecutor;

use super::{Result, Store, locks};
use crate::admission::{Caller, DEFAULT_TEAM, Role};
use crate::crypto::digest;
use crate::id::TokenId;

pub async fn authenticate(db: impl PgExecutor<'_>, token: &str) -> Result<Option<Caller>> {
    let query = "SELECT name, team, role FROM tokens WHERE digest = $1";
    Ok(sqlx::query_as(query).bind(digest(token)).fetch_optional(db).await?)
}

/// Makes `token` the admin token of the service's configuration. The one before it stops working.
pub async fn ensure_admin(store: &Store, token: &SecretString) -> Result<()> {
    let digest = digest(token.expose_secret());
    let mut tx = store.pool().begin().await?;
    locks::take(&mut tx, &["admin-token".to_owned()]).await?;
    sqlx::query("DELETE FROM tokens WHERE configured AND digest <> $1").bind(&digest).execute(&mut *tx).await?;
    let query = "INSERT INTO tokens (id, digest, name, team, role, configured) VALUES ($1, $2, 'admin', $3, $4, true)
                 ON CONFLICT (digest) DO NOTHING";
    let query = sqlx::query(query).bind(TokenId::generate()).bind(&digest).bind(DEFAULT_TEAM).bind(Role::Admin);
    query.execute(&mut *tx).await?;
    Ok(tx.commit().await?)
}

pub async fn has_configured_admin(db: impl PgExecutor<'_>) -> Result<bool> {
    Ok(sqlx::query_scalar("SELECT EXISTS (SELECT FROM tokens WHERE configured)").fetch_one(db).await?)
}
