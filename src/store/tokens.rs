//! Bearer tokens, stored as digests.

use chrono::{DateTime, Utc};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use sqlx::PgExecutor;
use utoipa::ToSchema;

use super::{Result, Store, locks};
use crate::admission::{DEFAULT_TEAM, Role};
use crate::crypto::digest;
use crate::id::TokenId;
use crate::spec::HumanDuration;

/// All that is known of a token.
#[derive(Clone, Debug, Serialize, sqlx::FromRow, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub id: TokenId,
    /// What the audit log calls its holder.
    pub name: String,
    /// The team that its holder acts in.
    pub team: String,
    pub role: Role,
    /// Whether it may name the person that it acts for.
    pub trusted: bool,
    /// Whether it is the admin token of the service's configuration, which neither expires nor can be revoked.
    pub configured: bool,
    pub state: TokenState,
    /// The caller who made it.
    pub created_by: Option<String>,
    /// When it was made.
    pub created_at: DateTime<Utc>,
    /// When it stops being accepted.
    pub expires_at: Option<DateTime<Utc>>,
    /// When it was revoked.
    pub revoked_at: Option<DateTime<Utc>>,
}

/// Only an `active` token is accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum TokenState {
    Active,
    Expired,
    Revoked,
}

#[derive(Serialize)]
pub struct NewToken {
    pub name: String,
    pub team: String,
    pub role: Role,
    pub trusted: bool,
    pub ttl: HumanDuration,
}

macro_rules! token_columns {
    () => {
        "id, name, team, role, trusted, configured, created_by, created_at, expires_at, revoked_at,
         CASE WHEN revoked_at IS NOT NULL THEN 'revoked' WHEN expires_at <= now() THEN 'expired' ELSE 'active' END
         AS state"
    };
}

/// Finds a token in any state.
pub async fn authenticate(db: impl PgExecutor<'_>, token: &str) -> Result<Option<Token>> {
    let query = concat!("SELECT ", token_columns!(), " FROM tokens WHERE digest = $1");
    Ok(sqlx::query_as(query).bind(digest(token)).fetch_optional(db).await?)
}

pub async fn get(db: impl PgExecutor<'_>, id: TokenId) -> Result<Option<Token>> {
    let query = concat!("SELECT ", token_columns!(), " FROM tokens WHERE id = $1");
    Ok(sqlx::query_as(query).bind(id).fetch_optional(db).await?)
}

/// The oldest first.
pub async fn list(
    db: impl PgExecutor<'_>,
    team: Option<&str>,
    after: Option<TokenId>,
    limit: u16,
) -> Result<Vec<Token>> {
    let query = concat!(
        "SELECT ",
        token_columns!(),
        " FROM tokens WHERE ($1::text IS NULL OR team = $1) AND ($2::uuid IS NULL OR id > $2) ORDER BY id LIMIT $3"
    );
    Ok(sqlx::query_as(query).bind(team).bind(after).bind(i64::from(limit)).fetch_all(db).await?)
}

pub async fn insert(db: impl PgExecutor<'_>, new: &NewToken, secret: &SecretString, maker: &str) -> Result<Token> {
    let query = concat!(
        "INSERT INTO tokens (id, digest, name, team, role, trusted, created_by, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, now() + make_interval(secs => $8)) RETURNING ",
        token_columns!()
    );
    let query = sqlx::query_as(query).bind(TokenId::generate()).bind(digest(secret.expose_secret()));
    let query = query.bind(&new.name).bind(&new.team).bind(new.role).bind(new.trusted);
    Ok(query.bind(maker).bind(new.ttl.0.as_secs_f64()).fetch_one(db).await?)
}

pub async fn revoke(db: impl PgExecutor<'_>, id: TokenId) -> Result<()> {
    let query = "UPDATE tokens SET revoked_at = now() WHERE id = $1 AND revoked_at IS NULL";
    sqlx::query(query).bind(id).execute(db).await?;
    Ok(())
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
