//! Which cluster is in which mesh.

use std::collections::BTreeMap;

use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::{Entry, Inventory};
use meshwright_core::object::Object;
use meshwright_spec::{ClusterSpec, Spec};
use sqlx::{PgConnection, PgExecutor};

use crate::objects::select_objects;
use crate::{Result, inventory, leftovers};

/// What meshes have stored about one cluster.
pub struct MeshRecords {
    /// The mesh that holds it, with its entries for this member.
    pub mesh: Option<(Object, Inventory)>,
    /// What meshes have left in it. Read only if it meets any need.
    pub leftovers: Vec<Entry>,
}

pub async fn mesh_records(db: &mut PgConnection, cluster: &Object) -> Result<MeshRecords> {
    let mut records = MeshRecords { mesh: None, leftovers: Vec::new() };
    if !cluster.published.met_needs.is_empty() {
        records.leftovers = leftovers::in_cluster(&mut *db, cluster.uid).await?;
    }
    if let Some(mesh) = mesh_of(&mut *db, cluster.uid).await? {
        let entries = inventory::load_member(db, mesh.uid, &cluster.name).await?;
        records.mesh = Some((mesh, entries));
    }
    Ok(records)
}

/// The mesh that holds `cluster`, which may be one that has not yet let go of it.
pub async fn mesh_of(db: impl PgExecutor<'_>, cluster: ObjectUid) -> Result<Option<Object>> {
    let query = select_objects!("JOIN members m ON m.mesh_uid = o.uid WHERE m.cluster_uid = $1", cluster.0);
    Ok(query.fetch_optional(db).await?)
}

/// Cheaper than [`mesh_of`].
pub async fn mesh_uid_of(db: impl PgExecutor<'_>, cluster: ObjectUid) -> Result<Option<ObjectUid>> {
    let query = sqlx::query_scalar!("SELECT mesh_uid FROM members WHERE cluster_uid = $1", cluster.0);
    Ok(query.fetch_optional(db).await?.map(ObjectUid))
}

/// The clusters that `mesh` holds, leavers included.
pub async fn of_mesh(db: impl PgExecutor<'_>, mesh: ObjectUid) -> Result<Vec<Object>> {
    let query =
        select_objects!("JOIN members m ON m.cluster_uid = o.uid WHERE m.mesh_uid = $1 ORDER BY o.name", mesh.0);
    Ok(query.fetch_all(db).await?)
}

/// The specs of the clusters that `mesh` holds, by name.
pub async fn specs(db: impl PgExecutor<'_>, mesh: ObjectUid) -> Result<BTreeMap<String, ClusterSpec>> {
    let mut specs = BTreeMap::new();
    for cluster in of_mesh(db, mesh).await? {
        if let Spec::Cluster(spec) = cluster.typed_spec()? {
            specs.insert(cluster.name, *spec);
        }
    }
    Ok(specs)
}

/// Does nothing for a cluster that is in a mesh already; check [`mesh_of`] under the cluster's lock.
pub async fn join(db: &mut PgConnection, mesh: ObjectUid, cluster: ObjectUid) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO members (mesh_uid, cluster_uid) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        mesh.0,
        cluster.0
    );
    query.execute(db).await?;
    Ok(())
}

pub async fn release(db: &mut PgConnection, cluster: ObjectUid) -> Result<()> {
    sqlx::query!("DELETE FROM members WHERE cluster_uid = $1", cluster.0).execute(db).await?;
    Ok(())
}
