//! What a cluster's mesh needs from it, by the database.

use std::collections::BTreeSet;

use meshwright_core::blueprint::Need;
use meshwright_core::object::Object;
use meshwright_store::{Result, members};
use sqlx::PgConnection;

pub async fn of(db: &mut PgConnection, cluster: &Object) -> Result<BTreeSet<Need>> {
    Ok(meshwright_istio::needs::of(cluster, &members::mesh_records(db, cluster).await?)?)
}
