//! What the database tells of its own past, and the epoch that tokens must be of.

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgExecutor};

use crate::Result;

#[derive(Clone, Copy, Debug)]
pub struct History {
    pub now: DateTime<Utc>,
    /// Tells this installation from others, in its backups too.
    pub installed_at: DateTime<Utc>,
    /// Whether the epoch's row was written in place, as opposed to loaded from a dump. A token's state goes by the
    /// same test. `None` if the row is missing, as it is while a dump is being loaded.
    pub is_original: Option<bool>,
    pub epoch: Option<uuid::Uuid>,
    pub tokens_revoked_at: DateTime<Utc>,
    pub timeline: Option<i64>,
    pub runs_restored: bool,
    /// Whether PostgreSQL has started since a replica last looked. `None` if none has looked, as in a database of 0.1.0.
    pub has_restarted: Option<bool>,
}

pub async fn history(db: impl PgExecutor<'_>) -> Result<History> {
    let query = sqlx::query_as!(
        History,
        r#"SELECT now() AS "now!", created_at AS installed_at, tokens_revoked_at, timeline, runs_restored, epoch,
                  server_started_at <> pg_postmaster_start_time() AS has_restarted,
                  CASE WHEN token_epoch.only_row THEN
                      token_epoch.xmin::text::bigint = written_by AND token_epoch.tableoid::bigint = written_to
                  END AS is_original
           FROM installation LEFT JOIN token_epoch USING (only_row) WHERE installation.only_row"#
    );
    Ok(query.fetch_one(db).await?)
}

/// PostgreSQL starts a new timeline after a point-in-time recovery and when a standby is promoted. `None` on a standby.
pub async fn timeline(db: impl PgExecutor<'_>) -> Result<Option<i64>> {
    let query =
        sqlx::query_scalar!("SELECT CASE WHEN NOT pg_is_in_recovery() THEN pg_walfile_name(pg_current_wal_lsn()) END");
    Ok(query.fetch_one(db).await?.and_then(|file| i64::from_str_radix(file.get(..8)?, 16).ok()))
}

pub async fn note(db: impl PgExecutor<'_>, timeline: Option<i64>, runs_restored: bool) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE installation SET timeline = $1, runs_restored = $2, server_started_at = pg_postmaster_start_time()
         WHERE only_row",
        timeline,
        runs_restored
    );
    query.execute(db).await?;
    Ok(())
}

/// Notes that a token has lost its access. The time only ever grows, and is at least `floor`.
pub async fn note_revocation(db: impl PgExecutor<'_>, floor: Option<DateTime<Utc>>) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE installation SET tokens_revoked_at = greatest(now(), tokens_revoked_at + interval '1 microsecond', $1)
         WHERE only_row",
        floor
    );
    query.execute(db).await?;
    Ok(())
}

/// Leaves every token unconfirmed. Returns how many of them have neither expired nor been revoked.
pub async fn begin_epoch(db: &mut PgConnection, floor: Option<DateTime<Utc>>) -> Result<i64> {
    let query = sqlx::query!(
        "INSERT INTO token_epoch (epoch, written_to) VALUES (gen_random_uuid(), 'token_epoch'::regclass::oid::bigint)
         ON CONFLICT (only_row) DO UPDATE
         SET epoch = excluded.epoch, written_by = excluded.written_by, written_to = excluded.written_to"
    );
    query.execute(&mut *db).await?;
    note_revocation(&mut *db, floor).await?;
    let query = sqlx::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM tokens WHERE NOT configured AND revoked_at IS NULL AND expires_at > now()"#
    );
    Ok(query.fetch_one(db).await?)
}
