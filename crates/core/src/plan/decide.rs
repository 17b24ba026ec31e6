//! Decides, for each node of a graph, whether to make, change, replace or leave it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use meshwright_spec::ValidationError;
use serde_json::Value;

use super::diff::{changes_immutable, diff};
use super::{Apply, Kinds, impact};
use crate::graph;
use crate::graph::{Edges, Graph, Impact, Key, Node, Role, Traits, covers};
use crate::inventory::{Entry, EntryId, EntryState, Event, Inventory};
use crate::job::StepAction;

const UNFINISHED_CREATE: &str = ". Its create was sent and may have gone through: delete the object and start over, \
                                 or retry its job; if the create then fails, the field can be changed";

#[derive(Default)]
pub struct Decisions {
    pub applies: Vec<Apply>,
    /// The entries that still match a node.
    pub kept: BTreeSet<EntryId>,
    pub bookkeeping: Vec<Entry>,
}

/// What a node's dependants can count on.
struct Outlook {
    outputs: Option<Value>,
    volatile: Vec<&'static str>,
    /// Whether it, or anything before it, has a step.
    has_changed: bool,
}

impl Outlook {
    /// Other outputs of a resource that is changed or made again are presumed to stay. Should one not,
    /// the job's next round brings its users up to date.
    fn output(&self, pointer: &str) -> Option<Value> {
        let is_volatile = covers(&self.volatile, &pointer.trim_start_matches('/').replace('/', "."));
        self.outputs.as_ref().filter(|_| !is_volatile)?.pointer(pointer).cloned()
    }
}

pub fn decide(
    graph: &Graph,
    edges: &Edges<Key>,
    inventory: &Inventory,
    kinds: Kinds,
) -> Result<Decisions, Vec<ValidationError>> {
    let mut decisions = Decisions::default();
    let mut outlooks: BTreeMap<&Key, Outlook> = BTreeMap::new();
    let mut refused = Vec::new();

    for (key, node) in edges.sorted().into_iter().filter_map(|key| Some((key, graph.shared(key)?))) {
        let traits = kinds(&node.kind);
        let expected = graph::resolve(&node.config, &|key, pointer| outlooks.get(key)?.output(pointer));
        let after_change = node.depends_on.iter().filter_map(|key| outlooks.get(key)).any(|other| other.has_changed);

        // Usually the newest; an older one when an edit that was to replace it is taken back.
        let wanted = || inventory.incarnations(key).rev().filter(|entry| entry.is_wanted());
        let kept = wanted().find(|entry| can_become(entry, node, &traits, &expected));
        let replaced =
            wanted().max_by_key(|entry| (entry.was_ready(), entry.may_be_in_use())).filter(|_| kept.is_none());
        let action = match kept {
            Some(entry) => action_on(entry, &traits, &expected, after_change),
            None if replaced.is_some() => Some(StepAction::Replace),
            None => Some(StepAction::Create),
        };
        if !traits.replaceable
            && let Some(entry) = replaced.filter(|entry| entry.may_be_in_use())
        {
            refused.push(entry);
        }
        if let Some(kept) = kept {
            let abandoned = wanted().take_while(|entry| entry.id != kept.id);
            decisions.bookkeeping.extend(abandoned.map(|entry| entry.after(Event::Unwanted)));
            decisions.bookkeeping.extend(amended(kept, node, &traits, action.is_some()));
            decisions.kept.insert(kept.id.clone());
        }
        let (outputs, volatile) = match action {
            Some(_) => foresee(kept, &traits, &expected),
            None => (kept.and_then(|entry| entry.outputs().cloned()), Vec::new()),
        };
        outlooks.insert(key, Outlook { outputs, volatile, has_changed: after_change || action.is_some() });
        if let Some(action) = action {
            let next = inventory.incarnations(key).last().map_or(1, |entry| entry.id.incarnation + 1);
            let id = EntryId { key: key.clone(), incarnation: kept.map_or(next, |entry| entry.id.incarnation) };
            let outgoing = wanted().find(|entry| kept.is_some() && entry.id < id && is_running(entry));
            let of_outgoing = outgoing.map(|entry| impact::of_edit(&traits, entry, &expected));
            let mut apply = apply(id, node, traits, action, kept.or(replaced), expected);
            // Until a replacement is finished, workloads run on what it replaces.
            if let Some((Impact::Destructive, reasons)) = of_outgoing {
                (apply.impact, apply.reasons) = (Impact::Destructive, reasons);
            }
            decisions.applies.push(apply);
        }
    }

    if refused.is_empty() { Ok(decisions) } else { Err(refusals(&refused, &decisions.applies, edges)) }
}

