//! What a job may destroy without a plan of its own having named it. All else is in [`meshwright_core::job::Job::consent`].

use std::collections::BTreeSet;

use meshwright_core::access::{ClusterAccess, Identity};
use meshwright_core::blueprint::{Inputs, Need};
use meshwright_core::graph::Key;
use meshwright_core::inventory::{Entry, Inventory};
use meshwright_core::object::Object;
use meshwright_core::settings::Settings;
use meshwright_istio::blueprint::rotation::Root;
use meshwright_spec::{Kind, Spec};
use serde::Deserialize;

use crate::{blueprint, reconcile};

pub fn implied(object: &Object, inputs: &Inputs, settings: &Settings) -> BTreeSet<Key> {
    match object.kind {
        // The plan of the mesh's edit or delete named these.
        Kind::Cluster => (Need::INSTALLING.iter().filter(|need| !inputs.needs.contains(need)))
            .flat_map(|need| only_for(need, object, inputs, settings))
            .collect(),
        Kind::Mesh => {
            // Confirming a rotation is the consent to drop the roots before the new one, whichever job comes to it.
            // The plan of a primary's leaving named those that it distrusts.
            let first_kept = inputs.rotation.confirmed_root.max(inputs.rotation.distrusted_root + 1);
            let dropped = (1..first_kept).map(|serial| Root { serial, secret_ref: None }.key());
            dropped.chain(lost_with_members(&inputs.inventory)).collect()
        }
    }
}

/// What a cluster has only for as long as its mesh has `need`.
pub fn only_for(need: &Need, cluster: &Object, inputs: &Inputs, settings: &Settings) -> BTreeSet<Key> {
    let keys = |is_needed: bool| {
        // By the spec that was last reached, so that what an unfinished edit drops is not taken for the mesh's.
        let spec = Spec::from_stored(cluster.kind, cluster.published.spec.as_ref().unwrap_or(&cluster.spec)).ok()?;
        let mut inputs = inputs.clone();
        inputs.needs.remove(need);
        inputs.needs.extend(is_needed.then(|| need.clone()));
        let last = blueprint::draw(&spec, &inputs, settings).ok()?.stages.pop()?;
        Some(last.graph.iter().map(|(key, _)| key.clone()).collect::<BTreeSet<_>>())
    };
    keys(true).zip(keys(false)).map(|(with, without)| &with - &without).unwrap_or_default()
}

/// What a mesh had in a member that has since been made again. Replacing that destroys nothing.
fn lost_with_members(inventory: &Inventory) -> BTreeSet<Key> {
    let members: Vec<ClusterAccess> = (inventory.all().filter(|entry| reconcile::is_member(entry)))
        .filter_map(|entry| inventory.incarnations(&entry.id.key).rev().find_map(Entry::outputs))
        .filter_map(|outputs| ClusterAccess::deserialize(&outputs["access"]).ok())
        .collect();
    let is_lost = |entry: &&Entry| {
        ClusterAccess::deserialize(&entry.config["cluster"])
            .is_ok_and(|home| !members.iter().any(|member| is_same_cluster(member, &home)))
    };
    inventory.live().filter(is_lost).map(|entry| entry.id.key.clone()).collect()
}

/// Tells clusters apart as the providers do when they ask whether one still exists.
fn is_same_cluster(one: &ClusterAccess, other: &ClusterAccess) -> bool {
    match (&one.identity, &other.identity) {
        (Identity::Gke { id, .. }, Identity::Gke { id: other, .. }) => id == other,
        (Identity::External { cluster }, Identity::External { cluster: other }) => cluster == other,
        _ => one.endpoint == other.endpoint,
    }
}

#[cfg(test)]
mod tests {
    use meshwright_core::id::ObjectUid;
    use meshwright_core::inventory::EntryId;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_what_lived_in_a_former_cluster_counts_as_lost() {
        let [old, new] = [(); 2].map(|()| Identity::External { cluster: ObjectUid::generate() });
        let access =
            |endpoint, identity| json!({"endpoint": endpoint, "certificateAuthority": "", "identity": identity});
        let entry = |key: &str, kind, config, outputs: Value| {
            let mut entry = Entry::new(EntryId { key: key.into(), incarnation: 1 }, kind, config, false);
            entry.mark_ready(outputs);
            entry
        };
        let release = |key, cluster| entry(key, "kube/helm-release", json!({"cluster": cluster}), Value::Null);
        let inventory = Inventory::from_iter([
            entry("a/member", "mesh/member", json!({"cluster": "a"}), json!({"access": access("https://a", &new)})),
            release("a/former", access("https://a", &old)),
            release("a/same", access("https://a", &new)),
            release("a/moved", access("https://b", &new)),
        ]);
        assert_eq!(lost_with_members(&inventory), BTreeSet::from([Key::from("a/former")]));
    }
}
