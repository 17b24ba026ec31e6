//! Further copies of a resource that carry its tag.

use meshwright_core::inventory::{Difference, Drift};
use meshwright_core::job::JobAction;
use serde_json::json;

use crate::harness::{Call, Fault, Status, World, denied, disks};

fn duplicates(ids: &[&str]) -> Option<Drift> {
    Some(Drift::Changed(vec![Difference { field: "duplicates".into(), wanted: json!([]), actual: json!(ids) }]))
}

#[tokio::test]
async fn the_stored_id_wins_over_copies_that_are_listed_sooner_and_only_idle_ones_go() {
    let world = World::new().await;
    world.cloud.create_as("data", Status::Unlisted);
    let job = world.apply(disks(&["data"])).await;
    world.waits(&job, "data", "went through").await;
    world.cloud.duplicate("data-1", |copy| (copy.status, copy.is_in_use) = (Status::Ready, true));
    world.cloud.duplicate("data-1", |copy| copy.status = Status::Ready);
    world.waits(&job, "data", "waiting for the cloud to list it").await;

    world.cloud.set_status("data", Status::Ready);
    world.succeeds(&job).await;
    assert_eq!(world.entry("data").await.cloud_id.unwrap(), "data-1");
    assert_eq!(world.cloud.ids(), ["data-1", "data-2"]);
    assert!(world.db.step(&job, "data").await.message.unwrap().ends_with("which stay: data-2"));

    world.succeeds(&world.delete().await).await;
    assert_eq!(world.cloud.mutations(), ["create data", "delete data-3", "delete data-2", "delete data-1"]);
}

#[tokio::test]
async fn without_a_stored_id_the_copy_that_is_in_use_is_kept() {
    let world = World::new().await;
    world.cloud.script(Call::Create, "data", [Fault::LoseReply]);
    world.cloud.create_as("data", Status::Unlisted);
    let job = world.apply(disks(&["data"])).await;
    world.waits(&job, "data", "went through").await;
    world.cloud.duplicate("data-1", |copy| copy.is_in_use = true);
    world.cloud.set_status("data", Status::Ready);

    world.succeeds(&job).await;
    assert_eq!(world.entry("data").await.outputs(), Some(&json!({ "id": "data-2" })));
    assert_eq!(world.cloud.ids(), ["data-2"]);
}

#[tokio::test]
async fn a_drift_check_deletes_an_idle_duplicate_and_reports_those_that_stay() {
    let world = World::new().await;
    world.provision(disks(&["data"])).await;
    world.cloud.duplicate("data-1", |copy| copy.is_in_use = true);
    world.cloud.duplicate("data-1", |_| {});
    world.cloud.refuse(Call::Delete, "data", denied());
    world.run(JobAction::DriftCheck).await;
    assert_eq!(world.entry("data").await.drift, duplicates(&["data-2", "data-3"]));

    world.cloud.recover();
    world.run(JobAction::DriftCheck).await;
    assert_eq!(world.entry("data").await.drift, duplicates(&["data-2"]));

    world.cloud.state().item("data-2").is_in_use = false;
    world.run(JobAction::DriftCheck).await;
    assert_eq!(world.entry("data").await.drift, None);
    assert_eq!(world.cloud.ids(), ["data-1"]);
}

#[tokio::test]
async fn after_a_restore_a_drift_check_deletes_no_duplicate() {
    let world = World::with(|settings| settings.restored = true).await;
    world.provision(disks(&["data"])).await;
    world.cloud.duplicate("data-1", |_| {});
    world.run(JobAction::DriftCheck).await;
    assert_eq!(world.entry("data").await.drift, duplicates(&["data-2"]));
    assert_eq!(world.cloud.mutations(), ["create data"]);
}
