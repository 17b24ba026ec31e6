//! Field-by-field comparison of settings.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::graph::{Traits, is_reference, is_resolved, without_references};

/// Stands for a value that only the cloud can tell.
pub const UNKNOWN: &str = "(known after apply)";

/// One setting of a resource, before and after.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FieldChange {
    /// The setting's path, with dots.
    pub field: String,
    /// Null when it was not set.
    pub before: Value,
    /// Null when it is unset. A value that only the cloud can tell reads `(known after apply)`.
    pub after: Value,
    #[serde(skip)]
    pub is_known: bool,
}

/// Objects are compared by field and lists as a whole. Null and absent are alike, so a release may add
/// an optional setting without changing any plan.
pub fn diff(before: &Value, after: &Value) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    collect("", before, after, &mut changes);
    changes
}

pub fn changes_immutable(traits: &Traits, before: &Value, after: &Value) -> bool {
    diff(before, after).iter().any(|change| traits.is_immutable(&change.field))
}

fn collect(path: &str, before: &Value, after: &Value, changes: &mut Vec<FieldChange>) {
    if before == after {
        return;
    }
    let has_fields = |value: &Value| value.is_null() || (value.is_object() && !is_reference(value));
    let names: BTreeSet<&String> =
        [before, after].into_iter().filter_map(Value::as_object).flat_map(|o| o.keys()).collect();
    if has_fields(before) && has_fields(after) && !names.is_empty() {
        for name in names {
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            collect(&path, &before[name], &after[name], changes);
        }
    } else {
        let shown = |value| without_references(value, &UNKNOWN.into());
        let is_known = is_resolved(after);
        changes.push(FieldChange { field: path.to_owned(), before: shown(before), after: shown(after), is_known });
    }
}
