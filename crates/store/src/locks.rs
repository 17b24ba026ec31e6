//! Locks on names, for what has no row to lock yet. They come before all row locks.

use sqlx::PgConnection;

use crate::Result;

/// Holds `names` until the transaction ends. One call must take them all, so that every caller goes in one order.
pub async fn take(db: &mut PgConnection, names: &[String]) -> Result<()> {
    let query = sqlx::query!(
        "SELECT pg_advisory_xact_lock(key)
         FROM (SELECT DISTINCT hashtextextended(name, 0) AS key FROM unnest($1::text[]) AS name ORDER BY key) keys",
        names
    );
    query.execute(db).await?;
    Ok(())
}

/// Keeps others from taking `names` until the transaction ends, but not from sharing them.
pub async fn share(db: &mut PgConnection, names: &[String]) -> Result<()> {
    let query = sqlx::query!(
        "SELECT pg_advisory_xact_lock_shared(hashtextextended(name, 0)) FROM unnest($1::text[]) AS name",
        names
    );
    query.execute(db).await?;
    Ok(())
}

/// Tells PostgreSQL that the transaction's owner is alive, as it ends one that stays idle.
pub async fn keep(db: &mut PgConnection) -> Result<()> {
    sqlx::query!("SELECT").execute(db).await?;
    Ok(())
}

/// Has a transaction that has just begun see one state of the database, and take no lock.
pub async fn read_without(db: &mut PgConnection) -> Result<()> {
    sqlx::query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY").execute(db).await?;
    Ok(())
}
