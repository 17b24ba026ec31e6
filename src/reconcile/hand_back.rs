//! The delete of an object whose adoption never finished: what its spec added goes, and the cluster is handed back.

use std::collections::BTreeSet;

use meshwright_aws::eks::Addon;
use meshwright_core::graph::{Key, ResourceKind};
use meshwright_core::inventory::{Entry, Inventory, Lifecycle, is_adopted};
use meshwright_core::plan::Plan;
use meshwright_provider::marks;
use meshwright_provider::marks::Marks;
use serde_json::Value;

use super::kinds;
use crate::platform::CATALOG;

/// The settings of a node group or pool that decide which pods it has room for.
const CAPACITY: [&str; 4] = ["size", "sizePerZone", "labels", "taints"];

/// The plan that removes the additions.
pub fn plan(inventory: &Inventory) -> Plan {
    Plan::removing(&split(inventory).0, &kinds)
}

/// The entries that are left after that plan.
pub fn staying(inventory: &Inventory) -> Inventory {
    split(inventory).1
}

/// What the plan and the job say. `staying` is all that is not deleted.
pub fn notes(staying: &Inventory) -> Vec<String> {
    let is_addition =
        |entry: &&Entry| entry.cloud_id.is_some() && Marks::of(entry, &CATALOG) != Marks::None && !is_original(entry);
    let additions = Vec::from_iter(staying.live().filter(is_addition).map(marks::name)).join(", ");
    let mut notes = vec!["its adoption never finished, so the cluster is handed back and not deleted".to_owned()];
    if !additions.is_empty() {
        notes.push(format!("the cluster keeps these, which its spec added, and they are now yours: {additions}"));
    }
    notes
}

/// Whether the cluster came with it. What replaces an adopted part has the same settings.
fn is_original(entry: &Entry) -> bool {
    entry.id.incarnation == 1 && entry.possible_configs().any(is_adopted)
}

/// An add-on takes over any copy of its software that the cluster has, and its delete would take that along.
fn is_installed_addon(entry: &Entry) -> bool {
    entry.kind == Addon::TRAITS.kind && !matches!(entry.lifecycle, Lifecycle::Planned { .. })
}

/// Whether the additions may have taken over the work of this adopted part. An edit removes parts last.
fn has_given_way(entry: &Entry) -> bool {
    let differs = |first: &Value| CAPACITY.iter().any(|setting| first[setting] != entry.config[setting]);
    !entry.is_wanted() || entry.adopted_config.as_ref().is_some_and(differs)
}

/// The entries that go, and those that stay.
fn split(inventory: &Inventory) -> (Inventory, Inventory) {
    let has_lost_a_part = inventory.all().any(|entry| is_original(entry) && has_given_way(entry));
    let needed = needed_by_originals(inventory);
    let goes = |entry: &Entry| {
        let key = entry.id.key.as_str();
        // Removing a cleanup entry deletes what the cluster's own controllers made.
        let stays = is_original(entry) || key.starts_with("cleanup/") || is_installed_addon(entry);
        !has_lost_a_part && !stays && !needed.contains(&entry.id.key)
    };
    let (going, staying): (Vec<_>, Vec<_>) = inventory.all().cloned().partition(goes);
    (Inventory::from_iter(going), Inventory::from_iter(staying))
}

/// What the settings of an adopted part or an add-on name, such as a key that now encrypts the cluster, and all that this stands
/// on. The part's own edges would say too much, as most of them only order its creation.
fn needed_by_originals(inventory: &Inventory) -> BTreeSet<Key> {
    let staying = inventory.live().filter(|it| is_original(it) || is_installed_addon(it));
    let settings = Vec::from_iter(staying.flat_map(Entry::possible_configs));
    let is_named = |entry: &&Entry| {
        let mut ids = ["arn", "id"].into_iter().filter_map(|name| entry.outputs()?.get(name));
        !is_original(entry) && ids.any(|id| settings.iter().any(|settings| holds(settings, id)))
    };
    let additions = inventory.edges(|entry| !is_original(entry));
    let mut needed = BTreeSet::new();
    for entry in inventory.live().filter(|entry| kinds(&entry.kind).role.mutates()).filter(is_named) {
        needed.extend(additions.reachable(&entry.id).into_iter().chain([&entry.id]).map(|id| id.key.clone()));
    }
    needed
}

fn holds(value: &Value, part: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| holds(item, part)),
        Value::Object(fields) => fields.values().any(|field| holds(field, part)),
        scalar => scalar == part,
    }
}
