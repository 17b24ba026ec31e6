//! Starting, stopping and resuming jobs without a change to their objects.

use std::collections::BTreeSet;

use meshwright_core::blueprint::Inputs;
use meshwright_core::caller::Caller;
use meshwright_core::graph::Key;
use meshwright_core::id::{JobId, ObjectUid};
use meshwright_core::job::{Job, JobAction, JobOptions, JobState};
use meshwright_core::object::Object;
use meshwright_core::plan::Preview;
use meshwright_core::settings::Settings;
use meshwright_provider::Services;
use meshwright_spec::{Invalid, Kind};
use meshwright_store::{Store, inventory, jobs, locks, objects};
use serde_json::json;
use sqlx::PgConnection;

use super::{AdmissionError, Options, Result, consent, find_job, guardrails, lock_object, precondition};
use crate::preflight::adoption;
use crate::reconcile;

/// What became of a request for a repair or a refresh.
pub enum Started {
    Job(Box<Job>),
    DryRun(Box<Object>, Preview),
}

/// Queues a repair or a refresh behind the object's other jobs, and holds it to its plan.
pub async fn start(
    services: &Services,
    caller: &Caller,
    target: (Kind, &str),
    action: JobAction,
    options: &Options,
) -> Result<Started> {
    let mut tx = services.store.pool().begin().await?;
    let object = if options.dry_run {
        locks::read_without(&mut tx).await?;
        living(super::find_object(&mut *tx, caller, target.0, target.1).await?)?
    } else {
        living(lock_object(&mut tx, caller, target.0, target.1).await?)?
    };
    let (inputs, allowed) = (reconcile::inputs(&mut tx, &object).await?, consent::of_last_job(&mut tx, &object).await?);
    let (shared, asked) = (services.shared(), options.clone());
    let drawing = move || {
        let plan = plan_action((&object, action), inputs, &allowed, &shared.settings, &asked)?;
        Ok::<_, AdmissionError>((object, plan))
    };
    if options.dry_run {
        tx.rollback().await?;
        return drawing().map(|(object, plan)| Started::DryRun(Box::new(object), plan));
    }
    let (object, plan) = reconcile::compute(&mut tx, drawing).await??;
    let job = jobs::enqueue(&mut tx, object.uid, action, &JobOptions::default()).await?;
    if options.allow_destructive {
        jobs::set_consent(&mut tx, job.id, &plan.destroyed()).await?;
    }
    tx.commit().await?;
    Ok(Started::Job(Box::new(job)))
}

/// `allowed` is the consent of the object's last job.
fn plan_action(
    (object, action): (&Object, JobAction),
    mut inputs: Inputs,
    allowed: &BTreeSet<Key>,
    settings: &Settings,
    options: &Options,
) -> Result<Preview> {
    let implied = crate::reconcile::consent::implied(object, &inputs, settings);
    // A repair goes by the last drift check.
    reconcile::reopen(&mut inputs, action);
    let drawn = reconcile::draw(object, &inputs, settings)?;
    let mut plan = match drawn.and_then(|blueprint| Preview::of(&blueprint, &inputs.inventory, &reconcile::kinds)) {
        Ok(plan) => plan,
        Err(faults) if options.dry_run || options.expect_plan.is_some() => return Err(Invalid { faults }.into()),
        // What the job finds in the cloud may yet let it plan.
        Err(_) => Preview::new(Vec::new(), Vec::new()),
    };
    precondition::bind(&mut plan, (Some(object), object), &json!(action));
    // Whoever cancelled a job has withdrawn their consent to it.
    let losses = match object.job_state {
        JobState::Cancelled => consent::named(object, &plan.destroyed()),
        _ => consent::named(object, &(&(&plan.destroyed() - allowed) - &implied)),
    };
    plan.needs_allow_destructive = !losses.is_empty();
    options.check(Some(plan.digest.clone()), losses).map(|()| plan)
}

/// Queues a drift check behind the object's other jobs.
pub async fn check_drift(store: &Store, caller: &Caller, target: (Kind, &str)) -> Result<Job> {
    if let Some(job) = jobs::enqueue_by_name(store.pool(), target, caller.confined_to(), JobAction::DriftCheck).await? {
        return Ok(job);
    }
    let (kind, name) = target;
    super::find_object(store.pool(), caller, kind, name).await?;
    Err(AdmissionError::Deleting(kind, name.to_owned()))
}

fn living(object: Object) -> Result<Object> {
    if object.deleted_at.is_some() { Err(AdmissionError::Deleting(object.kind, object.name)) } else { Ok(object) }
}

/// Cancelling a cancelled job again is no mistake.
pub async fn cancel(store: &Store, caller: &Caller, id: JobId) -> Result<Job> {
    let mut tx = store.pool().begin().await?;
    let asked = find_job(&mut *tx, caller, id).await?;
    if asked.action == JobAction::Delete && asked.state.is_live() {
        guardrails::check_stopping_delete(&mut tx, caller, &asked.team).await?;
    }
    objects::lock(&mut tx, &[asked.object_uid]).await?;
    if jobs::cancel(&mut tx, id).await? && asked.action.carries_object() {
        undo_adoption(&mut tx, asked.object_uid).await?;
    }
    let job = find_job(&mut *tx, caller, id).await?;
    tx.commit().await?;
    if job.state == JobState::Cancelled { Ok(job) } else { Err(AdmissionError::JobEnded(id)) }
}

/// No part is marked after a cancel, and its entry is stored before it is, so the inventory has them all.
async fn undo_adoption(db: &mut PgConnection, uid: ObjectUid) -> Result<()> {
    if let Some(object) = objects::find_by_uid(&mut *db, uid).await?.filter(Object::is_being_adopted)
        && adoption::is_half_done(&object, &inventory::load(&mut *db, uid).await?)
    {
        jobs::enqueue(db, uid, JobAction::Sweep, &JobOptions::default()).await?;
    }
    Ok(())
}

pub async fn retry(store: &Store, caller: &Caller, id: JobId) -> Result<Job> {
    let mut tx = store.pool().begin().await?;
    let stopped = find_job(&mut *tx, caller, id).await?;
    let job = jobs::retry(&mut tx, &stopped).await??;
    tx.commit().await?;
    Ok(job)
}
