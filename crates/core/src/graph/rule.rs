//! What an edit of one setting does to workloads, where that depends on the values. docs/changes.md has the table.

use std::collections::HashSet;

use serde_json::Value;

use super::Impact;

/// One setting before and after. An absent one is null, and `after` may hold references.
pub struct Edit<'a> {
    pub before: &'a Value,
    pub after: &'a Value,
    /// All of the resource's new settings.
    pub settings: &'a Value,
}

type Condition = fn(&Edit) -> bool;

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// With dots for nesting.
    pub field: &'static str,
    /// Asked only if the setting differs. Where it cannot tell, it answers yes.
    when: Condition,
    pub impact: Impact,
    pub reason: &'static str,
}

impl Rule {
    pub const fn rolling(field: &'static str, when: Condition, reason: &'static str) -> Self {
        Self { field, when, impact: Impact::Rolling, reason }
    }

    pub const fn destructive(field: &'static str, when: Condition, reason: &'static str) -> Self {
        Self { field, when, impact: Impact::Destructive, reason }
    }

    /// Takes a resource's whole settings.
    pub fn applies(&self, before: &Value, settings: &Value) -> bool {
        let [before, after] = [before, settings].map(|all| self.field.split('.').fold(all, |value, name| &value[name]));
        self.applies_to_values(before, after, settings)
    }

    /// Takes the two values of its own field.
    pub fn applies_to_values(&self, before: &Value, after: &Value, settings: &Value) -> bool {
        before != after && (self.when)(&Edit { before, after, settings })
    }
}

pub fn changed(_: &Edit) -> bool {
    true
}

/// For a number.
pub fn lowered(edit: &Edit) -> bool {
    matches!((edit.before.as_u64(), edit.after.as_u64()), (Some(before), Some(after)) if after < before)
}

/// Whether something that was there is gone or different: a flag that was on, an item of a list, an entry of a map.
pub fn reduced(edit: &Edit) -> bool {
    lacks(edit.after, edit.before)
}

fn lacks(after: &Value, before: &Value) -> bool {
    match before {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => {
            let kept: HashSet<&Value> = after.as_array().into_iter().flatten().collect();
            items.iter().any(|item| !kept.contains(item))
        }
        Value::Object(entries) => entries.iter().any(|(key, value)| lacks(&after[key], value)),
        value => value != after,
    }
}

/// For a list of allowed ranges, in which none at all means everyone.
pub fn narrowed(edit: &Edit) -> bool {
    let is_open =
        |ranges: &Value| ranges.is_null() || ranges.as_array().is_some_and(|it| it.contains(&"0.0.0.0/0".into()));
    !is_open(edit.after) && (is_open(edit.before) || reduced(edit))
}
