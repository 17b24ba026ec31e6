//! What a cluster's mesh needs from it.

use std::collections::BTreeSet;

use meshwright_core::blueprint::Need;
use meshwright_core::graph::ResourceKind;
use meshwright_core::inventory::EntryState;
use meshwright_core::object::{Object, Phase};
use meshwright_spec::Spec;
use meshwright_store::{Result, inventory, leftovers, members};
use serde::Deserialize;
use sqlx::PgConnection;

use crate::blueprint;
use crate::resources::membership::MemberNeed;

/// What its mesh needs from `cluster`: what the mesh's spec implies, and what it has recorded and not yet withdrawn.
pub async fn of(db: &mut PgConnection, cluster: &Object) -> Result<BTreeSet<Need>> {
    let mut orphaned = cluster.published.orphaned_needs.clone();
    orphaned.extend(needs_of_leftovers(db, cluster).await?);
    let Some(mesh) = members::mesh_of(&mut *db, cluster.uid).await? else { return Ok(orphaned) };
    let mut needs = match mesh.typed_spec()? {
        Spec::Mesh(spec) if mesh.deleted_at.is_none() => blueprint::needs(&spec, &cluster.name),
        _ => BTreeSet::new(),
    };
    let inventory = inventory::load_member(db, mesh.uid, &cluster.name).await?;
    // Meeting a need installs a controller. Only a cluster that is still being made is sure to hold nobody's Istio.
    let is_new = cluster.observed_generation.is_none()
        && matches!(cluster.typed_spec()?, Spec::Cluster(spec) if !spec.is_adopted());
    // An edit of the mesh that has stopped asks for no more than it had recorded by then.
    if !is_new && (mesh.phase() == Phase::Failed || !blueprint::has_entered(&inventory, &cluster.name)) {
        needs.retain(|need| cluster.published.met_needs.contains(need));
    }
    needs.extend(orphaned);
    for entry in inventory.all().filter(|entry| entry.is_wanted() && entry.kind == MemberNeed::TRAITS.kind) {
        let recorded = MemberNeed::deserialize(&entry.config)?;
        needs.extend(recorded.need.get().ok().filter(|_| recorded.cluster == cluster.name).cloned());
    }
    Ok(needs)
}

/// A gateway that a mesh has left behind needs the load balancer controller until it is removed.
async fn needs_of_leftovers(db: &mut PgConnection, cluster: &Object) -> Result<Vec<Need>> {
    let (met, mut needs) = (&cluster.published.met_needs, Vec::new());
    if met.is_empty() {
        return Ok(needs);
    }
    for entry in leftovers::in_cluster(db, cluster.uid).await? {
        if entry.kind == MemberNeed::TRAITS.kind && entry.state() == EntryState::Gone {
            let recorded = MemberNeed::deserialize(&entry.config)?;
            needs.extend(recorded.need.get().ok().filter(|need| met.contains(*need)).cloned());
        }
    }
    Ok(needs)
}
