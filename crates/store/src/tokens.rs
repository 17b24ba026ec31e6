//! Bearer tokens, stored as digests.

use chrono::{DateTime, Utc};
use meshwright_core::caller::{DEFAULT_TEAM, Role};
use meshwright_core::crypto::digest;
use meshwright_core::id::TokenId;
use meshwright_spec::HumanDuration;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgExecutor};
use utoipa::ToSchema;

use crate::{Result, locks, restores};

/// All that is known of a token.
#[derive(Clone, Debug, Serialize, ToSchema)]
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

/// Only an `active` token is accepted. One that is `unconfirmed` is from before a restore of the database, and waits
/// for an admin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum TokenState {
    Active,
    Unconfirmed,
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

/// `sqlx::query!` on `tokens`, where each `STATE` stands for the token's state. An epoch counts only if its row
/// [`restores::History::is_original`].
macro_rules! query_tokens {
    ($first:literal $(+ STATE + $next:literal)+ $(, $argument:expr)*) => {
        sqlx::query!(
            $first $(
                + "CASE WHEN revoked_at IS NOT NULL THEN 'revoked' WHEN expires_at <= now() THEN 'expired'
                        WHEN EXISTS (
                            SELECT FROM token_epoch
                            WHERE token_epoch.epoch IS NOT DISTINCT FROM tokens.epoch AND token_epoch.only_row
                              AND token_epoch.xmin::text::bigint = written_by
                              AND token_epoch.tableoid::bigint = written_to) THEN 'active'
                        ELSE 'unconfirmed' END"
                + $next
            )+
            $(, $argument)*
        )
    };
}

macro_rules! token_from {
    ($row:ident) => {
        Token {
            id: TokenId($row.id),
            name: $row.name,
            team: $row.team,
            role: $row.role,
            trusted: $row.trusted,
            configured: $row.configured,
            state: $row.state,
            created_by: $row.created_by,
            created_at: $row.created_at,
            expires_at: $row.expires_at,
            revoked_at: $row.revoked_at,
        }
    };
}

/// Comes before every change to which tokens are accepted, and holds until the transaction ends.
pub async fn lock(db: &mut PgConnection) -> Result<()> {
    locks::take(db, &["admin-token".to_owned()]).await
}

pub struct Authenticated {
    pub token: Token,
    /// When any token last lost its access, as far as the database knows.
    pub tokens_revoked_at: DateTime<Utc>,
}

/// Finds a token in any state.
pub async fn authenticate(db: impl PgExecutor<'_>, token: &str) -> Result<Option<Authenticated>> {
    let query = query_tokens!(
        r#"SELECT id, name, team, role AS "role: Role", trusted, configured, created_by, created_at, expires_at,
                  revoked_at, "#
            + STATE
            + r#" AS "state!: TokenState",
                  (SELECT tokens_revoked_at FROM installation WHERE only_row) AS "tokens_revoked_at!"
           FROM tokens WHERE digest = $1"#,
        digest(token)
    );
    let query = query.map(|row| Authenticated { token: token_from!(row), tokens_revoked_at: row.tokens_revoked_at });
    Ok(query.fetch_optional(db).await?)
}

pub async fn get(db: impl PgExecutor<'_>, id: TokenId) -> Result<Option<Token>> {
    let query = query_tokens!(
        r#"SELECT id, name, team, role AS "role: Role", trusted, configured, created_by, created_at, expires_at,
                  revoked_at, "#
            + STATE
            + r#" AS "state!: TokenState" FROM tokens WHERE id = $1"#,
        id.0
    );
    Ok(query.map(|row| token_from!(row)).fetch_optional(db).await?)
}

