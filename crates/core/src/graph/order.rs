//! Walks over "depends on" edges.

use std::collections::{BTreeMap, BTreeSet};

/// For each item, the items that it depends on. Edges to unknown items are ignored.
#[derive(Clone, Debug)]
pub struct Edges<T>(BTreeMap<T, BTreeSet<T>>);

impl<T: Ord> FromIterator<(T, BTreeSet<T>)> for Edges<T> {
    fn from_iter<I: IntoIterator<Item = (T, BTreeSet<T>)>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

impl<T: Ord + Clone> Edges<T> {
    fn of<'a>(&'a self, item: &T) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.0.get(item).into_iter().flatten().filter(|other| self.0.contains_key(other))
    }

    /// Every item, each after those it depends on. A cycle is cut where it is met.
    pub fn sorted(&self) -> Vec<&T> {
        let (mut seen, mut sorted) = (BTreeSet::new(), Vec::new());
        for item in self.0.keys() {
            self.visit(item, &mut seen, &mut sorted);
        }
        sorted
    }

    fn visit<'a>(&'a self, item: &'a T, seen: &mut BTreeSet<&'a T>, sorted: &mut Vec<&'a T>) {
        if seen.insert(item) {
            for dependency in self.of(item) {
                self.visit(dependency, seen, sorted);
            }
            sorted.push(item);
        }
    }

    /// The same edges without those that close a cycle. Stored edges can form one, as they
    /// come from different specs.
    pub fn acyclic(&self) -> Self {
        let rank: BTreeMap<&T, usize> = self.sorted().into_iter().zip(0..).collect();
        let earlier = |item| self.of(item).filter(|other| rank[other] < rank[item]).cloned().collect();
        self.0.keys().map(|item| (item.clone(), earlier(item))).collect()
    }

    pub fn reversed(&self) -> Self {
        let mut reversed: BTreeMap<_, _> = self.0.keys().map(|item| (item.clone(), BTreeSet::new())).collect();
        for item in self.0.keys() {
            for dependency in self.of(item) {
                reversed.entry(dependency.clone()).or_default().insert(item.clone());
            }
        }
        Self(reversed)
    }

    /// All that `item` depends on, directly or not.
    pub fn reachable(&self, item: &T) -> BTreeSet<&T> {
        self.reachable_from([item])
    }

    /// All that any of `items` depends on, directly or not.
    pub fn reachable_from<'i>(&self, items: impl IntoIterator<Item = &'i T>) -> BTreeSet<&T>
    where
        T: 'i,
    {
        self.walk(items.into_iter().flat_map(|item| self.of(item)).collect(), |_| true)
    }

    /// For each `wanted` item, the first wanted one on each path from it.
    pub fn nearest(&self, wanted: impl Fn(&T) -> bool) -> BTreeMap<&T, BTreeSet<&T>> {
        // Many items share a dependency, so the walk from each is made once.
        let mut walked: BTreeMap<&T, Vec<&T>> = BTreeMap::new();
        let mut nearest = BTreeMap::new();
        for item in self.0.keys().filter(|item| wanted(item)) {
            let mut found = BTreeSet::new();
            for dependency in self.of(item) {
                let beyond = walked.entry(dependency).or_insert_with(|| {
                    self.walk(vec![dependency], |other| !wanted(other)).into_iter().filter(|it| wanted(it)).collect()
                });
                found.extend(beyond.iter().copied());
            }
            nearest.insert(item, found);
        }
        nearest
    }

    fn walk<'a>(&'a self, mut queue: Vec<&'a T>, pass_through: impl Fn(&T) -> bool) -> BTreeSet<&'a T> {
        let mut met = BTreeSet::new();
        while let Some(item) = queue.pop() {
            if met.insert(item) && pass_through(item) {
                queue.extend(self.of(item));
            }
        }
        met
    }
}
