//! Which parts of a request need `allowDestructive`, and what its job may then destroy.

use std::collections::BTreeSet;

use meshwright_core::graph::Key;
use meshwright_core::job::JobState;
use meshwright_core::object::Object;
use meshwright_core::plan::ConsequenceType;
use meshwright_core::settings::Settings;
use meshwright_store::{jobs, lifetimes};
use sqlx::PgConnection;

use super::Result;
use super::review::{Admitted, Options, Outcome};
use crate::reconcile;
use crate::reconcile::consent;

/// What decides, beside its plan, whether one object's part in a request needs consent.
#[derive(Default)]
pub(super) struct Allowance {
    /// What may be destroyed without asking again.
    resources: BTreeSet<Key>,
    is_unprotected_and_shortened: bool,
}

impl Allowance {
    pub async fn read(
        db: &mut PgConnection,
        settings: &Settings,
        Admitted { object, before, outcome, .. }: &Admitted,
    ) -> Result<Self> {
        let Some(before) = before.as_ref().filter(|_| outcome.starts_job() && object.deleted_at.is_none()) else {
            return Ok(Self::default());
        };
        let mut resources = BTreeSet::new();
        if *outcome == Outcome::Restarted {
            resources = of_last_job(db, before).await?;
            resources.extend(consent::implied(before, &reconcile::inputs(db, before).await?, settings));
        }
        let is_unprotected_and_shortened = is_unprotected_and_shortened(db, settings, before, object).await?;
        Ok(Self { resources, is_unprotected_and_shortened })
    }
}

/// What one object's part in a write destroys without that having been allowed before, in words.
pub(super) fn losses(
    Admitted { object, before, outcome, plan }: &Admitted,
    allowance: &Allowance,
    options: &Options,
) -> Vec<String> {
    let whole = format!("{} {}", object.kind, object.name);
    if !outcome.starts_job() {
        return Vec::new();
    }
    // A delete says what it does. A prune does not: a file that is missing by mistake is enough.
    if object.deleted_at.is_some() {
        return Vec::from_iter(options.set.is_some().then_some(whole));
    }
    let (Some(_), Some(plan)) = (before, plan) else { return Vec::new() };
    let mut losses = named(object, &(&plan.destroyed() - &allowance.resources));
    let by_later_jobs = [ConsequenceType::MemberChange, ConsequenceType::RootRotation];
    for later in plan.consequences.iter().filter(|it| by_later_jobs.contains(&it.r#type)) {
        losses.extend(later.resources.iter().map(|key| format!("{key} of {} {}", later.kind, later.name)));
    }
    if allowance.is_unprotected_and_shortened {
        losses.push(format!(
            "{whole}, whose deletionProtection is turned off and whose ttl is shortened in the same write"
        ));
    }
    losses
}

/// What was allowed to the job that `object` follows, if that has not finished its work.
pub(super) async fn of_last_job(db: &mut PgConnection, object: &Object) -> Result<BTreeSet<Key>> {
    if object.job_state == JobState::Succeeded {
        return Ok(BTreeSet::new());
    }
    Ok(jobs::consent(db, object.job_id).await?.unwrap_or_default())
}

pub(super) fn named(object: &Object, resources: &BTreeSet<Key>) -> Vec<String> {
    resources.iter().map(|key| format!("{key} of {} {}", object.kind, object.name)).collect()
}

/// Lifting the protection alone leaves an object its time, and at least a whole notice. Any less is shorter.
async fn is_unprotected_and_shortened(
    db: &mut PgConnection,
    settings: &Settings,
    before: &Object,
    after: &Object,
) -> Result<bool> {
    let (old, new) = (before.typed_spec()?, after.typed_spec()?);
    // Another spelling of the same length starts a new lifetime too.
    let is_restarted = before.spec["ttl"] != after.spec["ttl"];
    let Some(end) = after.expires_at.filter(|_| old.is_protected() && !new.is_protected() && is_restarted) else {
        return Ok(false);
    };
    let end_of_notice = lifetimes::now(db).await? + settings.expiry_notice;
    Ok(before.expires_at.is_none_or(|earlier| end < earlier.max(end_of_notice)))
}
