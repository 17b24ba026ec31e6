//! Which encryption keys the database needs, and moving its secrets from one key to another.

use meshwright_core::crypto::KEY_ID_LEN;
use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::EntryId;
use sqlx::PgExecutor;

use crate::parameters::texts;
use crate::{Result, Store, inventory, secrets};

/// Makes the first of `ours` the installation's key, unless the one before is not among them. Gives the key that holds.
pub async fn take_over(db: impl PgExecutor<'_>, ours: &[&str]) -> Result<String> {
    let query = sqlx::query_scalar!(
        "INSERT INTO installation AS old (encryption_key_id) VALUES (($1::text[])[1])
         ON CONFLICT (only_row) DO UPDATE SET encryption_key_id =
             CASE WHEN old.encryption_key_id = ANY($1) THEN $1[1] ELSE old.encryption_key_id END
         RETURNING encryption_key_id",
        &texts(ours)
    );
    Ok(query.fetch_one(db).await?)
}

/// The key that the replica which started last encrypts with.
pub async fn current(db: impl PgExecutor<'_>) -> Result<String> {
    Ok(sqlx::query_scalar!("SELECT encryption_key_id FROM installation").fetch_one(db).await?)
}

/// How many stored secrets each key has encrypted, by the key's id.
pub async fn in_use(db: impl PgExecutor<'_>) -> Result<Vec<(String, i64)>> {
    let query = sqlx::query!(
        r#"SELECT encode(substring(sealed FOR $1), 'escape') AS "key_id!", count(*) AS "count!"
           FROM (SELECT sealed FROM secrets UNION ALL SELECT sealed FROM secret_copies
                 UNION ALL SELECT secret FROM inventory WHERE secret IS NOT NULL) stored
           GROUP BY 1 ORDER BY 1"#,
        i32::try_from(KEY_ID_LEN).unwrap_or(i32::MAX)
    );
    Ok(query.map(|row| (row.key_id, row.count)).fetch_all(db).await?)
}

/// Encrypts with this replica's first key whatever is under another. A secret that is written meanwhile is left as it
/// was written. Returns how many there were to do.
pub async fn reencrypt(store: &Store) -> Result<usize> {
    let (db, key_id) = (store.pool(), store.cipher().key_id().as_bytes());
    let anew = |place: String, old: &[u8]| {
        let sealed = store.cipher().open(&place, old).and_then(|secret| store.cipher().seal(&place, &secret));
        sealed.inspect_err(|error| tracing::warn!(%error, place, "cannot encrypt a secret anew")).ok()
    };

    let query = sqlx::query!("SELECT team, name, sealed FROM secrets WHERE position($1 IN sealed) <> 1", key_id);
    let of_teams = query.fetch_all(db).await?;
    for old in &of_teams {
        let Some(new) = anew(secrets::place(&old.team, &old.name), &old.sealed) else { continue };
        let query = sqlx::query!(
            "UPDATE secrets SET sealed = $4 WHERE team = $1 AND name = $2 AND sealed = $3",
            old.team,
            old.name,
            old.sealed,
            new
        );
        query.execute(db).await?;
    }

    let query = sqlx::query!(
        "SELECT object_uid, team, secret_copies.name, sealed FROM secret_copies JOIN objects ON uid = object_uid
         WHERE position($1 IN sealed) <> 1",
        key_id
    );
    let copies = query.fetch_all(db).await?;
    for old in &copies {
        let Some(new) = anew(secrets::place(&old.team, &old.name), &old.sealed) else { continue };
        let query = sqlx::query!(
            "UPDATE secret_copies SET sealed = $4 WHERE object_uid = $1 AND name = $2 AND sealed = $3",
            old.object_uid,
            old.name,
            old.sealed,
            new
        );
        query.execute(db).await?;
    }

    let query = sqlx::query!(
        r#"SELECT object_uid, key, incarnation, secret AS "secret!" FROM inventory
           WHERE secret IS NOT NULL AND position($1 IN secret) <> 1"#,
        key_id
    );
    let of_resources = query.fetch_all(db).await?;
    for old in &of_resources {
        let id = EntryId { key: old.key.as_str().into(), incarnation: old.incarnation };
        let Some(new) = anew(inventory::secret_place(ObjectUid(old.object_uid), &id), &old.secret) else { continue };
        let query = sqlx::query!(
            "UPDATE inventory SET secret = $5 WHERE object_uid = $1 AND key = $2 AND incarnation = $3 AND secret = $4",
            old.object_uid,
            old.key,
            old.incarnation,
            old.secret,
            new
        );
        query.execute(db).await?;
    }
    Ok(of_teams.len() + copies.len() + of_resources.len())
}
