//! When the work that nobody asks for falls due, and when history goes.

use std::time::Duration;

use meshwright_core::job::{Job, JobAction, JobOptions};
use meshwright_store::retries::Delays;
use meshwright_store::{events, jobs, lifetimes, objects, retention, retries, schedule, sweeps};
use meshwright_testing::Database;
use serde_json::json;

use crate::worker::{DAY, HOUR, add, add_ready, fail, succeed};

#[tokio::test]
async fn drift_checks_and_revisits_fall_due_once_and_only_for_an_idle_object() {
    let db = Database::new().await;
    let (idle, unscheduled) = (add_ready(&db, "idle", json!({})).await, add_ready(&db, "other", json!({})).await);
    let busy = add(&db, "busy").await.object_uid;
    let (mut connection, now) = (db.connection().await, lifetimes::now(db.pool()).await.unwrap());
    for uid in [idle, busy] {
        schedule::set(&mut connection, uid, Some(HOUR), Some(now + HOUR)).await.unwrap();
    }
    schedule::set(&mut connection, unscheduled, None, None).await.unwrap();
    let mut due = async || {
        let checks = schedule::take_due_drift_checks(&mut connection, DAY, 10).await.unwrap();
        (checks, schedule::take_due_revisits(&mut connection, DAY).await.unwrap())
    };
    assert_eq!(due().await, (vec![], vec![]));
    db.advance(HOUR).await;
    assert_eq!(due().await, (vec![idle], vec![idle]));
    assert_eq!(due().await, (vec![], vec![]));

    schedule::adopt_unscheduled(db.pool(), HOUR).await.unwrap();
    db.advance(HOUR).await;
    assert_eq!(due().await, (vec![unscheduled], vec![]));
}

#[tokio::test]
async fn the_services_own_failed_job_is_retried_with_growing_pauses_but_not_a_persons() {
    let db = Database::new().await;
    let fail_to = async |name, action, preflight| {
        let uid = add_ready(&db, name, json!({})).await;
        let job = db.supersede(uid, action, &JobOptions { preflight, ..JobOptions::default() }).await;
        fail(&db, &job).await;
        job
    };
    fail(&db, &add(&db, "created").await).await;
    fail_to("edited", JobAction::Apply, true).await;
    fail_to("deleted", JobAction::Delete, false).await;
    fail_to("repaired", JobAction::Repair, false).await;
    let own = fail_to("kept-up", JobAction::Apply, false).await;

    let delay = Duration::from_mins(20);
    let due = async || retries::due(db.pool(), Delays { job: delay, sweep: delay }, None).await.unwrap();
    for _ in 0..2 {
        assert_eq!(due().await, []);
        db.advance(delay).await;
        assert_eq!(due().await, [(own.id, own.object_uid)]);
        retries::count(&mut *db.connection().await, own.id, own.id).await.unwrap();
    }
}

#[tokio::test]
async fn a_tombstone_is_swept_later_and_again_with_growing_pauses_until_that_succeeds() {
    let db = Database::new().await;
    let uid = add_ready(&db, "shop", json!({})).await;
    objects::remove(&mut *db.connection().await, uid, Some(HOUR)).await.unwrap();
    let is_due_after = async |time| {
        sweeps::reschedule(db.pool(), HOUR, DAY * 30).await.unwrap();
        db.advance(time).await;
        schedule::take_due_sweeps(&mut *db.connection().await).await.unwrap() == [uid]
    };
    for pause in [HOUR, HOUR, HOUR * 2] {
        assert_eq!((is_due_after(pause / 2).await, is_due_after(pause / 2).await), (false, true), "{pause:?}");
        fail(&db, &db.enqueue(uid, JobAction::Sweep).await).await;
    }
    succeed(&db, &db.enqueue(uid, JobAction::Sweep).await).await;
    assert!(!is_due_after(DAY).await);
}

#[tokio::test]
async fn old_jobs_and_tombstones_are_pruned_but_not_the_job_that_an_object_follows() {
    let db = Database::new().await;
    let first = add(&db, "kept").await;
    let last = db.supersede(first.object_uid, JobAction::Apply, &JobOptions::default()).await;
    succeed(&db, &last).await;
    let check = db.enqueue(first.object_uid, JobAction::DriftCheck).await;
    succeed(&db, &check).await;
    let of_tombstone = add(&db, "gone").await;
    succeed(&db, &of_tombstone).await;
    objects::remove(&mut *db.connection().await, of_tombstone.object_uid, None).await.unwrap();

    let exists = async |job: &Job| jobs::get(db.pool(), job.id).await.unwrap().is_some();
    let kept_after = async |time| {
        db.advance(time).await;
        assert!(!retention::prune(db.pool(), DAY * 30).await.unwrap());
        [exists(&check).await, exists(&first).await, exists(&of_tombstone).await, exists(&last).await]
    };
    assert_eq!(kept_after(HOUR).await, [true, true, true, true]);
    assert_eq!(kept_after(DAY).await, [false, true, true, true]);
    assert_eq!(kept_after(DAY * 30).await, [false, false, false, true]);
    assert!(objects::get(db.pool(), of_tombstone.object_uid).await.is_err());
    assert!(db.steps(&first).await.is_empty() && events::after(db.pool(), first.id, 0, 1).await.unwrap().is_empty());
}
