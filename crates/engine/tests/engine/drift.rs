//! What was changed behind the service's back.

use std::collections::BTreeSet;

use meshwright_core::inventory::{Difference, Drift};
use meshwright_core::job::JobAction;
use meshwright_store::jobs;
use serde_json::json;

use crate::harness::{Disk, SETTLE_TIME, Status, World, disks, only};

fn changed(field: &str, wanted: impl serde::Serialize, actual: impl serde::Serialize) -> Option<Drift> {
    Some(Drift::Changed(vec![Difference { field: field.into(), wanted: json!(wanted), actual: json!(actual) }]))
}

#[tokio::test]
async fn a_drift_check_records_what_differs_and_changes_nothing() {
    let world = World::new().await;
    world.provision(disks(&["busy", "grown", "missing", "unhealthy"])).await;
    world.cloud.set_status("busy", Status::Busy);
    world.cloud.state().item("grown-1").settings["size"] = json!(50);
    world.cloud.state().items.remove("missing-1");
    world.cloud.set_status("unhealthy", Status::Unhealthy);
    let mutations = world.cloud.mutations();

    let check = world.db.enqueue(world.shop(), JobAction::DriftCheck).await;
    world.waits(&check, "busy", "it is busy").await;
    world.cloud.set_status("busy", Status::Ready);
    world.waits(&check, "missing", "waiting for the cloud to list it").await;
    world.db.advance(SETTLE_TIME).await;
    world.succeeds(&check).await;

    assert_eq!(world.entry("busy").await.drift, None);
    assert_eq!(world.entry("grown").await.drift, changed("size", 0, 50));
    assert_eq!(world.entry("missing").await.drift, Some(Drift::Missing));
    assert_eq!(world.entry("unhealthy").await.drift, changed("health", "ready", "Degraded: it is degraded"));
    assert_eq!(world.cloud.mutations(), mutations);
}

#[tokio::test]
async fn an_edit_needs_consent_to_undo_a_change_by_hand_only_if_that_loses_something() {
    let world = World::new().await;
    let labelled = |label| only("data", Disk { size: 10, label, ..Disk::default() });
    let size = || world.cloud.state().item("data-1").settings["size"].clone();
    world.provision(labelled(1)).await;
    world.cloud.state().item("data-1").settings["size"] = json!(5);
    world.provision(labelled(2)).await;
    assert_eq!(size(), 10);

    world.cloud.state().item("data-1").settings["size"] = json!(50);
    let edit = world.apply(labelled(3)).await;
    let error = world.fails(&edit).await;
    assert_eq!((error.code.as_str(), error.retryable), ("ConsentRequired", false));
    assert!(error.message.contains("shrinking it loses data"), "{error:?}");
    assert_eq!(size(), 50);
    assert_eq!(world.entry("data").await.drift, changed("size", 10, 50), "the next plan must name it");

    jobs::set_consent(&mut *world.db.connection().await, edit.id, &BTreeSet::from(["data".into()])).await.unwrap();
    world.succeeds(&world.retry(&edit).await).await;
    assert_eq!(size(), 10);
}
