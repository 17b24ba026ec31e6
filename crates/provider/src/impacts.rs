//! The rules of impact that control planes and groups of nodes share among the clouds.

use meshwright_core::graph::rule;
use meshwright_core::graph::rule::{Edit, Rule};
use meshwright_core::inventory::Difference;
use meshwright_spec::{KubernetesVersion, Taint, TaintEffect};
use serde::Deserialize;
use serde_json::Value;

pub const NODES_GO: &str = "its nodes are removed, with the pods and the local data on them";

pub const UPGRADE: Rule = Rule::rolling("version", is_upgrade, "a control plane's upgrade cannot be undone");

const EVICTION: &str = "a NoExecute taint evicts pods at once, whatever their disruption budgets";

pub const TAINTS: Rule = Rule::destructive("taints", evicts, EVICTION);

/// For a repair. Each cloud's drift names taints in its own way, so any of them may be the one that evicts.
pub const LOST_TAINTS: Rule = Rule::destructive("taints", has_evicting_taint, EVICTION);

pub const LABELS: Rule =
    Rule::rolling("labels", rule::reduced, "daemon sets that select a removed label lose their pods");

const LIVE_SIZE: &str = "size.live";

pub const SURPLUS_NODES: Rule =
    Rule::destructive(LIVE_SIZE, rule::lowered, "nodes above the spec's maximum are removed");

/// For a drift check that has found a group's maximum changed: whether putting it back would remove nodes.
pub fn surplus_nodes(maximum: u32, live: u32) -> Option<Difference> {
    Difference::between(LIVE_SIZE, maximum, live.max(maximum))
}

/// Planning does not know the live size, which may be anything up to the old maximum.
pub const fn lower_maximum(field: &'static str) -> Rule {
    Rule::destructive(field, is_lower_maximum, "nodes above the new maximum are removed")
}

fn is_lower_maximum(edit: &Edit) -> bool {
    // Drift gives a GKE pool's bounds as a pair.
    let before = edit.before.get(1).unwrap_or(&edit.before["max"]);
    rule::lowered(&Edit { before, after: &edit.after["max"], settings: edit.settings })
}

/// A version is a floor, so a lower one changes nothing.
fn is_upgrade(edit: &Edit) -> bool {
    let version = |value: &Value| KubernetesVersion::deserialize(value).ok();
    version(edit.after).is_none_or(|after| Some(after) > version(edit.before))
}

fn evicts(edit: &Edit) -> bool {
    let [before, after] = [edit.before, edit.after].map(|taints| Vec::<Taint>::deserialize(taints).unwrap_or_default());
    // Drift gives a GKE pool's taints as a map, which `LOST_TAINTS` covers.
    !edit.before.is_object()
        && after.iter().any(|taint| taint.effect == TaintEffect::NoExecute && !before.contains(taint))
}

fn has_evicting_taint(edit: &Edit) -> bool {
    evicts(&Edit { before: &Value::Null, after: &edit.settings["taints"], settings: edit.settings })
}
