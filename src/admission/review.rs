//! The end of every write: its plan is drawn and judged, and the transaction is kept or dropped.

use serde::Serialize;
use sqlx::PgTransaction;
use utoipa::ToSchema;

use super::refusal::in_document;
use super::{Refusal, Result};
use crate::graph::Impact;
use crate::object::Object;
use crate::plan::Preview;
use crate::settings::Settings;
use crate::{crypto, planning};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub dry_run: bool,
    /// The digest of the plan that was reviewed.
    pub expect_plan: Option<String>,
    pub allow_destructive: bool,
}

/// What a write does to its object. `relabelled`: only labels or annotations differ. `restarted`: the spec is the
/// same, but its last job had failed or been cancelled. Those that start no job are `relabelled` and `unchanged`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Created,
    Updated,
    Relabelled,
    Unchanged,
    Restarted,
    Deleted,
}

impl Outcome {
    pub fn starts_job(self) -> bool {
        !matches!(self, Self::Relabelled | Self::Unchanged)
    }
}

/// One object's part in a write.
#[derive(Debug)]
pub struct Admitted {
    /// As the write leaves it.
    pub object: Object,
    pub outcome: Outcome,
    /// Always there on a dry run.
    pub plan: Option<Preview>,
}

#[derive(Debug)]
pub struct Decision {
    /// In the order of the documents.
    pub items: Vec<Admitted>,
    pub committed: bool,
}

impl Decision {
    /// Stands for all the plans, whatever the order of the documents. For one document, it is its plan's own.
    pub fn digest(&self) -> Option<String> {
        let line =
            |item: &Admitted| Some(format!("{} {} {}", item.object.kind, item.object.name, item.plan.as_ref()?.digest));
        if let [only] = self.items.as_slice() {
            return Some(only.plan.as_ref()?.digest.clone());
        }
        let mut lines: Vec<String> = self.items.iter().map(line).collect::<Option<_>>()?;
        lines.sort();
        Some(crypto::digest(lines.join("\n")))
    }

    /// A delete says what it does, and a restart repeats what was already allowed, so only edits count.
    fn destroyed_by_edits(&self) -> Vec<String> {
        let mut destroyed = Vec::new();
        for Admitted { object, plan, .. } in self.items.iter().filter(|item| item.outcome == Outcome::Updated) {
            let changes = plan.iter().filter(|plan| plan.is_destructive()).flat_map(|plan| &plan.changes);
            let destructive = changes.filter(|change| change.impact == Impact::Destructive);
            destroyed
                .extend(destructive.map(|change| format!("{} of {} {}", change.resource, object.kind, object.name)));
        }
        destroyed
    }
}

pub(super) async fn conclude(
    mut tx: PgTransaction<'_>,
    settings: &Settings,
    mut items: Vec<Admitted>,
    options: &Options,
) -> Result<Decision> {
    let plan_is_asked_for = options.dry_run || options.expect_plan.is_some();
    let mut faults = Vec::new();
    for (index, item) in items.iter_mut().enumerate() {
        // A delete must work from any state, even one that cannot be planned.
        if plan_is_asked_for || (item.outcome.starts_job() && item.object.deleted_at.is_none()) {
            match planning::preview(&mut tx, settings, item.object.uid).await? {
                Ok(plan) => item.plan = Some(plan),
                Err(found) => faults.extend(in_document(index, found)),
            }
        }
    }
    Refusal::if_any(faults)?;

    let decision = Decision { items, committed: !options.dry_run };
    if options.expect_plan.is_some() && options.expect_plan != decision.digest() {
        return Err(Refusal::PlanChanged);
    }
    if options.dry_run {
        tx.rollback().await?;
        return Ok(decision);
    }
    let destroyed = decision.destroyed_by_edits();
    if !destroyed.is_empty() && !options.allow_destructive {
        return Err(Refusal::Destructive(destroyed));
    }
    tx.commit().await?;
    Ok(decision)
}
