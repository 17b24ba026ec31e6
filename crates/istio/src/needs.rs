//! What a cluster's mesh needs from it.

use std::collections::BTreeSet;

use meshwright_core::blueprint::Need;
use meshwright_core::graph::ResourceKind;
use meshwright_core::inventory::{Entry, EntryState};
use meshwright_core::object::{Object, Phase, UnreadableSpec};
use meshwright_provider::MeshRecords;
use meshwright_spec::Spec;
use serde::Deserialize;

use crate::blueprint;
use crate::resources::membership::MemberNeed;

/// What its mesh needs from `cluster`: what the mesh's spec implies, and what it has recorded and not yet withdrawn.
pub fn of(cluster: &Object, records: &MeshRecords) -> Result<BTreeSet<Need>, UnreadableSpec> {
    let mut orphaned = cluster.published.orphaned_needs.clone();
    orphaned.extend(needs_of_leftovers(cluster, &records.leftovers)?);
    let Some((mesh, inventory)) = &records.mesh else { return Ok(orphaned) };
    let mut needs = match mesh.typed_spec()? {
        Spec::Mesh(spec) if mesh.deleted_at.is_none() => blueprint::needs(&spec, &cluster.name),
        _ => BTreeSet::new(),
    };
    // Meeting a need installs a controller. Only a cluster that is still being made is sure to hold nobody's Istio.
    let is_new = cluster.observed_generation.is_none()
        && matches!(cluster.typed_spec()?, Spec::Cluster(spec) if !spec.is_adopted());
    // An edit of the mesh that has stopped asks for no more than it had recorded by then.
    if !is_new && (mesh.phase() == Phase::Failed || !blueprint::has_entered(inventory, &cluster.name)) {
        needs.retain(|need| cluster.published.met_needs.contains(need));
    }
    needs.extend(orphaned);
    for entry in inventory.all().filter(|entry| entry.is_wanted() && entry.kind == MemberNeed::TRAITS.kind) {
        let recorded = MemberNeed::deserialize(&entry.config).map_err(UnreadableSpec)?;
        needs.extend(recorded.need.get().ok().filter(|_| recorded.cluster == cluster.name).cloned());
    }
    Ok(needs)
}

/// A gateway that a mesh has left behind needs the load balancer controller until it is removed.
fn needs_of_leftovers(cluster: &Object, leftovers: &[Entry]) -> Result<Vec<Need>, UnreadableSpec> {
    let (met, mut needs) = (&cluster.published.met_needs, Vec::new());
    for entry in leftovers {
        if entry.kind == MemberNeed::TRAITS.kind && entry.state() == EntryState::Gone {
            let recorded = MemberNeed::deserialize(&entry.config).map_err(UnreadableSpec)?;
            needs.extend(recorded.need.get().ok().filter(|need| met.contains(*need)).cloned());
        }
    }
    Ok(needs)
}
