//! Gathers what blueprints and the planner need from the database. Dry runs and jobs both go through here.

use meshwright_core::blueprint::{Blueprint, Inputs, Pins};
use meshwright_core::graph::{Graph, ResourceKind, Role};
use meshwright_core::inventory::{Drift, Entry, Event, Inventory};
use meshwright_core::job::JobAction;
use meshwright_core::object::Object;
use meshwright_core::plan::Preview;
use meshwright_core::settings::Settings;
use meshwright_istio::resources::membership::Member;
use meshwright_provider::marks;
use meshwright_provider::preflight::{Intent, Subject};
use meshwright_spec::{Kind, Spec, ValidationError};
use meshwright_store::{Result, inventory, jobs, members, secret_copies};
use serde_json::Value;
use sqlx::PgConnection;

use super::{hand_back, kinds, moves, peers, take_back};
use crate::blueprint;
use crate::platform::CATALOG;
use crate::reconcile::needs;

pub async fn inputs(db: &mut PgConnection, object: &Object) -> Result<Inputs> {
    let mut inputs = Inputs {
        name: object.name.clone(),
        now: chrono::Utc::now(),
        rotation: object.rotation,
        inventory: inventory::load(&mut *db, object.uid).await?,
        pins: object.published.pins.clone(),
        peers: peers::of(&mut *db, object).await?,
        secrets: secret_copies::newest(db, object.uid).await?,
        ..Inputs::default()
    };
    take_back::revive(object, &mut inputs.inventory);
    match object.kind {
        Kind::Cluster => inputs.needs = needs::of(db, object).await?,
        Kind::Mesh => {
            for cluster in members::of_mesh(db, object.uid).await? {
                follow_member(&mut inputs.inventory, &cluster);
                inputs.moved.extend(moves::follow(&mut inputs.inventory, &cluster));
                if let Spec::Cluster(spec) = cluster.typed_spec()? {
                    inputs.members.insert(cluster.name, *spec);
                }
            }
        }
    }
    Ok(inputs)
}

pub fn is_member(entry: &Entry) -> bool {
    entry.kind == Member::TRAITS.kind
}

/// Takes up what `cluster` exports now. If it was made again, all that the mesh had in it is then planned afresh.
fn follow_member(inventory: &mut Inventory, cluster: &Object) {
    let stands_for_it = |entry: &&Entry| is_member(entry) && entry.config["cluster"] == cluster.name.as_str();
    if let Some(mut entry) = { inventory.live().find(stands_for_it).cloned() }
        && let (Some(Value::Object(mut outputs)), Some(Value::Object(exports))) =
            (entry.outputs().cloned(), &cluster.published.exports)
    {
        outputs.extend(exports.clone());
        entry.set_outputs(outputs.into());
        inventory.put(entry);
    }
}

pub async fn subject(db: &mut PgConnection, object: &Object) -> Result<Subject> {
    let inputs = inputs(db, object).await?;
    let running = object.published.spec.as_ref().map(|spec| Spec::from_stored(object.kind, spec)).transpose()?;
    let intent = match object.deleted_at {
        None => Intent::Apply,
        Some(_) if is_orphaned(db, object).await? => Intent::Orphan,
        Some(_) => Intent::Delete,
    };
    Ok(Subject { uid: object.uid, team: object.team.clone(), intent, spec: object.typed_spec()?, running, inputs })
}

/// Whether the object's delete leaves all that it has. A cluster whose adoption never finished is still its owner's.
async fn is_orphaned(db: &mut PgConnection, object: &Object) -> Result<bool> {
    Ok(object.deleted_at.is_some() && (object.is_being_adopted() || jobs::options(db, object.job_id).await?.orphan))
}

/// The plan of such a delete. It removes marks and, where it hands the cluster back, what the spec added.
pub async fn orphaning(db: &mut PgConnection, object: &Object) -> Result<Option<Preview>> {
    if !is_orphaned(db, object).await? {
        return Ok(None);
    }
    let (mut staying, mut changes) = (inventory::load(&mut *db, object.uid).await?, Vec::new());
    if jobs::options(db, object.job_id).await?.hand_back {
        (changes, staying) = (hand_back::plan(&staying).changes(""), hand_back::staying(&staying));
    }
    let mut warnings = if object.is_being_adopted() { hand_back::notes(&staying) } else { Vec::new() };
    warnings.extend(marks::foresee_orphaning(&staying, &CATALOG));
    Ok(Some(Preview::new(changes, warnings)))
}

/// An object that is being deleted wants nothing.
pub fn draw(object: &Object, inputs: &Inputs, settings: &Settings) -> Result<Result<Blueprint, Vec<ValidationError>>> {
    if object.deleted_at.is_some() {
        let mut nothing = Blueprint::default();
        nothing.add_stage("", Graph::default());
        return Ok(Ok(nothing));
    }
    Ok(blueprint::draw(&object.typed_spec()?, inputs, settings))
}

/// Marks as unfinished what a repair or a refresh is to go over, and returns those entries.
pub fn reopen(inputs: &mut Inputs, action: JobAction) -> Vec<Entry> {
    if action == JobAction::Refresh {
        inputs.pins = Pins::default();
        inputs.is_refresh = true;
    }
    let event = |entry: &Entry| match (action, &entry.drift) {
        (JobAction::Repair, Some(Drift::Missing)) => Some(Event::Vanished),
        (JobAction::Repair, Some(Drift::Changed(_))) => Some(Event::Reopened),
        // Members are followed in every round, and looking one up would wait for an upgrade that waits for us.
        (JobAction::Refresh, _) if is_member(entry) => None,
        (JobAction::Refresh, _) if kinds(&entry.kind).role == Role::Lookup => Some(Event::Reopened),
        _ => None,
    };
    let wanted = inputs.inventory.all().filter(|entry| entry.is_wanted());
    let changed: Vec<Entry> = wanted.filter_map(|entry| Some(entry.after(event(entry)?))).collect();
    for entry in &changed {
        inputs.inventory.put(entry.clone());
    }
    changed
}

/// Runs `work` off the async workers, and keeps the transaction on `db` alive for as long as that takes.
pub async fn compute<T: Send + 'static>(db: &mut PgConnection, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let mut running = tokio::task::spawn_blocking(work);
    loop {
        match tokio::time::timeout(std::time::Duration::from_secs(1), &mut running).await {
            Ok(done) => return Ok(done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))),
            Err(_) => meshwright_store::locks::keep(db).await?,
        }
    }
}
