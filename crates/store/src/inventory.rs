//! Inventory entries. A worker's writes check its claim in the same statement.

use std::collections::BTreeMap;

use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::{Entry, EntryId, Inventory};
use secrecy::SecretString;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use crate::parameters::{texts, uuids};
use crate::steps::Claim;
use crate::{Result, Store, StoreError};

pub async fn load(db: impl PgExecutor<'_>, object: ObjectUid) -> Result<Inventory> {
    let query =
        sqlx::query_scalar!(r#"SELECT entry AS "entry: Json<Entry>" FROM inventory WHERE object_uid = $1"#, object.0);
    Ok(query.fetch_all(db).await?.into_iter().map(Json::into_inner).collect())
}

/// What a mesh has in one member.
pub async fn load_member(db: impl PgExecutor<'_>, mesh: ObjectUid, member: &str) -> Result<Inventory> {
    let query = sqlx::query_scalar!(
        r#"SELECT entry AS "entry: Json<Entry>" FROM inventory WHERE object_uid = $1 AND starts_with(key, $2 || '/')"#,
        mesh.0,
        member
    );
    Ok(query.fetch_all(db).await?.into_iter().map(Json::into_inner).collect())
}

/// The entries without their settings, which are most of their size.
pub async fn load_outline(db: impl PgExecutor<'_>, object: ObjectUid) -> Result<Inventory> {
    let query = sqlx::query_scalar!(
        r#"SELECT entry || '{"config": null, "earlier": []}' AS "entry!: Json<Entry>"
           FROM inventory WHERE object_uid = $1"#,
        object.0
    );
    Ok(query.fetch_all(db).await?.into_iter().map(Json::into_inner).collect())
}

/// For those of `objects` that have a live job, a text that differs after any write to their entries.
pub async fn versions_in_flux(db: impl PgExecutor<'_>, objects: &[ObjectUid]) -> Result<BTreeMap<ObjectUid, String>> {
    let query = sqlx::query!(
        r#"SELECT uid AS "uid!", (SELECT coalesce(string_agg(xmin::text, ' ' ORDER BY key, incarnation), '')
                                  FROM inventory WHERE object_uid = uid) AS "version!"
           FROM unnest($1::uuid[]) AS uid
           WHERE EXISTS (SELECT FROM jobs WHERE object_uid = uid AND finished_at IS NULL)"#,
        &uuids(objects)
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|row| (ObjectUid(row.uid), row.version)).collect())
}

/// Only the incarnations of `keys`.
pub async fn load_keys(db: impl PgExecutor<'_>, object: ObjectUid, keys: &[&str]) -> Result<Inventory> {
    let query = sqlx::query_scalar!(
        r#"SELECT entry AS "entry: Json<Entry>" FROM inventory WHERE object_uid = $1 AND key = ANY($2)"#,
        object.0,
        &texts(keys)
    );
    Ok(query.fetch_all(db).await?.into_iter().map(Json::into_inner).collect())
}

/// The same for several objects and their keys, in their order.
pub async fn load_keys_of_many(db: impl PgExecutor<'_>, wanted: &[(ObjectUid, &[String])]) -> Result<Vec<Inventory>> {
    let rows = (0_i32..)
        .zip(wanted)
        .flat_map(|(place, (object, keys))| keys.iter().map(move |key| (place, object.0, key.clone())));
    let (places, objects, keys): (Vec<_>, Vec<_>, Vec<_>) = rows.collect();
    let query = sqlx::query!(
        r#"SELECT place AS "place!", entry AS "entry: Json<Entry>"
           FROM unnest($1::integer[], $2::uuid[], $3::text[]) AS wanted (place, uid, key),
                LATERAL (SELECT entry FROM inventory WHERE object_uid = uid AND key = wanted.key OFFSET 0) found"#,
        &places,
        &objects,
        &keys
    );
    let mut entries = vec![Vec::new(); wanted.len()];
    for row in query.fetch_all(db).await? {
        entries[row.place.unsigned_abs() as usize].push(row.entry.0);
    }
    Ok(entries.into_iter().map(Inventory::from_iter).collect())
}

pub async fn save(db: impl PgExecutor<'_>, claim: &Claim, entry: &Entry) -> Result<()> {
    save_under_claim(db, claim, entry, false).await
}

/// Waits for a write that is about to supersede the job, so that no call starts behind the back of that write's plan.
pub async fn save_if_job_is_live(db: impl PgExecutor<'_>, claim: &Claim, entry: &Entry) -> Result<()> {
    save_under_claim(db, claim, entry, true).await
}

