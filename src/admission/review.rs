//! The end of every write: its plan is computed and validated, and the transaction is kept or dropped.

use futures::StreamExt;
use meshwright_core::crypto;
use meshwright_core::job::JobOptions;
use meshwright_core::object::Object;
use meshwright_core::plan::Preview;
use meshwright_core::settings::Settings;
use meshwright_provider::preflight::Subject;
use meshwright_provider::{ProviderError, Services};
use meshwright_runtime::turns;
use meshwright_spec::ValidationError;
use meshwright_store::{jobs, objects};
use serde::Serialize;
use sqlx::{PgConnection, PgTransaction};
use utoipa::ToSchema;

use super::definitions::Defined;
use super::plans::Basis;
use super::prune::Origin;
use super::{AdmissionError, Result, Set, lifetime};
use crate::{preflight, reconcile};

const PREFLIGHTS_AT_ONCE: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub dry_run: bool,
    /// The digest of the plan that was reviewed.
    pub expect_plan: Option<String>,
    pub allow_destructive: bool,
    pub set: Option<Set>,
    /// For a delete.
    pub job: JobOptions,
}

impl Options {
    /// Refuses a request whose plan is another than was reviewed, or that has `losses` which it does not allow.
    pub(super) fn check(&self, digest: Option<String>, losses: Vec<String>) -> Result<()> {
        if self.expect_plan.is_some() && self.expect_plan != digest {
            return Err(AdmissionError::PlanChanged);
        }
        let may_go_ahead = losses.is_empty() || self.allow_destructive || self.dry_run;
        if may_go_ahead { Ok(()) } else { Err(AdmissionError::Destructive(losses)) }
    }

    pub(super) fn is_by_hook(&self) -> bool {
        self.set.as_ref().is_some_and(|set| set.origin == Origin::Hook)
    }
}

/// What a write does to its object. `relabelled`: only labels or annotations differ. `restarted`: the spec is the
/// same, but its last job, which may be a delete, had failed or been cancelled. Those that start no job are
/// `relabelled` and `unchanged`.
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
    /// As the write found it.
    pub before: Option<Object>,
    pub outcome: Outcome,
    /// Always there on a dry run.
    pub plan: Option<Preview>,
}

#[derive(Debug)]
pub struct Decision {
    /// In the order of the documents.
    pub items: Vec<Admitted>,
    /// Those that have a place among the documents come first, in that order.
    pub defined: Vec<Defined>,
    pub committed: bool,
}

/// The place among all of a request's documents of its cluster or mesh number `index`.
pub(super) fn position(defined: &[Defined], index: usize) -> usize {
    defined.iter().filter_map(|it| it.position).fold(index, |position, taken| position + usize::from(taken <= position))
}

impl Decision {
    /// Stands for all the plans, whatever the order of the documents. For one document, it is its plan's own.
    pub fn digest(&self) -> Option<String> {
        let objects = self.items.iter().map(|it| Some((it.object.kind.as_str(), &it.object.name, it.plan.as_ref()?)));
        let defined = self.defined.iter().map(|it| Some((it.definition.kind.as_str(), &it.definition.name, &it.plan)));
        let plans: Vec<_> = objects.chain(defined).collect::<Option<_>>()?;
        if let [(_, _, only)] = plans.as_slice() {
            return Some(only.digest.clone());
        }
        let mut lines = Vec::from_iter(plans.iter().map(|(kind, name, plan)| format!("{kind} {name} {}", plan.digest)));
        lines.sort();
        Some(crypto::digest(lines.join("\n")))
    }
}

/// What a transaction has written. Its objects are locked, and their jobs queued by [`jobs::enqueue_successor`].
pub(super) type Staged = (Vec<Admitted>, Vec<Defined>);

