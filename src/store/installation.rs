//! What all replicas of one installation must agree on.

use sqlx::PgExecutor;

use super::Result;

/// The id of the encryption key that this database was first used with. If this is the first use, that is `ours`.
pub async fn first_key_id(db: impl PgExecutor<'_>, ours: &str) -> Result<String> {
    // The update changes nothing. It makes the statement return the row of a replica that won the race.
    let query = "INSERT INTO installation (encryption_key_id) VALUES ($1)
                 ON CONFLICT (only_row) DO UPDATE SET only_row = true
                 RETURNING encryption_key_id";
    Ok(sqlx::query_scalar(query).bind(ours).fetch_one(db).await?)
}