/// The outputs that `entry` is presumed to have once it has reached `settings`, and those that cannot be foreseen.
pub fn foresee(entry: Option<&Entry>, traits: &Traits, settings: &Value) -> (Option<Value>, Vec<&'static str>) {
    let mut outputs = entry.and_then(|entry| entry.outputs().cloned());
    let mut unknown = traits.volatile.to_vec();
    if let (Some(entry), Some(Value::Object(outputs))) = (entry, &mut outputs) {
        unknown.retain(|&name| {
            let (Some(before), Some(after), Some(output)) =
                (entry.reached().get(name), settings.get(name), outputs.get_mut(name))
            else {
                return true;
            };
            let follows = output == before && graph::is_resolved(after);
            if follows {
                output.clone_from(after);
            }
            !(follows || before == after || output == after)
        });
    }
    (outputs, unknown)
}

fn is_running(entry: &Entry) -> bool {
    entry.may_be_in_use() && entry.state() != EntryState::Missing
}

fn can_become(entry: &Entry, node: &Node, traits: &Traits, expected: &Value) -> bool {
    entry.kind == node.kind
        && (entry.state() == EntryState::Missing || !changes_immutable(traits, &entry.config, expected))
}

fn action_on(entry: &Entry, traits: &Traits, expected: &Value, after_change: bool) -> Option<StepAction> {
    if !entry.was_ready() || entry.state() == EntryState::Missing {
        return Some(StepAction::Create);
    }
    let is_due = entry.state() == EntryState::Pending || (traits.role == Role::Check && after_change);
    (is_due || !diff(&entry.config, expected).is_empty()).then_some(StepAction::Update)
}

/// New edges take effect without a step. A check that is due stays due even if this job never reaches it.
fn amended(entry: &Entry, node: &Node, traits: &Traits, has_step: bool) -> Option<Entry> {
    let is_untouched = if has_step { traits.role != Role::Check } else { entry.depends_on == node.depends_on };
    if is_untouched {
        return None;
    }
    let mut amended = entry.clone();
    if has_step {
        amended.record(Event::Reopened);
    } else {
        amended.depends_on.clone_from(&node.depends_on);
    }
    (amended != *entry).then_some(amended)
}

fn apply(
    id: EntryId,
    node: &Arc<Node>,
    traits: Traits,
    action: StepAction,
    old: Option<&Entry>,
    expected: Value,
) -> Apply {
    // One whose create was sent may have its first settings by now, so a create can be an edit too.
    let running = old.filter(|entry| traits.role.mutates() && is_running(entry));
    let (mut impact, reasons) =
        running.map_or((Impact::None, Vec::new()), |it| impact::of_edit(&traits, it, &expected));
    if action == StepAction::Replace && old.is_some_and(Entry::may_be_in_use) {
        impact = impact.max(traits.replacement_impact);
    }
    let diff = diff(old.filter(|_| action != StepAction::Create).map_or(&Value::Null, Entry::reached), &expected);
    let action = match traits.role {
        Role::Lookup => StepAction::Lookup,
        Role::Check => StepAction::Check,
        Role::Owned | Role::Patch => action,
    };
    Apply { id, node: Arc::clone(node), traits, action, impact, reasons, diff, expected }
}

/// Names the edits at the root of each refused replacement, which may lie in what the resource depends on.
fn refusals(refused: &[&Entry], applies: &[Apply], edges: &Edges<Key>) -> Vec<ValidationError> {
    let mut faults = BTreeMap::new();
    for entry in refused {
        let key = &entry.id.key;
        let advice = if entry.was_ready() { "" } else { UNFINISHED_CREATE };
        let beneath = edges.reachable(key);
        let replaced = applies.iter().filter(|apply| apply.action == StepAction::Replace);
        let causes =
            replaced.filter(|apply| apply.id.key == *key || beneath.contains(&apply.id.key)).flat_map(|apply| {
                let immutable = apply.diff.iter().filter(|change| apply.traits.is_immutable(&change.field));
                immutable.filter_map(|change| {
                    let mut fields = apply.node.spec_fields.iter();
                    let (_, path) = fields.find(|(setting, _)| covers(&[setting.as_str()], &change.field))?;
                    Some((change.is_known, path.clone()))
                })
            });
        // A value that is merely unknown is only a consequence, unless nothing else explains the refusal.
        let (known, unknown): (Vec<_>, Vec<_>) = causes.partition(|(is_known, _)| *is_known);
        let causes = [known, unknown].into_iter().find(|causes| !causes.is_empty());
        for (_, path) in causes.unwrap_or_else(|| vec![(true, "spec".to_owned())]) {
            let message =
                format!("cannot be changed: that would replace {key}, and all that runs on it would be lost{advice}");
            faults.insert(path, message);
        }
    }
    faults.into_iter().map(|(path, message)| ValidationError::new(path, message)).collect()
}
