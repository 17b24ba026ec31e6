//! A mesh removes nothing from a member that is being deleted. If that delete is taken back, the mesh's sweep does.

use std::collections::BTreeSet;

use meshwright_core::graph::Role;
use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::{Entry, Event, Inventory};
use meshwright_core::plan::Plan;
use meshwright_store::{Result, inventory, objects};
use sqlx::PgConnection;

use super::kinds;

/// The plan that removes what `mesh` has left in clusters that stay after all.
pub async fn plan(db: &mut PgConnection, mesh: ObjectUid, entries: &Inventory) -> Result<Plan> {
    let mut staying = BTreeSet::new();
    for uid in BTreeSet::from_iter(entries.all().filter_map(|entry| entry.left_in)) {
        let cluster = objects::find_by_uid(&mut *db, uid).await?;
        staying.extend(cluster.filter(|cluster| cluster.deleted_at.is_none()).map(|cluster| cluster.uid));
    }
    let is_left = |entry: &&Entry| !entry.is_wanted() && entry.left_in.is_some_and(|uid| staying.contains(&uid));
    // A patch has no marks, so it cannot be told from that of a later incarnation.
    let is_wanted_again =
        |entry: &&Entry| kinds(&entry.kind).role == Role::Patch && entries.current(&entry.id.key).is_some();
    let (settled, left): (Vec<_>, Vec<_>) = entries.all().filter(is_left).partition(is_wanted_again);
    let settled = Vec::from_iter(settled.into_iter().map(|entry| Entry { left_in: None, ..entry.clone() }));
    inventory::overwrite(db, mesh, &settled).await?;

    // Lookups and checks get no step, but order those that do.
    let links = entries.all().filter(|entry| !kinds(&entry.kind).role.mutates());
    let doomed = left.into_iter().chain(links).map(|entry| entry.after(Event::Wanted));
    Ok(Plan::removing(&Inventory::from_iter(doomed), &kinds))
}
