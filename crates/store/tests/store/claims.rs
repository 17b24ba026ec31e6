//! Who holds a step or a monitor, and for how long.

use meshwright_core::job::StepState;
use meshwright_store::transitions::Transition;
use meshwright_store::{StoreError, adoptions, inventory, monitors, steps, transitions};
use meshwright_testing::{Database, cluster};
use serde_json::json;

use crate::worker::{HOUR, LEASE, add, claim, claim_all, entry, plan, record, step};

#[tokio::test]
async fn workers_that_claim_together_get_each_step_once() {
    let db = Database::new().await;
    let names: Vec<_> = (10..70).map(|number| number.to_string()).collect();
    plan(&db, &add(&db, "shop").await, &Vec::from_iter(names.iter().map(|name| step(name, &[])))).await;

    let worker = async |_| {
        let mut taken = Vec::new();
        loop {
            let claims = steps::claim(db.store.queue(), 2, LEASE).await.unwrap();
            if claims.is_empty() {
                return taken;
            }
            taken.extend(claims.into_iter().map(|claim| claim.step_name));
        }
    };
    let mut taken = futures::future::join_all((0..4).map(worker)).await.concat();
    taken.sort();
    assert_eq!(taken, names);
}

#[tokio::test]
async fn teams_take_turns_whatever_the_backlog_of_one() {
    let db = Database::new().await;
    for (number, team) in [["crowd"; 10].as_slice(), &["few"; 2]].concat().into_iter().enumerate() {
        let mut document = cluster(&format!("shop-{number}"), json!({}));
        document.metadata.team = Some(team.to_owned());
        db.add(&document).await;
    }
    let claims = steps::claim(db.store.queue(), 4, LEASE).await.unwrap();
    let mut objects: Vec<_> = claims.iter().map(|claim| (claim.team.as_str(), claim.object_name.as_str())).collect();
    objects.sort();
    assert_eq!(objects, [("crowd", "shop-0"), ("crowd", "shop-1"), ("few", "shop-10"), ("few", "shop-11")]);
}

#[tokio::test]
async fn a_heartbeat_or_a_write_renews_a_lease_and_one_that_runs_out_is_taken_over() {
    let db = Database::new().await;
    let job = add(&db, "shop").await;
    let first = claim(&db).await;
    db.advance(LEASE - HOUR).await;
    steps::renew(db.pool(), &[(first.step_id, first.token)], LEASE).await.unwrap();
    db.advance(LEASE - HOUR).await;
    assert!(claim_all(&db).await.is_empty());
    inventory::save(db.pool(), &first, &entry("data")).await.unwrap();
    db.advance(LEASE - HOUR).await;
    assert!(claim_all(&db).await.is_empty());

    db.advance(HOUR).await;
    let second = claim(&db).await;
    assert_eq!((second.step_id, second.started_at, second.begins_attempt), (first.step_id, first.started_at, true));
    assert_eq!(db.step(&job, "plan").await.attempts, 2);
}

#[tokio::test]
async fn nothing_is_written_under_a_claim_that_was_taken_over() {
    let db = Database::new().await;
    let (job, data) = (add(&db, "shop").await, entry("data"));
    let stale = claim(&db).await;
    inventory::save(db.pool(), &stale, &data).await.unwrap();
    db.advance(LEASE).await;
    claim(&db).await;

    let writes = [
        inventory::save(db.pool(), &stale, &entry("late")).await,
        inventory::save_if_job_is_live(db.pool(), &stale, &entry("late")).await,
        inventory::save_secret(&db.store, &stale, &data.id, Some(&"late".into())).await,
        inventory::forget_entry(db.pool(), &stale, &data.id).await,
        adoptions::set_setback(db.pool(), &stale, None).await,
        transitions::conclude_plan(&mut *db.connection().await, &stale, "late".to_owned(), &[]).await,
    ];
    assert!(writes.iter().all(|write| matches!(write, Err(StoreError::ClaimLost))), "{writes:?}");
    record(&db, &stale, Transition::Succeeded(None)).await;
    steps::renew(db.pool(), &[(stale.step_id, stale.token)], LEASE * 2).await.unwrap();

    assert_eq!(db.step(&job, "plan").await.state, StepState::Pending);
    assert_eq!(Vec::from_iter(inventory::load(db.pool(), job.object_uid).await.unwrap().all()), [&data]);
    assert!(steps::next_due(db.pool()).await.unwrap().unwrap() <= LEASE);
}

#[tokio::test]
async fn a_monitor_loses_its_claim_to_a_step_that_takes_up_its_resource() {
    let db = Database::new().await;
    let (job, data) = (add(&db, "shop").await, entry("data"));
    plan(&db, &job, &[step("other", &[]), step("data", &["other"])]).await;
    let other = claim(&db).await;
    inventory::save(db.pool(), &other, &data).await.unwrap();
    monitors::add_all_of(db.pool(), &["test/disk"]).await.unwrap();
    let due = async || monitors::claim(db.pool(), 10, LEASE).await.unwrap();

    let check = due().await.remove(0);
    assert_eq!((&check.memo, &check.obstacle, check.has_step, check.is_removed), (&json!(null), &None, false, false));
    assert!(due().await.is_empty());
    monitors::renew(db.pool(), &check, LEASE).await.unwrap();
    record(&db, &other, Transition::Succeeded(None)).await;
    claim(&db).await;
    assert!(matches!(monitors::renew(db.pool(), &check, LEASE).await, Err(StoreError::ClaimLost)));

    monitors::release(db.pool(), &check, HOUR, &json!("memo"), Some("stuck")).await.unwrap();
    assert!(due().await.is_empty());
    db.advance(HOUR).await;
    let check = due().await.remove(0);
    assert_eq!((check.memo, check.obstacle.as_deref(), check.has_step), (json!("memo"), Some("stuck"), true));
}
