//! The versions that a cluster's mesh, or a mesh's clusters, have reached.

use meshwright_core::blueprint::{CLUSTER_KEY, Peers};
use meshwright_core::object::Object;
use meshwright_spec::Kind;
use meshwright_store::{Result, inventory, members};
use sqlx::PgConnection;

use crate::blueprint::upgrade;

pub async fn of(db: &mut PgConnection, object: &Object) -> Result<Peers> {
    let mut peers = Peers::default();
    if object.kind == Kind::Mesh {
        for cluster in members::of_mesh(&mut *db, object.uid).await? {
            let inventory = inventory::load_keys(&mut *db, cluster.uid, &[CLUSTER_KEY]).await?;
            peers.kubernetes.extend(upgrade::kubernetes_version(&inventory).map(|version| (cluster.name, version)));
        }
    } else if let Some(mesh) = members::mesh_uid_of(&mut *db, object.uid).await? {
        peers.istio = upgrade::istio_version(&inventory::load_member(db, mesh, &object.name).await?, &object.name);
    }
    Ok(peers)
}
