//! The tags and labels by which a resource is known as ours, and what becomes of them when we let go of it.

use std::collections::BTreeMap;

use meshwright_core::inventory::{Entry, EntryState, Inventory};

use crate::{Catalog, Context};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marks {
    None,
    /// [`super::Resource::unmark`] removes them.
    Removable,
    /// They stay, for the reason given. They keep nothing from being adopted.
    Permanent(&'static str),
    /// Some of each.
    Mixed(&'static str),
}

impl Marks {
    /// Those that the resource of `entry` may carry.
    pub fn of(entry: &Entry, catalog: &Catalog) -> Self {
        let is_as_found = entry.config["adopted"] == true && entry.id.incarnation == 1;
        match catalog.driver(&entry.kind).map_or(Self::None, |driver| driver.marks()) {
            _ if entry.state() == EntryState::Gone => Self::None,
            Self::Permanent(_) if is_as_found || (entry.cloud_id.is_none() && !entry.may_be_in_use()) => Self::None,
            marks => marks,
        }
    }

    pub fn are_removable(self) -> bool {
        matches!(self, Self::Removable | Self::Mixed(_))
    }
}

/// One sentence for each reason that marks stay. `resources` has the reason and the name of each.
pub fn staying<'a>(resources: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for (reason, name) in resources {
        by_reason.entry(reason).or_default().push(name);
    }
    let sentence = |(reason, names): (&str, Vec<&str>)| {
        format!("Meshwright's ownership tags stay on {}: {reason}", names.join(", "))
    };
    by_reason.into_iter().map(sentence).collect()
}

/// Says which marks cannot be removed.
pub fn permanent(inventory: &Inventory, catalog: &Catalog) -> Vec<String> {
    staying(inventory.all().filter_map(|entry| match Marks::of(entry, catalog) {
        Marks::Permanent(reason) | Marks::Mixed(reason) => Some((reason, name(entry))),
        Marks::None | Marks::Removable => None,
    }))
}

/// How a user finds the resource once the object is gone.
pub fn name(entry: &Entry) -> &str {
    entry.cloud_id.as_deref().unwrap_or(entry.id.key.as_str())
}

/// Notes what an adoption is about to overwrite, unless an earlier try has. `None` stands for a key that is new.
pub fn note_former(cx: &Context, values: impl IntoIterator<Item = (String, Option<String>)>) {
    let mut entry = cx.entry();
    for (key, value) in values {
        entry.former_tags.entry(key).or_insert(value);
    }
}

/// The tags or labels to put back along with removing our marks. A cluster that is orphaned keeps its spec's.
pub fn to_restore(cx: &Context) -> BTreeMap<String, Option<String>> {
    let entry = cx.entry();
    if entry.outputs().is_none() || cx.options().hand_back { entry.former_tags.clone() } else { BTreeMap::new() }
}

/// What the plan of a delete says that lets go of `inventory`.
pub fn foresee_orphaning(inventory: &Inventory, catalog: &Catalog) -> Vec<String> {
    let mut warnings = vec!["the resources that stay in the cloud are no longer managed".to_owned()];
    let marked = inventory.all().filter(|entry| Marks::of(entry, catalog).are_removable());
    let marked: Vec<_> = marked.map(|entry| entry.id.key.as_str()).collect();
    if !marked.is_empty() {
        warnings.push(format!(
            "Meshwright's tags, labels and hooks are removed from {}; any that are out of reach stay, and the job names them",
            marked.join(", ")
        ));
    }
    warnings.extend(permanent(inventory, catalog));
    warnings
}
