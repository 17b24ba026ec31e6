//! One writer for each object: superseding, cancelling and retrying its jobs.

use std::collections::BTreeSet;

use meshwright_core::job::{JobAction, JobOptions, JobState, StepState};
use meshwright_store::jobs::RetryRefusal;
use meshwright_store::transitions::Transition;
use meshwright_store::{StoreError, inventory, jobs, unasked};
use meshwright_testing::Database;
use serde_json::json;

use crate::worker::{add, add_ready, claim, entry, fail, plan, record, step};

#[tokio::test]
async fn a_superseded_job_may_record_its_call_in_flight_and_holds_up_its_successor_until_then() {
    let db = Database::new().await;
    let old = add(&db, "shop").await;
    plan(&db, &old, &[step("data", &[])]).await;
    let in_flight = claim(&db).await;
    let new = db.supersede(old.object_uid, JobAction::Delete, &JobOptions::default()).await;
    let stopped = db.job(&old).await;
    assert_eq!((stopped.state, stopped.superseded_by), (JobState::Cancelled, Some(new.id)));
    assert_eq!(db.object(old.object_uid).await.job_id, new.id);

    let next_call = inventory::save_if_job_is_live(db.pool(), &in_flight, &entry("data")).await;
    assert!(matches!(next_call, Err(StoreError::ClaimLost)));
    inventory::save(db.pool(), &in_flight, &entry("data")).await.unwrap();
    let predecessor = async || jobs::predecessor(db.pool(), new.object_uid, new.id).await.unwrap();
    assert_eq!(predecessor().await, Some(old.id));
    record(&db, &in_flight, Transition::Succeeded(None)).await;
    assert_eq!(predecessor().await, None);
    assert_eq!(db.step(&old, "data").await.state, StepState::Cancelled);
}

#[tokio::test]
async fn a_retry_goes_on_from_the_steps_that_did_not_succeed() {
    let db = Database::new().await;
    let job = add(&db, "shop").await;
    plan(&db, &job, &[step("a", &[]), step("b", &["a"]), step("c", &["b"])]).await;
    record(&db, &claim(&db).await, Transition::Succeeded(None)).await;
    fail(&db, &job).await;

    let retried = db.retry(&job).await.unwrap();
    assert_eq!((retried.state, retried.error, retried.finished_at), (JobState::Running, None, None));
    let again = claim(&db).await;
    assert_eq!(again.step_name, "b");
    record(&db, &again, Transition::Succeeded(None)).await;
    assert_eq!(claim(&db).await.step_name, "c");
}

#[tokio::test]
async fn only_the_last_job_of_an_idle_object_can_be_retried() {
    let db = Database::new().await;
    let job = add(&db, "shop").await;
    assert!(matches!(db.retry(&job).await, Err(RetryRefusal::NotStopped)));
    assert_eq!((db.cancel(&job).await, db.cancel(&job).await), (true, false));

    let check = db.enqueue(job.object_uid, JobAction::DriftCheck).await;
    assert!(matches!(db.retry(&job).await, Err(RetryRefusal::ObjectBusy(id)) if id == check.id));
    db.cancel(&check).await;
    assert_eq!(db.retry(&job).await.unwrap().state, JobState::Queued);

    let newer = db.supersede(job.object_uid, JobAction::Apply, &JobOptions::default()).await;
    assert!(matches!(db.retry(&job).await, Err(RetryRefusal::Outdated(id)) if id == newer.id));
}

#[tokio::test]
async fn consent_passes_on_from_a_failed_job_but_not_from_a_cancelled_one() {
    let db = Database::new().await;
    let (job, allowed) = (add(&db, "shop").await, BTreeSet::from(["data".into()]));
    jobs::set_consent(&mut *db.connection().await, job.id, &allowed).await.unwrap();
    fail(&db, &job).await;
    let refresh = db.enqueue(job.object_uid, JobAction::Refresh).await;
    assert_eq!(jobs::consent(db.pool(), refresh.id).await.unwrap(), Some(allowed));

    db.cancel(&refresh).await;
    assert_eq!(db.enqueue(job.object_uid, JobAction::Refresh).await.consent, Some(BTreeSet::new()));
    let delete = db.supersede(job.object_uid, JobAction::Delete, &JobOptions::default()).await;
    assert_eq!(jobs::consent(db.pool(), delete.id).await.unwrap(), None);
}

#[tokio::test]
async fn a_job_that_nobody_asked_for_does_not_resume_one_that_was_cancelled() {
    let db = Database::new().await;
    let uid = add_ready(&db, "shop", json!({})).await;
    let start = async || {
        let before = db.object(uid).await;
        unasked::start(&mut *db.connection().await, &before, JobAction::Repair, "the repair").await.unwrap();
        db.object(uid).await
    };
    let repair = jobs::get(db.pool(), start().await.job_id).await.unwrap().unwrap();
    assert_eq!(repair.action, JobAction::Repair);

    db.cancel(&repair).await;
    start().await;
    let object = start().await;
    assert_eq!(object.job_id, repair.id);
    let [warning] = object.published.warnings.try_into().unwrap();
    assert!(warning.starts_with("the repair waits"));
}
