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
    fn of(&self, item: &T) -> impl Iterator<Item = &T> {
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
        self.walk(item, |_| true)
    }

    /// The first `wanted` item on each path from `item`.
    pub fn nearest(&self, item: &T, wanted: impl Fn(&T) -> bool) -> BTreeSet<&T> {
        let mut met = self.walk(item, |other| !wanted(other));
        met.retain(|other| wanted(other));
        met
    }

    fn walk(&self, from: &T, pass_through: impl Fn(&T) -> bool) -> BTreeSet<&T> {
        let mut met = BTreeSet::new();
        let mut queue: Vec<&T> = self.of(from).collect();
        while let Some(item) = queue.pop() {
            if met.insert(item) && pass_through(item) {
                queue.extend(self.of(item));
            }
        }
        met
    }
}