/// The oldest first.
pub async fn list(
    db: impl PgExecutor<'_>,
    team: Option<&str>,
    state: Option<TokenState>,
    after: Option<TokenId>,
    limit: u16,
) -> Result<Vec<Token>> {
    let query = query_tokens!(
        r#"SELECT id, name, team, role AS "role: Role", trusted, configured, created_by, created_at, expires_at,
                  revoked_at, "#
            + STATE
            + r#" AS "state!: TokenState" FROM tokens
           WHERE ($1::text IS NULL OR team = $1) AND ($2::uuid IS NULL OR id > $2) AND ($4::text IS NULL OR $4 = "#
            + STATE
            + ") ORDER BY id LIMIT $3",
        team,
        after.map(|token| token.0),
        i64::from(limit),
        state as _
    );
    Ok(query.map(|row| token_from!(row)).fetch_all(db).await?)
}

pub async fn insert(db: impl PgExecutor<'_>, new: &NewToken, secret: &SecretString, maker: &str) -> Result<Token> {
    let query = query_tokens!(
        r#"INSERT INTO tokens (id, digest, name, team, role, trusted, created_by, expires_at, epoch)
           VALUES ($1, $2, $3, $4, $5, $6, $7, now() + make_interval(secs => $8),
                   (SELECT epoch FROM token_epoch WHERE only_row))
           RETURNING id, name, team, role AS "role: Role", trusted, configured, created_by, created_at, expires_at,
                     revoked_at, "#
            + STATE
            + r#" AS "state!: TokenState""#,
        TokenId::generate().0,
        digest(secret.expose_secret()),
        new.name,
        new.team,
        new.role as _,
        new.trusted,
        maker,
        new.ttl.0.as_secs_f64()
    );
    Ok(query.map(|row| token_from!(row)).fetch_one(db).await?)
}

pub async fn revoke(db: &mut PgConnection, id: TokenId) -> Result<()> {
    let query = sqlx::query!("UPDATE tokens SET revoked_at = now() WHERE id = $1 AND revoked_at IS NULL", id.0);
    if query.execute(&mut *db).await?.rows_affected() > 0 {
        restores::note_revocation(db, None).await?;
    }
    Ok(())
}

/// Confirms one token or all, and returns those that were unconfirmed. Only a replica's configuration can vouch for
/// the configured one.
pub async fn confirm(db: impl PgExecutor<'_>, id: Option<TokenId>) -> Result<Vec<Token>> {
    let query = query_tokens!(
        "UPDATE tokens SET epoch = (SELECT epoch FROM token_epoch WHERE only_row)
         WHERE ($1::uuid IS NULL OR id = $1) AND NOT configured AND 'unconfirmed' = "
            + STATE
            + r#"
           RETURNING id, name, team, role AS "role: Role", trusted, configured, created_by, created_at, expires_at,
                     revoked_at, "#
            + STATE
            + r#" AS "state!: TokenState""#,
        id.map(|token| token.0)
    );
    Ok(query.map(|row| token_from!(row)).fetch_all(db).await?)
}

/// Makes `token` the admin token of the service's configuration, in the current epoch. The one before it stops working.
/// The caller holds the [`lock`].
pub async fn ensure_admin(db: &mut PgConnection, token: &SecretString) -> Result<()> {
    let digest = digest(token.expose_secret());
    let others = sqlx::query!("DELETE FROM tokens WHERE configured AND digest <> $1", digest);
    if others.execute(&mut *db).await?.rows_affected() > 0 {
        restores::note_revocation(&mut *db, None).await?;
    }
    let query = sqlx::query!(
        "INSERT INTO tokens (id, digest, name, team, role, configured, epoch)
         VALUES ($1, $2, 'admin', $3, $4, true, (SELECT epoch FROM token_epoch WHERE only_row))
         ON CONFLICT (digest) DO UPDATE SET epoch = excluded.epoch WHERE tokens.configured",
        TokenId::generate().0,
        digest,
        DEFAULT_TEAM,
        Role::Admin as _
    );
    query.execute(db).await?;
    Ok(())
}

pub async fn has_configured_admin(db: impl PgExecutor<'_>) -> Result<bool> {
    let query = sqlx::query_scalar!(r#"SELECT EXISTS (SELECT FROM tokens WHERE configured) AS "exists!""#);
    Ok(query.fetch_one(db).await?)
}
