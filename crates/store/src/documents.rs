//! What users write to objects. The caller holds the object's lock or, for a new one, that of its name.

use futures::stream::BoxStream;
use meshwright_core::id::ObjectUid;
use meshwright_core::object::Object;
use meshwright_spec::{Document, Kind};
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use crate::Result;
use crate::objects::select_objects;

/// The object cannot be read back until it has a job.
pub async fn insert(db: &mut PgConnection, document: &Document, team: &str) -> Result<ObjectUid> {
    let (uid, metadata) = (ObjectUid::generate(), &document.metadata);
    let query = sqlx::query!(
        "INSERT INTO objects (uid, kind, name, team, labels, annotations, spec, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, now() + make_interval(secs => $8))",
        uid.0,
        document.kind.as_str(),
        metadata.name,
        team,
        Json(&metadata.labels) as _,
        Json(&metadata.annotations) as _,
        document.raw_spec,
        document.spec.ttl().map(|ttl| ttl.as_secs_f64())
    );
    query.execute(db).await?;
    Ok(uid)
}

/// Returns the generation, which rises only with another spec, or `None` when the object already said all this.
/// Another `ttl` starts a new lifetime.
pub async fn replace(db: &mut PgConnection, uid: ObjectUid, document: &Document) -> Result<Option<i64>> {
    let query = sqlx::query_scalar!(
        "UPDATE objects SET
             labels = $2, annotations = $3, spec = $4, updated_at = now(),
             generation = generation + (spec <> $4)::integer,
             expires_at = CASE WHEN spec->'ttl' = $4->'ttl' THEN expires_at ELSE now() + make_interval(secs => $5) END,
             expiry_stage = CASE WHEN spec->'ttl' = $4->'ttl' THEN expiry_stage END,
             expiry_stage_since = CASE WHEN spec->'ttl' = $4->'ttl' THEN expiry_stage_since ELSE now() END
         WHERE uid = $1 AND (labels <> $2 OR annotations <> $3 OR spec <> $4) RETURNING generation",
        uid.0,
        Json(&document.metadata.labels) as _,
        Json(&document.metadata.annotations) as _,
        document.raw_spec,
        document.spec.ttl().map(|ttl| ttl.as_secs_f64())
    );
    Ok(query.fetch_optional(db).await?)
}

/// For a write whose spec is the same, but names a secret that has changed.
pub async fn raise_generation(db: &mut PgConnection, uid: ObjectUid) -> Result<()> {
    let query =
        sqlx::query!("UPDATE objects SET generation = generation + 1, updated_at = now() WHERE uid = $1", uid.0);
    query.execute(db).await?;
    Ok(())
}

pub async fn mark_deleted(db: &mut PgConnection, uid: ObjectUid) -> Result<()> {
    let query = sqlx::query!("UPDATE objects SET deleted_at = coalesce(deleted_at, now()) WHERE uid = $1", uid.0);
    query.execute(db).await?;
    Ok(())
}

pub async fn unmark_deleted(db: &mut PgConnection, uid: ObjectUid) -> Result<()> {
    sqlx::query!("UPDATE objects SET deleted_at = NULL WHERE uid = $1", uid.0).execute(db).await?;
    Ok(())
}

pub async fn names(db: impl PgExecutor<'_>, kind: Kind, team: Option<&str>) -> Result<Vec<String>> {
    let query = sqlx::query_scalar!(
        "SELECT name FROM objects WHERE kind = $1 AND removed_at IS NULL AND ($2::text IS NULL OR team = $2)",
        kind.as_str(),
        team
    );
    Ok(query.fetch_all(db).await?)
}

/// The clusters, in any account and region, that go by `cloud_name` in their cloud.
pub async fn clusters_named_in_cloud(db: impl PgExecutor<'_>, cloud_name: &str) -> Result<Vec<Object>> {
    let query = select_objects!(
        "WHERE o.kind = 'Cluster' AND o.removed_at IS NULL AND coalesce(o.spec->>'cloudName', o.name) = $1",
        cloud_name
    );
    Ok(query.fetch_all(db).await?)
}

pub async fn put_in_set(db: &mut PgConnection, uid: ObjectUid, set: &str) -> Result<()> {
    let query =
        sqlx::query!("UPDATE objects SET apply_set = $2 WHERE uid = $1 AND apply_set IS DISTINCT FROM $2", uid.0, set);
    query.execute(db).await?;
    Ok(())
}

pub async fn in_set(db: impl PgExecutor<'_>, set: &str) -> Result<Vec<Object>> {
    Ok(select_objects!("WHERE o.apply_set = $1 AND o.removed_at IS NULL ORDER BY o.name", set).fetch_all(db).await?)
}

pub async fn is_in_set(db: impl PgExecutor<'_>, uid: ObjectUid, set: &str) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM objects WHERE uid = $1 AND apply_set = $2) AS "exists!""#,
        uid.0,
        set
    );
    Ok(query.fetch_one(db).await?)
}

/// The objects of all sets whose keys begin with `prefix`.
pub async fn in_sets(db: impl PgExecutor<'_>, prefix: &str) -> Result<Vec<Object>> {
    let query = select_objects!("WHERE starts_with(o.apply_set, $1) AND o.removed_at IS NULL ORDER BY o.name", prefix);
    Ok(query.fetch_all(db).await?)
}

/// Those that are being deleted are among them.
pub async fn of_team(db: impl PgExecutor<'_>, team: &str) -> Result<Vec<Object>> {
    let query = select_objects!("WHERE o.team = $1 AND o.removed_at IS NULL ORDER BY o.kind, o.name", team);
    Ok(query.fetch_all(db).await?)
}

/// One at a time, as a team may have more of them than fit in memory. Those that are being deleted are among them.
pub fn clusters_of_team<'a>(db: &'a mut PgConnection, team: &'a str) -> BoxStream<'a, sqlx::Result<Object>> {
    select_objects!("WHERE o.team = $1 AND o.removed_at IS NULL AND o.kind = 'Cluster'", team).fetch(db)
}
