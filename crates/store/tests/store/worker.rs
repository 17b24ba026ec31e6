//! Does by hand what a worker does.

use std::sync::Arc;
use std::time::Duration;

use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::{Entry, EntryId};
use meshwright_core::job::{Job, StepAction, StepError};
use meshwright_core::object::Published;
use meshwright_core::plan::{NewStep, Task};
use meshwright_store::steps::Claim;
use meshwright_store::transitions::Transition;
use meshwright_store::{objects, steps, transitions};
use meshwright_testing::{Database, cluster};
use serde_json::{Value, json};

pub const HOUR: Duration = Duration::from_hours(1);
pub const DAY: Duration = Duration::from_hours(24);
pub const LEASE: Duration = DAY;

/// Stores a cluster, and gives its first job.
pub async fn add(db: &Database, name: &str) -> Job {
    db.add(&cluster(name, json!({}))).await
}

/// Stores a cluster whose first job has succeeded.
pub async fn add_ready(db: &Database, name: &str, spec: Value) -> ObjectUid {
    let job = db.add(&cluster(name, spec)).await;
    succeed(db, &job).await;
    job.object_uid
}

/// All steps that are due, in the order of their names.
pub async fn claim_all(db: &Database) -> Vec<Arc<Claim>> {
    let mut claims = steps::claim(db.store.queue(), 100, LEASE).await.unwrap();
    claims.sort_by(|one, other| one.step_name.cmp(&other.step_name));
    claims.into_iter().map(Arc::new).collect()
}

/// The one step that is due.
pub async fn claim(db: &Database) -> Arc<Claim> {
    let [claim] = claim_all(db).await.try_into().unwrap();
    claim
}

pub async fn record(db: &Database, claim: &Arc<Claim>, transition: Transition) {
    transitions::record(db.store.queue(), &[(Arc::clone(claim), transition)]).await.unwrap();
}

/// Ends the planning step of `job`, which must be the only step that is due.
pub async fn plan(db: &Database, job: &Job, steps: &[NewStep]) {
    let claim = claim(db).await;
    assert_eq!(claim.job_id, job.id);
    transitions::conclude_plan(&mut *db.connection().await, &claim, "planned".to_owned(), steps).await.unwrap();
}

pub async fn succeed(db: &Database, job: &Job) {
    plan(db, job, &[]).await;
    let (mut connection, published) = (db.connection().await, Published::default());
    objects::publish(&mut connection, job.object_uid, &published, Some(job.generation)).await.unwrap();
}

/// Fails the only step that is due, which must be of `job`.
pub async fn fail(db: &Database, job: &Job) {
    let claim = claim(db).await;
    assert_eq!(claim.job_id, job.id);
    record(db, &claim, failed()).await;
}

pub fn failed() -> Transition {
    let (code, message) = ("AccessDenied".to_owned(), "not in this account".to_owned());
    Transition::Failed(StepError { code, message, request_id: None, retryable: true, step: None })
}

/// It removes the resource `name`.
pub fn step(name: &str, after: &[&str]) -> NewStep {
    let depends_on = after.iter().map(|name| name.to_string()).collect();
    NewStep { depends_on, ..NewStep::new(name, StepAction::Delete, Task::Remove(entry(name).id)) }
}

pub fn entry(key: &str) -> Entry {
    Entry::new(EntryId { key: key.into(), incarnation: 1 }, "test/disk", json!({}), false)
}
