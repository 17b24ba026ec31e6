//! The tool with which each type's `check` method states the rules that its schema cannot.

use std::collections::{BTreeMap, BTreeSet};

use crate::findings::{Findings, Path};
use crate::syntax::Syntax;
use crate::{PatternBudget, Volume, limits};

/// A place in a document at which faults can be reported.
#[derive(Clone)]
pub struct Check<'a> {
    findings: &'a Findings,
    path: Path,
}

impl<'a> Check<'a> {
    pub fn document(findings: &'a Findings) -> Self {
        Self { findings, path: Path::default() }
    }

    pub fn at(&self, key: &str) -> Self {
        Self { findings: self.findings, path: self.path.key(key) }
    }

    pub fn item(&self, index: usize) -> Self {
        Self { findings: self.findings, path: self.path.item(index) }
    }

    /// Says nothing about a value that could not be read, which has its fault already.
    pub fn fault(&self, message: impl Into<String>) {
        if !self.findings.is_unread(&self.path) {
            self.findings.report(&self.path, None, message);
        }
    }

    pub fn require(&self, holds: bool, message: impl Into<String>) {
        if !holds {
            self.fault(message);
        }
    }

    pub fn pattern_budget(&self) -> &'a PatternBudget {
        &self.findings.tally.pattern_budget
    }

    /// Counts what a template comes to, and says whether all those of the input are still within the limits.
    pub fn expands_to(&self, volume: Volume) -> bool {
        let expanded = &self.findings.tally.expanded;
        expanded.set(expanded.get() + volume);
        let excess = expanded.get().excess(limits::SPECS);
        excess.iter().for_each(|fault| self.fault(&fault.message));
        excess.is_empty()
    }

    /// Whether this value is as the user wrote it.
    pub fn is_intact(&self) -> bool {
        self.findings.is_intact(&self.path)
    }

    /// Whether these fields are as the user wrote them. A rule that looks beyond the field that it blames asks this
    /// first, or one mistake would be reported twice.
    pub fn has_intact(&self, fields: &[&str]) -> bool {
        fields.iter().all(|field| self.at(field).is_intact())
    }

    /// Checks a text, if there is one, and says whether it is usable.
    pub fn text<'t>(&self, text: impl Into<Option<&'t str>>, syntax: &Syntax) -> bool {
        let matches = text.into().is_none_or(|text| syntax.matches(text));
        self.require(matches, format!("must be {}", syntax.description));
        matches && self.is_intact()
    }

    /// Checks the size and keys of a map, and gives each entry with its place.
    pub fn entries<'m, T>(
        &self,
        map: &'m BTreeMap<String, T>,
        most: usize,
        keys: &Syntax,
    ) -> Vec<(Self, &'m str, &'m T)> {
        self.require(map.len() <= most, format!("has {} entries; at most {most} are allowed", map.len()));
        let entries = map.iter().map(|(key, value)| (self.at(key), key.as_str(), value));
        let check_key = |(entry, key, _): &(Self, &str, &T)| {
            // The key was read even if its value was not.
            if !keys.matches(key) {
                self.findings.report(&entry.path, None, format!("the key must be {}", keys.description));
            }
        };
        entries.inspect(check_key).collect()
    }

    /// Gives each item of a list with its place.
    pub fn items<'l, T>(&self, list: &'l [T]) -> impl Iterator<Item = (Self, &'l T)> {
        list.iter().enumerate().map(|(index, item)| (self.item(index), item))
    }

    /// Refuses the items of a list that repeat an earlier one.
    pub fn distinct<T: Ord>(&self, items: impl IntoIterator<Item = T>) {
        let mut seen = BTreeSet::new();
        for (index, item) in items.into_iter().enumerate() {
            let place = self.item(index);
            place.require(!place.is_intact() || seen.insert(item), "is listed twice");
        }
    }
}
