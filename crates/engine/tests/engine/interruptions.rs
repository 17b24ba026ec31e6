//! A step whose job is stopped, or whose worker is, in the middle of a call.

use std::sync::Arc;
use std::time::SystemTime;

use meshwright_core::inventory::{Entry, EntryId};
use meshwright_core::job::{JobAction, JobState};
use meshwright_engine::mutation::under_lease;
use meshwright_provider::{Class, Context, Purpose};
use meshwright_store::{schedule, steps};
use meshwright_testing::eventually;
use serde_json::json;

use crate::harness::{Call, Fault, LEASE, SETTLE_TIME, Status, World, base_and_clone, disks};

#[tokio::test]
async fn a_cancel_sees_the_call_in_flight_through_and_a_retry_goes_on_from_there() {
    let world = World::new().await;
    world.cloud.script(Call::Create, "base", [Fault::HoldRequest]);
    world.cloud.create_as("base", Status::Unlisted);
    let job = world.apply(base_and_clone(1)).await;
    world.cloud.holds_a_call().await;
    world.db.cancel(&job).await;
    world.cloud.release();
    world.is_idle().await;
    assert_eq!(world.db.job(&job).await.state, JobState::Cancelled);
    assert_eq!(world.entry("base").await.cloud_id.unwrap(), "base-1");

    world.cloud.set_status("base", Status::Ready);
    world.succeeds(&world.retry(&job).await).await;
    assert_eq!(world.cloud.mutations(), ["create base", "create clone"]);
}

#[tokio::test]
async fn no_call_begins_after_a_cancel() {
    let world = World::new().await;
    world.cloud.script(Call::Observe, "data", [Fault::HoldReply]);
    let job = world.apply(disks(&["data"])).await;
    world.cloud.holds_a_call().await;
    world.db.cancel(&job).await;
    world.cloud.release();
    world.is_idle().await;
    assert!(world.cloud.mutations().is_empty());
}

#[tokio::test]
async fn a_delete_plans_only_after_the_call_in_flight_and_removes_what_that_made() {
    let world = World::new().await;
    world.cloud.script(Call::Create, "data", [Fault::HoldRequest]);
    world.apply(disks(&["data"])).await;
    world.cloud.holds_a_call().await;
    let delete = world.delete().await;
    world.waits(&delete, "plan", "the earlier job").await;
    world.cloud.release();
    world.succeeds(&delete).await;
    assert_eq!(world.cloud.mutations(), ["create data", "delete data-1"]);
}

#[tokio::test]
async fn a_replica_that_stops_hands_its_steps_back_without_waiting_for_the_lease() {
    let mut world = World::new().await;
    world.cloud.script(Call::Create, "data", [Fault::HoldReply]);
    let job = world.apply(disks(&["data"])).await;
    world.cloud.holds_a_call().await;
    world.stop_replica().await;
    world.start_replica();
    world.succeeds(&job).await;
    assert_eq!(world.cloud.mutations(), ["create data"]);
}

#[tokio::test]
async fn a_delete_finds_what_a_crashed_replica_made_but_never_recorded() {
    let mut world = World::new().await;
    world.cloud.script(Call::Create, "data", [Fault::HoldReply]);
    world.apply(disks(&["data"])).await;
    world.cloud.holds_a_call().await;
    world.start_replica();
    let delete = world.delete().await;
    world.waits(&delete, "plan", "the earlier job").await;
    assert_eq!(world.entry("data").await.cloud_id, None);

    world.db.advance(LEASE).await;
    world.succeeds(&delete).await;
    assert_eq!(world.cloud.mutations(), ["create data", "delete data-1"]);
}

#[tokio::test]
async fn a_worker_that_lost_its_lease_records_nothing_and_has_its_late_copy_swept() {
    let world = World::new().await;
    world.cloud.script(Call::Create, "data", [Fault::HoldRequest]);
    let job = world.apply(disks(&["data"])).await;
    world.cloud.holds_a_call().await;
    world.db.advance(LEASE).await;
    world.succeeds(&job).await;
    let (entry, steps) = (world.entry("data").await, json!(world.db.steps(&job).await));

    world.cloud.release();
    eventually("a sweep to fall due", async || {
        world.db.advance(SETTLE_TIME).await;
        schedule::take_due_sweeps(&mut *world.db.connection().await).await.unwrap().pop()
    })
    .await;
    assert_eq!(world.cloud.ids(), ["data-1", "data-2"]);
    assert_eq!((world.entry("data").await, json!(world.db.steps(&job).await)), (entry, steps));
    world.run(JobAction::Sweep).await;
    assert_eq!(world.cloud.ids(), ["data-1"]);
}

#[tokio::test]
async fn a_worker_that_wakes_from_a_freeze_sends_its_call_only_if_it_still_holds_the_step() {
    let mut world = World::new().await;
    world.stop_replica().await;
    world.apply(disks(&[])).await;
    let lost = steps::claim(world.db.pool(), 1, LEASE).await.unwrap().remove(0);
    world.db.advance(LEASE).await;
    let held = steps::claim(world.db.pool(), 1, LEASE).await.unwrap().remove(0);

    for (claim, expected) in [(lost, (false, Err(Class::Interrupted))), (held, (true, Ok(())))] {
        let entry = Entry::new(EntryId { key: "data".into(), incarnation: 1 }, "test/disk", json!({}), false);
        let cx = Context::new(Arc::clone(&world.services), Arc::new(claim), Purpose::Converge, entry);
        let mut is_sent = false;
        let call = async {
            is_sent = true;
            Ok(())
        };
        let result = under_lease(&cx, SystemTime::now() - LEASE / 2, call).await;
        assert_eq!((is_sent, result.map_err(|error| error.class)), expected);
    }
}
