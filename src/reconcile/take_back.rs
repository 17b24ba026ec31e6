//! What becomes of the entries that a delete had reached when it was taken back.
//!
//! The first job after that decides, once the delete's last call has been recorded.

use meshwright_core::blueprint::CLUSTER_KEY;
use meshwright_core::graph::{ResourceKind, Role};
use meshwright_core::inventory::{Entry, EntryId, EntryState, Event, Inventory, Operation};
use meshwright_core::object::Object;
use meshwright_kube::Exposure;
use serde_json::Value;

use super::kinds;

/// The fields of a spec that have no part in any resource's identity, and that are often edited to keep an object.
const POLICIES: [&str; 3] = ["ttl", "deletionProtection", "driftPolicy"];

pub fn revive(object: &Object, inventory: &mut Inventory) {
    if object.deleted_at.is_none() && !object.published.taken_back.is_empty() {
        let is_same = object.published.spec.as_ref().is_some_and(|reached| shape(reached) == shape(&object.spec));
        revive_entries(inventory, &object.published.taken_back, is_same);
    }
}

fn shape(spec: &Value) -> Option<serde_json::Map<String, Value>> {
    let mut fields = spec.as_object()?.clone();
    fields.retain(|name, _| !POLICIES.contains(&name.as_str()));
    Some(fields)
}

fn revive_entries<'a>(inventory: &mut Inventory, ids: impl IntoIterator<Item = &'a EntryId>, is_same_spec: bool) {
    let is_lost = |entry: &Entry| {
        entry.state() == EntryState::Gone || (!entry.is_wanted() && entry.last_call_was(Operation::Delete))
    };
    let cluster_is_lost = inventory.incarnations(&CLUSTER_KEY.into()).next_back().is_some_and(is_lost);
    for id in ids {
        let Some(entry) = inventory.get(id).filter(|entry| !entry.is_wanted()) else { continue };
        let mut revived = Entry { left_in: None, ..entry.after(Event::Wanted) };
        let is_exposure = entry.kind == Exposure::TRAITS.kind;
        match (entry.state(), entry.last_call_was(Operation::Delete)) {
            // As in a repair, it gets the names and tags that it had, by which an earlier backup knows it too.
            (EntryState::Gone, true) if is_same_spec && can_return(entry, inventory) => revived.record(Event::Vanished),
            (EntryState::Gone, _) if cluster_is_lost => continue,
            // Removing it from a cluster that stays lifts its ban on load balancers.
            _ if is_exposure && Exposure::has_banned(entry) => revived.record(Event::Unwanted),
            _ if is_exposure => revived.memo = Value::Null,
            (EntryState::Gone, true) => continue,
            // The cloud is deleting it. It is made again once it has gone, and kept should the call have had no effect.
            (_, true) if is_same_spec && entry.was_ready() => revived.record(Event::Vanished),
            // Other settings may not fit what is left of it, so its removal is seen through.
            (_, true) => continue,
            // No call has touched it, even if it is gone: that is also said of what was to go with its cluster.
            (_, false) => {}
        }
        inventory.put(revived);
    }
}

/// Whether it is a cloud's resource that has run, and that no other incarnation has taken the place of.
fn can_return(entry: &Entry, inventory: &Inventory) -> bool {
    let is_in_a_cloud = entry.config["scope"].is_object() && kinds(&entry.kind).role == Role::Owned;
    let is_last = inventory.incarnations(&entry.id.key).next_back().is_some_and(|last| last.id == entry.id);
    is_in_a_cloud && is_last && entry.was_ready() && inventory.current(&entry.id.key).is_none()
}

#[cfg(test)]
mod tests {
    use meshwright_core::inventory::Intent;

    use super::*;

    /// The states after the take-back, of entries that had recorded an event, with or without a call to delete them.
    fn states(entries: &[(&str, Event, bool)], is_same_spec: bool) -> Vec<EntryState> {
        let ids = Vec::from_iter(entries.iter().map(|(key, ..)| EntryId { key: (*key).into(), incarnation: 1 }));
        let mut inventory = Inventory::default();
        for (id, (_, event, was_sent)) in ids.iter().zip(entries) {
            let mut entry = Entry::new(id.clone(), "thing", Value::Null, false);
            entry.mark_ready(Value::Null);
            let at = chrono::Utc::now();
            let call = Intent { operation: Operation::Delete, at, subject: String::new(), answered: true };
            entry.intent = was_sent.then_some(call);
            inventory.put(entry.after(event.clone()));
        }
        revive_entries(&mut inventory, &ids, is_same_spec);
        ids.iter().map(|id| inventory.get(id).unwrap().state()).collect()
    }

    #[test]
    fn what_no_call_has_touched_is_kept_and_the_rest_is_made_again() {
        use EntryState::{Deleting, Gone, Missing, Pending};
        let mut entries = [
            ("cluster", Event::Unwanted, false),
            ("goes-with-cluster", Event::Deleted, false),
            ("going", Event::Unwanted, true),
            ("gone", Event::Deleted, true),
        ];
        assert_eq!(states(&entries, true), [Pending, Pending, Missing, Gone]);
        assert_eq!(states(&entries, false), [Pending, Pending, Deleting, Gone]);
        entries[0].2 = true;
        assert_eq!(states(&entries, true), [Missing, Gone, Missing, Gone]);
    }
}