/// Renews the lease too, so that a call that follows has a whole lease before it.
async fn save_under_claim(db: impl PgExecutor<'_>, claim: &Claim, entry: &Entry, need_live_job: bool) -> Result<()> {
    let query = sqlx::query!(
        "WITH held AS (
             UPDATE steps SET run_at = now() + make_interval(secs => $3)
             WHERE id = $1 AND claim = $2
               AND (NOT $4 OR EXISTS (SELECT FROM jobs WHERE id = steps.job_id AND finished_at IS NULL FOR SHARE))
             RETURNING object_uid)
         INSERT INTO inventory (object_uid, key, incarnation, entry) SELECT object_uid, $5, $6, $7 FROM held
         ON CONFLICT (object_uid, key, incarnation) DO UPDATE
         SET entry = excluded.entry, secret = CASE WHEN excluded.entry->>'state' <> 'gone' THEN inventory.secret END",
        claim.step_id,
        claim.token,
        claim.lease.as_secs_f64(),
        need_live_job,
        entry.id.key.as_str(),
        entry.id.incarnation,
        Json(entry) as _
    );
    if query.execute(db).await?.rows_affected() == 0 { Err(StoreError::ClaimLost) } else { Ok(()) }
}

/// For a planning step, whose transaction holds its claim.
pub async fn overwrite(db: &mut PgConnection, object: ObjectUid, entries: &[Entry]) -> Result<()> {
    if !entries.is_empty() {
        let query = sqlx::query!(
            "UPDATE inventory SET entry = new.entry FROM jsonb_array_elements($2) AS new (entry)
             WHERE object_uid = $1 AND key = new.entry->'id'->>'key'
               AND incarnation = (new.entry->'id'->>'incarnation')::integer",
            object.0,
            Json(entries) as _
        );
        query.execute(db).await?;
    }
    Ok(())
}

/// Those that are `kept` lose their secrets.
pub async fn forget_all_but(db: &mut PgConnection, object: ObjectUid, kept: &[EntryId]) -> Result<()> {
    let query = sqlx::query!(
        "DELETE FROM inventory WHERE object_uid = $1 AND NOT $2 @> jsonb_build_array(entry->'id')",
        object.0,
        Json(kept) as _
    );
    query.execute(&mut *db).await?;
    sqlx::query!("UPDATE inventory SET secret = NULL WHERE object_uid = $1", object.0).execute(db).await?;
    Ok(())
}

/// For a resource that stays in the cloud, and is no longer ours.
pub async fn forget_entry(db: impl PgExecutor<'_>, claim: &Claim, id: &EntryId) -> Result<()> {
    let query = sqlx::query!(
        "WITH held AS (SELECT object_uid FROM steps WHERE id = $1 AND claim = $2 FOR SHARE)
         DELETE FROM inventory USING held
         WHERE inventory.object_uid = held.object_uid AND key = $3 AND incarnation = $4",
        claim.step_id,
        claim.token,
        id.key.as_str(),
        id.incarnation
    );
    if query.execute(db).await?.rows_affected() == 0 { Err(StoreError::ClaimLost) } else { Ok(()) }
}

pub fn secret_place(object: ObjectUid, id: &EntryId) -> String {
    format!("inventory/{object}/{id}")
}

/// The entry must have been saved before, as it has by the time of any action.
pub async fn save_secret(store: &Store, claim: &Claim, id: &EntryId, secret: Option<&SecretString>) -> Result<()> {
    let sealed = secret.map(|secret| store.cipher().seal(&secret_place(claim.object_uid, id), secret)).transpose()?;
    let query = sqlx::query!(
        "WITH held AS (SELECT object_uid FROM steps WHERE id = $1 AND claim = $2 FOR SHARE)
         UPDATE inventory SET secret = $5 FROM held
         WHERE inventory.object_uid = held.object_uid AND key = $3 AND incarnation = $4",
        claim.step_id,
        claim.token,
        id.key.as_str(),
        id.incarnation,
        sealed
    );
    if query.execute(store.pool()).await?.rows_affected() == 0 { Err(StoreError::ClaimLost) } else { Ok(()) }
}

pub async fn secret(store: &Store, object: ObjectUid, id: &EntryId) -> Result<Option<SecretString>> {
    let query = sqlx::query_scalar!(
        "SELECT secret FROM inventory WHERE object_uid = $1 AND key = $2 AND incarnation = $3",
        object.0,
        id.key.as_str(),
        id.incarnation
    );
    let sealed = query.fetch_optional(store.pool()).await?.flatten();
    Ok(sealed.map(|sealed| store.cipher().open(&secret_place(object, id), &sealed)).transpose()?)
}
