//! The planning steps of a job. Each round adds steps and a review that follows them, or ends the job.
//!
//! A round is one transaction under the object's lock, so it sees one spec and is adopted whole or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};
use sqlx::PgConnection;

use super::step::{Outcome, Run};
use crate::blueprint::{Blueprint, Inputs, Pins};
use crate::crypto::digest;
use crate::graph::{Role, is_resolved, without_references};
use crate::inventory::{Drift, Entry, EntryState, Inventory};
use crate::job::{JobAction, JobOptions, JobState, StepAction};
use crate::object::{Object, Phase, Published};
use crate::plan::{NewStep, Plan, Task};
use crate::planning::{self, kinds};
use crate::provider::{Failure, Result};
use crate::spec::{Fault, Kind, Spec};
use crate::store::{inventory, jobs, members, objects, steps, transitions};

/// Far more than the longest upgrade takes.
const MOST_ROUNDS: u32 = 500;

pub async fn plan(run: &mut Run, round: u32, previous: Option<String>) -> Result<Outcome> {
    run.patience = Duration::from_hours(24);
    let claim = &run.claim;
    let mut tx = run.services.store.pool().begin().await?;
    if round == 1
        && let Some(reason) = obstacle(&mut tx, run).await?
    {
        return Ok(Outcome::Waiting(reason));
    }
    let members = members::of_mesh(&mut *tx, claim.object_uid).await?;
    let locked: Vec<_> = members.iter().map(|cluster| cluster.uid).chain([claim.object_uid]).collect();
    objects::lock(&mut tx, &locked).await?;
    let object = objects::get(&mut *tx, claim.object_uid).await?;
    let mut inputs = planning::inputs(&mut tx, &object).await?;

    let mut steps = match (claim.job_action, round) {
        (JobAction::DriftCheck | JobAction::Repair, 1) if !inspections(&inputs.inventory).is_empty() => {
            inspections(&inputs.inventory)
        }
        (JobAction::Sweep, 1) => vec![sweep()],
        (JobAction::DriftCheck | JobAction::Sweep, _) => Vec::new(),
        _ => {
            let reopened = reopen(claim.job_action, round, &mut inputs);
            inventory::overwrite(&mut tx, object.uid, &reopened).await?;
            advance(&mut tx, run, &object, &inputs, round).await?
        }
    };

    let note = match steps.len() {
        0 => "nothing is left to do".to_owned(),
        1 => "1 step".to_owned(),
        count => format!("{count} steps"),
    };
    if !steps.is_empty() {
        let this =
            digest(json!(steps.iter().map(|step| &step.task).collect::<Vec<_>>()).to_string() + &settings_of(&inputs));
        if previous.as_ref() == Some(&this) || round >= MOST_ROUNDS {
            let names: Vec<_> = steps.iter().map(|step| step.name.as_str()).collect();
            return Err(Failure::internal(format!("these steps keep coming back: {}", names.join(", "))));
        }
        let review = Task::Plan { round: round + 1, previous: Some(this) };
        steps.push(NewStep::new("review", StepAction::Plan, review).after(&steps));
        if round > 1 {
            let taken = steps::of_job(&mut *tx, claim.job_id).await?.into_iter().map(|step| step.name).collect();
            NewStep::avoid_names(&mut steps, &taken);
        }
    }
    transitions::conclude_plan(&mut tx, claim, note, &steps).await?;
    tx.commit().await?;
    Ok(Outcome::Concluded)
}

/// What must be out of the way before a job may plan.
async fn obstacle(db: &mut PgConnection, run: &Run) -> Result<Option<String>> {
    let claim = &run.claim;
    if let Some(job) = jobs::predecessor(&mut *db, claim.object_uid, claim.job_id).await? {
        return Ok(Some(format!("waiting for job {job} to let go of the object")));
    }
    if claim.job_action != JobAction::Delete {
        return Ok(None);
    }
    // A mesh that failed to leave, say because the cluster's API is dead, can finish once the cluster is gone.
    let mesh = members::mesh_of(db, claim.object_uid).await?.filter(|mesh| mesh.job_state != JobState::Failed);
    Ok(mesh.map(|mesh| format!("waiting for mesh {} to let go of the cluster", mesh.name)))
}

fn sweep() -> NewStep {
    NewStep::new("sweep", StepAction::Sweep, Task::Sweep)
}

fn inspections(inventory: &Inventory) -> Vec<NewStep> {
    let current = inventory.live().filter(|entry| inventory.current(&entry.id.key).is_some_and(|it| it.id == entry.id));
    current
        .filter(|entry| entry.was_ready && kinds(&entry.kind).role != Role::Check)
        .map(|entry| {
            NewStep::new(format!("inspect: {}", entry.id.key), StepAction::Inspect, Task::Inspect(entry.id.clone()))
        })
        .collect()
}

