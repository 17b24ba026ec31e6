//! A plan as users review it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use meshwright_spec::ValidationError;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::{Consequence, FieldChange, Kinds, Plan, Removal};
use crate::blueprint::Blueprint;
use crate::crypto::digest_of;
use crate::graph::{Impact, Key};
use crate::inventory::Inventory;
use crate::job::StepAction;

/// What a write would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// Pass it as `expectPlan` to apply this plan and no other. It also covers the document as it is stored now.
    pub digest: String,
    /// How the document differs from the stored one: its `spec`, and the team, labels and annotations in `metadata`.
    pub document: Vec<FieldChange>,
    /// In an order in which they can be made.
    pub changes: Vec<Change>,
    /// What else follows from the write, such as an expiry.
    pub consequences: Vec<Consequence>,
    /// Whether the write is refused without `allowDestructive`.
    pub needs_allow_destructive: bool,
    /// Warnings, which do not block the write.
    pub warnings: Vec<String>,
    /// The failed preflight checks. A job would fail on these before creating anything.
    pub preflight: Vec<ValidationError>,
}

/// What happens to one resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub resource: Key,
    /// The kind of resource, such as `aws/vpc`.
    pub kind: String,
    /// Set when the change belongs to an intermediate stage, such as one minor version of an upgrade.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    pub action: ChangeAction,
    pub impact: Impact,
    /// Why it has that impact, or what else goes with it, where the diff does not make that plain.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The settings that differ.
    pub diff: Vec<FieldChange>,
}

/// What is done to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeAction {
    Create,
    Update,
    Replace,
    Delete,
}

impl Preview {
    /// Plans each stage against what the one before will leave.
    pub fn of(blueprint: &Blueprint, inventory: &Inventory, kinds: Kinds) -> Result<Self, Vec<ValidationError>> {
        let mut inventory = Cow::Borrowed(inventory);
        let mut changes = Vec::new();
        for (index, stage) in blueprint.stages.iter().enumerate() {
            let mut plan = Plan::new(&stage.graph, &inventory, kinds)?;
            let diffs = plan.applies.iter_mut().map(|apply| std::mem::take(&mut apply.diff)).collect();
            changes.extend(plan.changes_with(&stage.name, diffs));
            if index + 1 < blueprint.stages.len() {
                plan.simulate(inventory.to_mut());
            }
        }
        Ok(Self::new(changes, blueprint.warnings.clone()))
    }

    pub fn new(changes: Vec<Change>, warnings: Vec<String>) -> Self {
        Self {
            digest: digest_of(&changes),
            document: Vec::new(),
            changes,
            consequences: Vec::new(),
            needs_allow_destructive: false,
            warnings,
            preflight: Vec::new(),
        }
    }

    /// Makes the digest depend on `fact` too.
    pub fn cover(&mut self, fact: &impl Serialize) {
        self.digest = digest_of(&(&self.digest, fact));
    }

    /// Its time stays out of the digest, as that may count from now. What the time follows from must be covered.
    pub fn add(&mut self, consequence: Consequence) {
        let Consequence { r#type, impact, kind, name, resources, .. } = &consequence;
        self.cover(&json!([r#type, impact, kind, name, resources]));
        self.consequences.push(consequence);
    }

    pub fn destroyed(&self) -> BTreeSet<Key> {
        destroyed(&self.changes)
    }
}

fn destroyed(changes: &[Change]) -> BTreeSet<Key> {
    changes.iter().filter(|change| change.impact == Impact::Destructive).map(|change| change.resource.clone()).collect()
}

impl Plan {
    /// The resources that a preview of this plan would name as destructive.
    pub fn destroyed(&self) -> BTreeSet<Key> {
        destroyed(&self.changes(""))
    }

    pub fn changes(&self, stage: &str) -> Vec<Change> {
        self.changes_with(stage, self.applies.iter().map(|apply| apply.diff.clone()).collect())
    }

    /// `diffs` has one for each apply.
    fn changes_with(&self, stage: &str, diffs: Vec<Vec<FieldChange>>) -> Vec<Change> {
        let replacements = self.applies.iter().filter(|apply| apply.action == StepAction::Replace);
        let mut replaced: BTreeMap<&Key, Vec<&Removal>> = replacements.map(|it| (&it.id.key, Vec::new())).collect();
        for removal in &self.removals {
            replaced.entry(&removal.id.key).and_modify(|old| old.push(removal));
        }
        let removals = |early| {
            let shown = self.removals.iter().filter(move |removal| removal.early == early);
            shown.filter(|removal| !replaced.contains_key(&removal.id.key)).map(|removal| Change {
                resource: removal.id.key.clone(),
                kind: removal.kind.clone(),
                stage: stage.to_owned(),
                action: ChangeAction::Delete,
                impact: removal.impact,
                reason: removal.reason.unwrap_or_default().to_owned(),
                diff: Vec::new(),
            })
        };
        let applies = self.applies.iter().zip(diffs).filter_map(|(apply, diff)| {
            let action = match apply.action {
                StepAction::Create => ChangeAction::Create,
                StepAction::Update => ChangeAction::Update,
                StepAction::Replace => ChangeAction::Replace,
                _ => return None,
            };
            let old = replaced.get(&apply.id.key).into_iter().flatten();
            let reasons = apply.reasons.iter().copied().chain(old.clone().find_map(|old| old.reason));
            Some(Change {
                resource: apply.id.key.clone(),
                kind: apply.node.kind.clone(),
                stage: stage.to_owned(),
                action,
                impact: old.map(|old| old.impact).fold(apply.impact, Impact::max),
                reason: reasons.collect::<Vec<_>>().join("; "),
                diff,
            })
        });
        removals(true).chain(applies).chain(removals(false)).collect()
    }
}
