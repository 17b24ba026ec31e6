//! A member that is reached in another way, and is still the same cluster, keeps all that its mesh has in it.

use meshwright_core::access::{ClusterAccess, Exports};
use meshwright_core::inventory::{Entry, EntryId, Inventory};
use meshwright_core::object::Object;
use serde::Deserialize;
use serde_json::{Value, json};

/// Gives the entries that live in `cluster` its present address, and returns those that had another. Settings that
/// name it from elsewhere, as a peer's remote secret does, stay, so that the plan updates those resources.
pub fn follow(inventory: &mut Inventory, cluster: &Object) -> Vec<EntryId> {
    Exports::access_to(cluster).map(|access| readdress(inventory, &access)).unwrap_or_default()
}

fn readdress(inventory: &mut Inventory, access: &ClusterAccess) -> Vec<EntryId> {
    let is_outdated = |settings: &Value| {
        ClusterAccess::deserialize(&settings["cluster"]).is_ok_and(|old| old.is_same_cluster(access) && old != *access)
    };
    let moved: Vec<Entry> = inventory.all().filter(|entry| is_outdated(&entry.config)).cloned().collect();
    let ids = moved.iter().map(|entry| entry.id.clone()).collect();
    for mut entry in moved {
        for settings in entry.earlier.iter_mut().chain([&mut entry.config]) {
            if is_outdated(settings) {
                settings["cluster"] = json!(access);
            }
        }
        inventory.put(entry);
    }
    ids
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_cluster_is_followed() {
        let access = |url: &str, id: &Value| json!({ "endpoint": url, "certificateAuthority": "", "identity": id });
        let external = || json!({ "external": { "cluster": meshwright_core::id::ObjectUid::generate() } });
        let eks = json!({ "eks": { "scope": { "account": "default", "region": "us-east-1" }, "name": "a" } });
        let same = external();
        for (old, new, is_followed) in [(&same, &same, true), (&same, &external(), false), (&eks, &eks, false)] {
            let (old, new) = (access("https://old", old), access("https://new", new));
            let id = EntryId { key: "a/istiod".into(), incarnation: 1 };
            let entry = Entry::new(id.clone(), "kube/helm-release", json!({ "cluster": old, "source": old }), false);
            let mut inventory = Inventory::from_iter([entry]);
            let moved = readdress(&mut inventory, &ClusterAccess::deserialize(&new).unwrap());
            assert_eq!(moved.len(), usize::from(is_followed));
            let home = if is_followed { &new } else { &old };
            assert_eq!(inventory.get(&id).unwrap().config, json!({ "cluster": home, "source": old }));
        }
    }
}
