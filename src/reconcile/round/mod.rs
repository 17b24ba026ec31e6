//! The planning steps of a job. Each round adds steps and a review that follows them, or ends the job.
//!
//! A round is one transaction under the object's lock, so it sees one spec and is adopted whole or not at all.

mod advance;
mod consent;
mod drift;
mod neighbours;
mod news;
mod ownership;
mod publication;

use std::time::Duration;

use meshwright_core::blueprint::Inputs;
use meshwright_core::crypto::digest_of;
use meshwright_core::job::{JobAction, JobState, StepAction};
use meshwright_core::object::Object;
use meshwright_core::plan::{NewStep, Task};
use meshwright_core::settings::Settings;
use meshwright_engine::{Outcome, Run};
use meshwright_provider::{ProviderError, Result};
use meshwright_store::steps::Claim;
use meshwright_store::{jobs, members, objects, outages, steps, transitions};
use sqlx::PgConnection;

use crate::reconcile;

/// Far more than the longest upgrade takes.
const MOST_ROUNDS: u32 = 500;

/// What one round works from. The object, its mesh and its members are locked.
struct Round<'a> {
    /// Counts from 1 within the job.
    number: u32,
    claim: &'a Claim,
    settings: &'a Settings,
    object: Object,
    inputs: Inputs,
}

pub async fn plan(run: &mut Run, number: u32, previous: Option<String>) -> Result<Outcome> {
    run.timeout = Duration::from_hours(24);
    let claim = run.claim.as_ref();
    let mut tx = run.services.store.pool().begin().await?;
    if number == 1
        && let Some(reason) = obstacle(&mut tx, claim).await?
    {
        let mut awaited = vec![claim.object_uid];
        awaited.extend(members::mesh_of(&mut *tx, claim.object_uid).await?.map(|mesh| mesh.uid));
        let is_held_up = outages::holds_up(&mut *tx, &awaited).await?;
        return if is_held_up { Err(ProviderError::held_up(reason)) } else { Ok(Outcome::Waiting(reason)) };
    }
    objects::lock_with_neighbours(&mut tx, claim.object_uid).await?;
    let object = objects::get(&mut *tx, claim.object_uid).await?;
    let inputs = reconcile::inputs(&mut tx, &object).await?;
    let mut round = Round { number, claim, settings: &run.services.settings, object, inputs };

    let mut steps = round.steps(&mut tx).await?;
    let note = match steps.len() {
        0 => "nothing is left to do".to_owned(),
        1 => "1 step".to_owned(),
        count => format!("{count} steps"),
    };
    if !steps.is_empty() {
        steps.push(round.review(&steps, previous)?);
        if number > 1 {
            let taken = steps::of_job(&mut *tx, claim.job_id).await?.into_iter().map(|step| step.name).collect();
            NewStep::avoid_names(&mut steps, &taken);
        }
    }
    transitions::conclude_plan(&mut tx, claim, note, &steps).await?;
    tx.commit().await?;
    Ok(Outcome::Concluded)
}

/// What must be out of the way before a job may plan.
async fn obstacle(db: &mut PgConnection, claim: &Claim) -> Result<Option<String>> {
    if let Some(job) = jobs::predecessor(&mut *db, claim.object_uid, claim.job_id).await? {
        return Ok(Some(format!("waiting for the earlier job {job} to stop")));
    }
    if claim.job_action != JobAction::Delete {
        return Ok(None);
    }
    // A mesh that failed to leave, say because the cluster's API is dead, can finish once the cluster is gone.
    let mesh = members::mesh_of(db, claim.object_uid).await?.filter(|mesh| mesh.job_state != JobState::Failed);
    Ok(mesh.map(|mesh| format!("waiting for mesh {} to release the cluster", mesh.name)))
}

impl Round<'_> {
    /// No steps means that the job is done.
    async fn steps(&mut self, db: &mut PgConnection) -> Result<Vec<NewStep>> {
        let action = self.claim.job_action;
        if self.number == 1 && matches!(action, JobAction::DriftCheck | JobAction::Repair) {
            let inspections = self.inspections();
            if !inspections.is_empty() {
                return Ok(inspections);
            }
        }
        match action {
            JobAction::Sweep if self.number == 1 => self.sweep(db).await,
            JobAction::Sweep => Ok(Vec::new()),
            JobAction::DriftCheck => self.conclude_drift_check(db).await.map(|()| Vec::new()),
            JobAction::Delete if self.claim.options.hand_back => self.hand_back(db).await,
            // A cluster whose adoption never finished is still its owner's.
            JobAction::Delete if self.claim.options.orphan || self.object.is_being_adopted() => self.orphan(db).await,
            _ if self.is_yet_to_adopt() => self.adopt(db).await,
            JobAction::Apply | JobAction::Delete | JobAction::Repair | JobAction::Refresh | JobAction::Rotate => {
                self.advance(db).await
            }
        }
    }

    /// The step that plans again after `steps`. The same tasks twice are no circle as long as the settings and
    /// outputs that they work from move on.
    fn review(&self, steps: &[NewStep], previous: Option<String>) -> Result<NewStep> {
        let tasks: Vec<_> = steps.iter().map(|step| &step.task).collect();
        let state: Vec<_> = self.inputs.inventory.live().map(|entry| (&entry.config, entry.outputs())).collect();
        let this = Some(digest_of(&(tasks, state)));
        if this == previous || self.number >= MOST_ROUNDS {
            let names: Vec<_> = steps.iter().map(|step| step.name.as_str()).collect();
            return Err(ProviderError::internal(format!(
                "the job does not converge, as these steps are planned again and again: {}",
                names.join(", ")
            )));
        }
        Ok(NewStep::new("review", StepAction::Plan, Task::Plan { round: self.number + 1, previous: this }).after(steps))
    }
}
