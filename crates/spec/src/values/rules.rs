//! States rules for a chart's values, and holds them in every spelling that the chart takes.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::check::Check;
use crate::{Values, secret_name};

/// A rule's `path` has spaces between its keys, which may themselves hold dots and slashes.
pub(super) struct Rules<'a> {
    check: Check<'a>,
    values: &'a Values,
    /// A key whose contents the chart copies to the top of its values.
    pub alias: Option<&'static str>,
    /// One null can break many rules, and is reported once.
    reported: BTreeSet<String>,
}

impl<'a> Rules<'a> {
    pub fn new(check: Check<'a>, values: &'a Values) -> Self {
        Self { check, values, alias: None, reported: BTreeSet::new() }
    }

    pub fn has(&self, path: &str) -> bool {
        let mut keys = path.split(' ');
        let top = keys.next().and_then(|key| self.values.get(key));
        keys.fold(top, |value, key| value?.get(key)).is_some()
    }

    pub fn never(&mut self, path: &str, why: &str) {
        self.require(path, |_| false, &format!("must not be set: {why}"));
    }

    pub fn only(&mut self, path: &str, allowed: impl Into<Value>, why: &str) {
        let allowed: Value = allowed.into();
        self.require(path, |value| *value == allowed, &format!("must be {allowed} or left out: {why}"));
    }

    /// For an environment variable, a label or an annotation, which the chart puts in quotes.
    pub fn only_quoted(&mut self, path: &str, allowed: bool, why: &str) {
        let holds = |value: &Value| *value == allowed || value.as_str() == Some(if allowed { "true" } else { "false" });
        self.require(path, holds, &format!("must be {allowed} or left out: {why}"));
    }

    /// For a map to which the user may add.
    pub fn keeps(&mut self, path: &str, why: &str) {
        self.require(path, is_map, &format!("must be a map: {why}"));
    }

    /// For a text that is the user's to choose, and that the service reads too.
    pub fn readable(&mut self, path: &str) {
        self.check_at(None, path, &Value::is_string, "must be plain text, as the service reads it too");
        if let Some(alias) = self.alias {
            let message = format!("must be written without `{alias}.`, as the service reads it too");
            self.check_at(Some(alias), path, &|_| false, &message);
        }
    }

    /// For a value that the chart copies to where a secret could be read. An empty `path` means all values.
    pub fn no_secret(&mut self, path: &str, why: &str) {
        let (under, message) = (Vec::from_iter(path.split_whitespace()), format!("must not name a secret: {why}"));
        for keys in secret_paths(self.values) {
            let bare = keys.strip_prefix(self.alias.as_slice()).unwrap_or(&keys);
            if bare.starts_with(&under) {
                self.report(&keys, &message);
            }
        }
    }

    /// `holds` is asked about the value at `path`, if there is one.
    pub fn require(&mut self, path: &str, holds: impl Fn(&Value) -> bool, message: &str) {
        self.check_at(None, path, &holds, message);
        if self.alias.is_some() {
            self.check_at(self.alias, path, &holds, message);
        }
    }

    fn check_at(&mut self, alias: Option<&str>, path: &str, holds: &dyn Fn(&Value) -> bool, message: &str) {
        let keys: Vec<&str> = alias.into_iter().chain(path.split(' ')).collect();
        let mut map = self.values;
        for (depth, key) in keys.iter().enumerate() {
            let Some(value) = map.get(*key) else { return };
            if depth + 1 == keys.len() {
                if !holds(value) {
                    self.report(&keys, message);
                }
            } else if let Some(inner) = value.as_object().filter(|_| is_map(value)) {
                map = inner;
            } else {
                // The service sets nothing under an alias, so nothing is lost with it.
                if depth > 0 || alias.is_none() {
                    let lost = keys[depth..].join(".");
                    self.report(&keys[..=depth], &format!("must be a map, or it removes {lost}, which {message}"));
                }
                return;
            }
        }
    }

    fn report(&mut self, keys: &[&str], message: &str) {
        if self.reported.insert(keys.join(" ")) {
            keys.iter().fold(self.check.clone(), |check, key| check.at(key)).fault(message);
        }
    }
}

fn is_map(value: &Value) -> bool {
    value.is_object() && secret_name(value).is_none()
}

/// The keys down to each secret, or to the list that holds it.
fn secret_paths(values: &Values) -> Vec<Vec<&str>> {
    let mut paths = Vec::new();
    for (key, value) in values.iter().filter(|(_, value)| holds_secret(value)) {
        let below = value.as_object().filter(|_| is_map(value)).map_or_else(|| vec![Vec::new()], secret_paths);
        paths.extend(below.into_iter().map(|keys| [vec![key.as_str()], keys].concat()));
    }
    paths
}

fn holds_secret(value: &Value) -> bool {
    match value {
        Value::Object(fields) => secret_name(value).is_some() || fields.values().any(holds_secret),
        Value::Array(items) => items.iter().any(holds_secret),
        _ => false,
    }
}
