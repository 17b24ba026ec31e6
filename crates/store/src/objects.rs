//! Reading objects, and what jobs write to them.

use std::time::Duration;

use meshwright_core::id::ObjectUid;
use meshwright_core::object::{Object, Published, Requests};
use meshwright_spec::Kind;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use crate::Result;
use crate::parameters::uuids;

/// `sqlx::query!`, where `COLUMNS` stands for those of the object `o`. `object_from!` also needs two of its job.
macro_rules! query_objects {
    ($before:literal + COLUMNS $(+ $after:literal)+ $(, $argument:expr)*) => {{
        use std::collections::BTreeMap;

        use meshwright_core::object::{ExpiryStage, Published, Requests};
        use meshwright_spec::Kind;
        use sqlx::types::{Json, Text};
        sqlx::query!(
            $before
                + r#"o.uid, o.kind AS "kind: Text<Kind>", o.name, o.team, o.spec, o.generation, o.observed_generation,
                     o.labels AS "labels: Json<BTreeMap<String, String>>",
                     o.annotations AS "annotations: Json<BTreeMap<String, String>>",
                     o.account_ids AS "account_ids: Json<BTreeMap<String, String>>",
                     o.published AS "published: Json<Published>", o.rotation AS "rotation: Json<Requests>",
                     o.job_id AS "job_id!", o.created_at, o.updated_at, o.deleted_at, o.expires_at,
                     o.expiry_stage AS "expiry_stage: ExpiryStage", o.expiry_stage_since"#
                $(+ $after)+
            $(, $argument)*
        )
    }};
}
pub(super) use query_objects;

macro_rules! object_from {
    ($row:ident) => {
        meshwright_core::object::Object {
            uid: $row.uid.into(),
            kind: $row.kind.0,
            name: $row.name,
            team: $row.team,
            labels: $row.labels.0,
            annotations: $row.annotations.0,
            spec: $row.spec,
            generation: $row.generation,
            observed_generation: $row.observed_generation,
            job_id: $row.job_id.into(),
            job_state: $row.job_state,
            job_changed_at: $row.job_changed_at,
            published: $row.published.0,
            rotation: $row.rotation.0,
            account_ids: $row.account_ids.0,
            created_at: $row.created_at,
            updated_at: $row.updated_at,
            deleted_at: $row.deleted_at,
            expires_at: $row.expires_at,
            expiry_stage: $row.expiry_stage,
            expiry_stage_since: $row.expiry_stage_since,
        }
    };
}
pub(super) use object_from;

/// A query for [`Object`]s, aliased `o`, that `$rest` completes.
macro_rules! select_objects {
    ($rest:literal $(, $argument:expr)*) => {
        $crate::objects::query_objects!(
            "SELECT " + COLUMNS + r#", j.state AS "job_state: meshwright_core::job::JobState",
                    coalesce(j.finished_at, j.created_at) AS "job_changed_at!"
             FROM objects o JOIN jobs j ON j.id = o.job_id "# + $rest
            $(, $argument)*
        )
        .map(|row| $crate::objects::object_from!(row))
    };
}
pub(super) use select_objects;

pub async fn find(db: impl PgExecutor<'_>, kind: Kind, name: &str) -> Result<Option<Object>> {
    let query = select_objects!("WHERE o.kind = $1 AND o.name = $2 AND o.removed_at IS NULL", kind.as_str(), name);
    Ok(query.fetch_optional(db).await?)
}

pub async fn find_by_uid(db: impl PgExecutor<'_>, uid: ObjectUid) -> Result<Option<Object>> {
    Ok(select_objects!("WHERE o.uid = $1 AND o.removed_at IS NULL", uid.0).fetch_optional(db).await?)
}

/// Finds tombstones too.
pub async fn get(db: impl PgExecutor<'_>, uid: ObjectUid) -> Result<Object> {
    Ok(select_objects!("WHERE o.uid = $1", uid.0).fetch_one(db).await?)
}

pub async fn lock(db: &mut PgConnection, uids: &[ObjectUid]) -> Result<()> {
    let query = sqlx::query!("SELECT FROM objects WHERE uid = ANY($1) ORDER BY uid FOR NO KEY UPDATE", &uuids(uids));
    query.execute(db).await?;
    Ok(())
}

/// Locks a mesh with its members, or a cluster with its mesh.
pub async fn lock_with_neighbours(db: &mut PgConnection, uid: ObjectUid) -> Result<()> {
    let query = sqlx::query!(
        "SELECT FROM objects WHERE uid = ANY(
             ARRAY(SELECT cluster_uid FROM members WHERE mesh_uid = $1
                   UNION ALL SELECT mesh_uid FROM members WHERE cluster_uid = $1) || $1)
         ORDER BY uid FOR NO KEY UPDATE",
        uid.0
    );
    query.execute(db).await?;
    Ok(())
}

/// `observed` is the generation that has now been brought about in full, if one has.
pub async fn publish(
    db: &mut PgConnection,
    uid: ObjectUid,
    published: &Published,
    observed: Option<i64>,
) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE objects SET published = $2, observed_generation = coalesce($3, observed_generation) WHERE uid = $1",
        uid.0,
        Json(published) as _,
        observed
    );
    query.execute(db).await?;
    Ok(())
}

/// The caller holds the object's lock.
pub async fn request_rotation(db: &mut PgConnection, uid: ObjectUid, requests: Requests) -> Result<()> {
    sqlx::query!("UPDATE objects SET rotation = $2 WHERE uid = $1", uid.0, Json(requests) as _).execute(db).await?;
    Ok(())
}

/// Frees the name and leaves a tombstone, to be swept once more if `sweep_after` says so.
pub async fn remove(db: &mut PgConnection, uid: ObjectUid, sweep_after: Option<Duration>) -> Result<()> {
    sqlx::query!("DELETE FROM members WHERE $1 IN (mesh_uid, cluster_uid)", uid.0).execute(&mut *db).await?;
    super::secret_copies::keep_only(db, uid, &[]).await?;
    let query = sqlx::query!(
        "UPDATE objects SET removed_at = now(), sweep_at = now() + make_interval(secs => $2) WHERE uid = $1",
        uid.0,
        sweep_after.map(|delay| delay.as_secs_f64())
    );
    query.execute(db).await?;
    Ok(())
}
