//! Tags: those that mark a resource as ours, and keeping the others as the settings want them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, Health, Observed, Result, adoption};
use serde::Deserialize;

pub type Tags = BTreeMap<String, String>;

/// Holds the uid of the object that owns the resource.
pub const OWNER: &str = "meshwright.io/owner";
/// Holds the fingerprint of the inventory entry.
pub const RESOURCE: &str = "meshwright.io/resource";

pub fn ownership(cx: &Context) -> [(&'static str, String); 2] {
    [(OWNER, cx.owner().to_string()), (RESOURCE, cx.fingerprint())]
}

/// All the tags for a create call.
pub fn with_ownership<C: FromIterator<(String, String)>>(cx: &Context, tags: &Tags) -> C {
    tags.clone().into_iter().chain(ownership(cx).map(|(key, value)| (key.to_owned(), value))).collect()
}

pub fn are_ours(cx: &Context, actual: &Tags) -> bool {
    ownership(cx).iter().all(|(key, value)| actual.get(*key) == Some(value))
}

/// The keys of [`ownership`], for a call that removes tags.
pub fn ownership_keys() -> Vec<String> {
    vec![OWNER.to_owned(), RESOURCE.to_owned()]
}

/// For a resource without our tags: the tags to set if it is to be `adopted`, and otherwise that it is foreign.
/// `compare` gives its health, and how it differs apart from its tags.
pub fn not_yet_ours<O>(
    cx: &Context,
    adopted: bool,
    (arn, what): (String, String),
    (wanted, actual): (&Tags, &Tags),
    compare: impl FnOnce() -> Result<(Health<O>, Vec<Difference>)>,
) -> Result<Observed<O>> {
    if !adopted || !adoption::is_open(cx) || actual.contains_key(OWNER) {
        return Ok(Observed::Foreign(what));
    }
    let (health, others) = compare()?;
    adoption::take_over(cx, &what, &health, &others)?;
    let unset = differences(cx, &with_ownership::<Tags>(cx, wanted), actual);
    Ok(Observed::found(arn, health).with_differences(others).with_differences(unset))
}

pub fn from_map(map: Option<&HashMap<String, String>>) -> Tags {
    map.into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Compares the setting `tags`.
pub fn differences(cx: &Context, wanted: &Tags, actual: &Tags) -> Vec<Difference> {
    #[derive(Deserialize)]
    struct Tagged {
        tags: Tags,
    }
    map_differences("tags", wanted, cx.earlier::<Tagged>().iter().map(|earlier| &earlier.tags), actual)
}

/// Compares a map that others may add to: only keys that we want, or wanted earlier, count.
pub fn map_differences<'t>(
    field: &str,
    wanted: &'t Tags,
    earlier: impl Iterator<Item = &'t Tags>,
    actual: &Tags,
) -> Vec<Difference> {
    let keys: BTreeSet<_> = earlier.chain([wanted]).flat_map(Tags::keys).collect();
    let compare = |key: &String| Difference::between(format!("{field}.{key}"), wanted.get(key), actual.get(key));
    keys.into_iter().filter_map(compare).collect()
}

/// The entries to set and the keys to remove, from the result of [`map_differences`].
pub fn map_changes(field: &str, differences: &[Difference]) -> (HashMap<String, String>, Vec<String>) {
    let (mut set, mut remove) = (HashMap::new(), Vec::new());
    for difference in differences {
        let key = difference.field.strip_prefix(field).and_then(|rest| rest.strip_prefix('.'));
        match (key, difference.wanted.as_str()) {
            (Some(key), Some(value)) => set.extend([(key.to_owned(), value.to_owned())]),
            (Some(key), None) => remove.push(key.to_owned()),
            (None, _) => {}
        }
    }
    (set, remove)
}

/// The next call that brings tags closer to the wanted ones.
pub enum Retag {
    Set(HashMap<String, String>),
    Remove(Vec<String>),
}

impl Retag {
    /// Removes first, to stay under the limit on tags.
    pub fn next(differences: &[Difference]) -> Self {
        let (set, remove) = map_changes("tags", differences);
        if remove.is_empty() { Self::Set(set) } else { Self::Remove(remove) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tags(pairs: &[(&str, &str)]) -> Tags {
        pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    #[test]
    fn what_we_set_is_unset_again_and_what_others_added_stays() {
        let earlier = tags(&[("dropped", "1"), ("a.b/c", "old")]);
        let wanted = tags(&[("a.b/c", "new"), ("same", "1")]);
        let actual = tags(&[("dropped", "1"), ("a.b/c", "old"), ("same", "1"), ("theirs", "1")]);
        let (set, remove) = map_changes("tags", &map_differences("tags", &wanted, [&earlier].into_iter(), &actual));
        assert_eq!(from_map(Some(&set)), tags(&[("a.b/c", "new")]));
        assert_eq!(remove, ["dropped"]);
    }
}
