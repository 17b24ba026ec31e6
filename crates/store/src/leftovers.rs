//! The parts that a mesh did not remove from a member, because that cluster was being deleted.

use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::Entry;
use meshwright_core::object::Object;
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::Result;
use crate::objects::select_objects;

/// Those of any mesh.
pub async fn in_cluster(db: impl PgExecutor<'_>, cluster: ObjectUid) -> Result<Vec<Entry>> {
    let query = sqlx::query_scalar!(
        r#"SELECT entry AS "entry: Json<Entry>" FROM inventory WHERE entry->>'leftIn' = $1"#,
        cluster.to_string()
    );
    Ok(query.fetch_all(db).await?.into_iter().map(Json::into_inner).collect())
}

/// The meshes that have left any in `cluster`, tombstones too.
pub async fn owners(db: impl PgExecutor<'_>, cluster: ObjectUid) -> Result<Vec<Object>> {
    let query = select_objects!(
        "WHERE o.uid = ANY(ARRAY(SELECT object_uid FROM inventory WHERE entry->>'leftIn' = $1)) ORDER BY o.uid",
        cluster.to_string()
    );
    Ok(query.fetch_all(db).await?)
}

/// The name of a member of `mesh` in which another mesh has left any.
pub async fn member_with_another_meshs(db: impl PgExecutor<'_>, mesh: ObjectUid) -> Result<Option<String>> {
    let query = sqlx::query_scalar!(
        "SELECT name FROM members JOIN objects ON uid = cluster_uid
         WHERE mesh_uid = $1 AND deleted_at IS NULL AND EXISTS (
             SELECT FROM inventory WHERE entry->>'leftIn' = cluster_uid::text AND object_uid <> $1 OFFSET 0)
         LIMIT 1",
        mesh.0
    );
    Ok(query.fetch_optional(db).await?)
}