/// Unless this is a dry run, the caller has locked the live jobs that it supersedes.
pub(super) async fn conclude(
    mut tx: PgTransaction<'_>,
    services: &Services,
    staged: Staged,
    options: &Options,
) -> Result<Decision> {
    if !options.dry_run {
        let decision = decide(&mut tx, services, staged, options).await?;
        return commit(tx, decision).await;
    }
    let (mut decision, mut basis) = read(&mut tx, &services.settings, staged, options).await?;
    tx.rollback().await?;
    decision.validate(&mut basis, &services.settings, options)?;
    preflight(services, basis, &mut decision.items).await;
    Ok(decision)
}

pub(super) async fn decide(
    db: &mut PgConnection,
    services: &Services,
    staged: Staged,
    options: &Options,
) -> Result<Decision> {
    let (mut decision, mut basis) = read(db, &services.settings, staged, options).await?;
    let (services, options) = (services.shared(), options.clone());
    reconcile::compute(db, move || decision.validate(&mut basis, &services.settings, &options).map(|()| decision))
        .await?
}

/// Holds each new job to its plan, and has it supersede the others.
pub(super) async fn commit(mut tx: PgTransaction<'_>, decision: Decision) -> Result<Decision> {
    for Admitted { object, before, plan, .. } in decision.items.iter().filter(|item| item.outcome.starts_job()) {
        if let Some(plan) = plan.as_ref().filter(|_| object.deleted_at.is_none()) {
            jobs::set_consent(&mut tx, object.job_id, &plan.destroyed()).await?;
        }
        if let Some(before) = before {
            jobs::supersede(&mut tx, before, object.job_id).await?;
        }
    }
    tx.commit().await?;
    Ok(decision)
}

async fn read(
    db: &mut PgConnection,
    settings: &Settings,
    (mut items, defined): Staged,
    options: &Options,
) -> Result<(Decision, Basis)> {
    give_notices(db, settings, &mut items).await?;
    let basis = Basis::read(db, settings, &mut items, options).await?;
    Ok((Decision { items, defined, committed: !options.dry_run }, basis))
}

async fn give_notices(db: &mut PgConnection, settings: &Settings, items: &mut [Admitted]) -> Result<()> {
    for Admitted { object, before, .. } in items.iter().filter(|item| item.outcome.starts_job()) {
        if let Some(before) = before {
            lifetime::release(db, settings.expiry_notice, before, object).await?;
        }
    }
    // A new notice moves an expiry, and the rules may have stored more.
    for item in items.iter_mut().filter(|item| item.before.is_some()) {
        item.object = objects::get(&mut *db, item.object.uid).await?;
    }
    Ok(())
}

impl Decision {
    /// Draws the plans, and refuses those that the request does not allow.
    fn validate(&mut self, basis: &mut Basis, settings: &Settings, options: &Options) -> Result<()> {
        let mut losses = basis.draw(settings, &mut self.items, &self.defined, options)?;
        for pruned in self.defined.iter_mut().filter(|it| it.outcome == Outcome::Deleted && options.set.is_some()) {
            pruned.plan.needs_allow_destructive = true;
            losses.push(format!("{} {}", pruned.definition.kind, pruned.definition.name));
        }
        options.check(self.digest(), losses)
    }
}

async fn preflight(services: &Services, basis: Basis, items: &mut [Admitted]) {
    turns::step_aside(basis.is_small());
    let mut checks = Vec::new();
    for (item, subject) in items.iter_mut().zip(basis.into_subjects()) {
        if let (true, Some(subject), Some(plan)) = (item.outcome.starts_job(), subject, &mut item.plan) {
            checks.push(add_findings(services, subject, plan));
        }
    }
    futures::stream::iter(checks).buffer_unordered(PREFLIGHTS_AT_ONCE).collect::<()>().await;
}

async fn add_findings(services: &Services, subject: Subject, plan: &mut Preview) {
    let unknown = |failure: ProviderError| {
        vec![ValidationError::new("spec", format!("could not be checked against the cloud: {failure}"))]
    };
    let found = preflight::findings(services, &subject).await.unwrap_or_else(|failure| unknown(failure).into());
    plan.preflight = found.faults;
    plan.warnings.extend(found.warnings.iter().map(ValidationError::to_string));
}