/// Marks as unfinished what a repair or a refresh is to go over, and returns those entries.
fn reopen(action: JobAction, round: u32, inputs: &mut Inputs) -> Vec<Entry> {
    if (action, round) == (JobAction::Refresh, 1) {
        inputs.pins = Pins::default();
    }
    let state = |entry: &Entry| match (action, round, &entry.drift) {
        (JobAction::Repair, 2, Some(Drift::Missing)) => Some(EntryState::Missing),
        (JobAction::Repair, 2, Some(Drift::Changed(_))) => Some(EntryState::Pending),
        (JobAction::Refresh, 1, _) if kinds(&entry.kind).role == Role::Lookup => Some(EntryState::Pending),
        _ => None,
    };
    let wanted = inputs.inventory.all().filter(|entry| entry.is_wanted());
    let reopened: Vec<Entry> =
        wanted.filter_map(|entry| Some(Entry { state: state(entry)?, ..entry.clone() })).collect();
    for entry in &reopened {
        inputs.inventory.put(entry.clone());
    }
    reopened
}

/// Adopts the plan of the first stage that has anything to do. With none, the object is done.
async fn advance(
    db: &mut PgConnection,
    run: &Run,
    object: &Object,
    inputs: &Inputs,
    round: u32,
) -> Result<Vec<NewStep>> {
    let blueprint = planning::draw(object, inputs, &run.services.settings)?.map_err(refusal)?;
    let (mut steps, mut bookkeeping) = (Vec::new(), Vec::new());
    for stage in &blueprint.stages {
        let plan = Plan::new(&stage.graph, &inputs.inventory, &kinds).map_err(refusal)?;
        steps = plan.steps(&stage.name);
        let is_done = plan.is_empty();
        bookkeeping = plan.bookkeeping;
        if !is_done {
            break;
        }
    }
    inventory::overwrite(db, object.uid, &bookkeeping).await?;

    if object.deleted_at.is_none() {
        let is_done = steps.is_empty();
        let published = publication(&blueprint, inputs, &object.published, is_done);
        objects::publish(db, object.uid, &published, is_done.then_some(object.generation)).await?;
    } else if round == 1 || !steps.is_empty() {
        steps.push(sweep().after(&steps));
    }
    if steps.is_empty() {
        release_members(db, object).await?;
        if object.deleted_at.is_some() {
            objects::remove(db, object.uid, run.services.settings.sweep_delay).await?;
        }
    }
    Ok(steps)
}

fn publication(blueprint: &Blueprint, inputs: &Inputs, before: &Published, is_done: bool) -> Published {
    let known = |values: &BTreeMap<String, Value>| {
        let resolved = values.iter().map(|(name, value)| (name.clone(), inputs.inventory.resolve(value)));
        let shown = resolved.map(|(name, value)| (name, without_references(&value, &Value::Null)));
        shown.filter(|(_, value)| !value.is_null()).collect()
    };
    let exports = blueprint.exports.as_ref().map(|exports| inputs.inventory.resolve(&json!(exports)));
    Published {
        pins: blueprint.pins.clone(),
        resolved: known(&blueprint.resolved),
        outputs: known(&blueprint.outputs),
        exports: exports.filter(|exports| is_done && is_resolved(exports)).or_else(|| before.exports.clone()),
        met_needs: if is_done { inputs.needs.clone() } else { before.met_needs.clone() },
        warnings: blueprint.warnings.clone(),
    }
}

/// A mesh that is done lets go of the clusters that it no longer names. A cluster that met a need which
/// the mesh never came to record, and so never withdrew, is planned again.
async fn release_members(db: &mut PgConnection, mesh: &Object) -> Result<()> {
    if mesh.kind != Kind::Mesh {
        return Ok(());
    }
    let staying: BTreeSet<String> = match mesh.typed_spec()? {
        Spec::Mesh(spec) if mesh.deleted_at.is_none() => spec.members.into_keys().collect(),
        _ => BTreeSet::new(),
    };
    for cluster in members::of_mesh(&mut *db, mesh.uid).await? {
        if !staying.contains(&cluster.name) {
            members::release(db, cluster.uid).await?;
        }
        if cluster.phase() == Phase::Ready && members::needs(db, &cluster).await? != cluster.published.met_needs {
            jobs::enqueue(db, cluster.uid, JobAction::Apply, &JobOptions::default()).await?;
        }
    }
    Ok(())
}

/// The same tasks are no circle as long as the settings and outputs that they work from move on.
fn settings_of(inputs: &Inputs) -> String {
    json!(inputs.inventory.live().map(|entry| (&entry.config, &entry.outputs)).collect::<Vec<_>>()).to_string()
}

fn refusal(faults: Vec<Fault>) -> Failure {
    let faults: Vec<_> = faults.iter().map(|fault| format!("{}: {}", fault.path, fault.message)).collect();
    Failure::fatal("InvalidSpec", faults.join("; "))
}
