//! Fills in a blueprint's outputs, as far as the inventory can, for the object's status.

use std::collections::BTreeMap;

use meshwright_core::blueprint::Blueprint;
use meshwright_core::graph::{is_resolved, without_references};
use meshwright_core::object::{Finding, Published, StoredCondition};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Round;

impl Round<'_> {
    /// Exports and met needs are promises to others, so they move only once the object `is_done`.
    pub(super) fn publication(&self, blueprint: &Blueprint, is_done: bool) -> Published {
        let before = self.object.published.clone();
        let exports = blueprint.exports.as_ref().map(|exports| self.inputs.inventory.resolve(&json!(exports)));
        Published {
            spec: if is_done { Some(self.object.spec.clone()) } else { before.spec },
            pins: blueprint.pins.clone(),
            resolved: self.known(&blueprint.resolved),
            outputs: self.known(&blueprint.outputs),
            conditions: self.conditions(blueprint),
            exports: exports.filter(|exports| is_done && is_resolved(exports)).or(before.exports),
            met_needs: if is_done { self.inputs.needs.clone() } else { before.met_needs },
            warnings: blueprint.warnings.clone(),
            ..before
        }
    }

    pub(super) fn conditions(&self, blueprint: &Blueprint) -> BTreeMap<String, StoredCondition> {
        let condition = |(name, value): (String, Value)| {
            let finding = Finding::merge(Vec::<Option<Finding>>::deserialize(value).ok()?.into_iter().flatten())?;
            let before = self.object.published.conditions.get(&name).filter(|it| it.finding.holds == finding.holds);
            let since = before.map_or_else(|| self.claim.now(), |it| it.since);
            Some((name, StoredCondition { finding, since }))
        };
        let findings = blueprint.conditions.iter().map(|(name, parts)| (name.clone(), json!(parts))).collect();
        self.known(&findings).into_iter().filter_map(condition).collect()
    }

    fn known(&self, values: &BTreeMap<String, Value>) -> BTreeMap<String, Value> {
        let known = |value| without_references(&self.inputs.inventory.resolve(value), &Value::Null);
        values.iter().map(|(name, value)| (name.clone(), known(value))).filter(|(_, value)| !value.is_null()).collect()
    }
}
