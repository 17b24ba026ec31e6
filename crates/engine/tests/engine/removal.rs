//! Deleting from any state, sweeping, and letting go without deleting.

use meshwright_core::inventory::EntryState;
use meshwright_core::job::{JobAction, JobOptions, StepState};

use crate::harness::{Call, Fault, SETTLE_TIME, Status, World, base_and_clone, denied, disks, transient};

#[tokio::test]
async fn dependants_are_deleted_first_and_nothing_while_it_is_busy() {
    let world = World::new().await;
    world.provision(base_and_clone(1)).await;
    world.cloud.set_status("clone", Status::Busy);
    let job = world.delete().await;
    world.waits(&job, "clone", "it is busy").await;
    world.cloud.looked_again("clone").await;
    assert_eq!(world.cloud.ids(), ["base-1", "clone-1"]);
    assert_eq!(world.entry("clone").await.state(), EntryState::Deleting);

    world.cloud.set_status("clone", Status::Unhealthy);
    world.succeeds(&job).await;
    assert_eq!(world.cloud.mutations()[2..], ["delete clone-1", "delete base-1"]);
    assert_eq!(world.entry("clone").await.state(), EntryState::Gone);
}

#[tokio::test]
async fn a_delete_believes_that_an_unanswered_create_made_nothing_only_after_the_settle_time() {
    let world = World::new().await;
    world.cloud.script(Call::Create, "lost", [Fault::LoseRequest]);
    world.cloud.script(Call::Create, "late", [Fault::LoseReply]);
    world.cloud.create_as("late", Status::TagUnlisted);
    let create = world.apply(disks(&["lost", "late"])).await;
    world.waits(&create, "lost", "went through").await;
    world.waits(&create, "late", "waiting for the tags").await;

    let job = world.delete().await;
    world.waits(&job, "late", "went through").await;
    world.cloud.set_status("late", Status::Ready);
    world.step_that(&job, "late", |step| step.state == StepState::Succeeded).await;
    world.waits(&job, "lost", "went through").await;
    world.db.advance(SETTLE_TIME).await;
    world.succeeds(&job).await;
    assert_eq!(world.cloud.mutations()[2..], ["delete late-1"]);
}

#[tokio::test]
async fn a_delete_never_takes_an_error_for_absence_and_spares_what_has_lost_our_tag() {
    let world = World::new().await;
    world.provision(disks(&["hidden", "taken"])).await;
    world.db.advance(SETTLE_TIME).await;
    world.cloud.state().item("taken-1").tag = None;
    world.cloud.refuse(Call::Observe, "hidden", denied());
    let job = world.delete().await;
    assert_eq!(world.fails(&job).await.step.unwrap(), "hidden");

    world.cloud.recover();
    world.succeeds(&world.retry(&job).await).await;
    assert_eq!(world.cloud.ids(), ["taken-1"]);
}

#[tokio::test]
async fn a_failed_create_is_discarded_unless_it_turns_out_to_run() {
    let world = World::new().await;
    world.cloud.create_as("failed", Status::CreateFailed);
    world.cloud.create_as("recovered", Status::CreateFailed);
    world.fails(&world.apply(disks(&["failed", "recovered"])).await).await;
    world.cloud.set_status("recovered", Status::Ready);

    assert_eq!(world.fails(&world.apply(disks(&[])).await).await.code, "MayBeInUse");
    assert_eq!(world.cloud.ids(), ["recovered-1"]);
    assert!(world.entry("recovered").await.may_be_in_use(), "the next plan must show the impact");
}

#[tokio::test]
async fn a_sweep_removes_what_a_late_call_made_after_the_object_was_deleted() {
    let world = World::new().await;
    world.provision(disks(&["data"])).await;
    let late = world.cloud.state().item("data-1").clone();
    world.succeeds(&world.delete().await).await;

    world.cloud.create_as("data", Status::Busy);
    world.cloud.state().add(late);
    let sweep = world.db.enqueue(world.shop(), JobAction::Sweep).await;
    world.waits(&sweep, "sweep", "removing a stray copy of data").await;
    assert_eq!(world.cloud.ids(), ["data-2"]);
    world.cloud.set_status("data", Status::Ready);
    world.succeeds(&sweep).await;
    assert!(world.cloud.ids().is_empty());
}

#[tokio::test]
async fn a_sweep_in_a_shaky_cloud_keeps_its_progress() {
    let world = World::with(|settings| settings.max_attempts = 1).await;
    world.provision(disks(&["clean", "shaky"])).await;
    let looks = || ["clean", "shaky"].map(|name| world.cloud.looks(name));
    let [clean, shaky] = looks();
    world.cloud.script(Call::Observe, "shaky", [Fault::Fail(transient())]);
    world.run(JobAction::Sweep).await;
    assert_eq!(looks(), [clean + 1, shaky + 2]);
}

#[tokio::test]
async fn orphaning_removes_the_tags_that_it_can_and_names_the_rest() {
    let world = World::new().await;
    world.provision(disks(&["data", "denied", "down"])).await;
    world.cloud.duplicate("data-1", |_| {});
    world.cloud.refuse(Call::Unmark, "denied", denied());
    world.cloud.refuse(Call::Unmark, "down", transient());
    let options = JobOptions { orphan: true, ..JobOptions::default() };
    let job = world.db.supersede(world.shop(), JobAction::Delete, &options).await;
    world.waits(&job, "unmark", "ownership tags from down").await;

    world.db.advance(SETTLE_TIME).await;
    let warning = "Meshwright's ownership tags stay on denied-1: AccessDenied: not in this account; \
                   Meshwright's ownership tags stay on down-1: Unavailable: try later";
    assert_eq!(world.succeeds(&job).await.warnings, [warning]);
    let is_tagged = ["data-1", "data-2", "denied-1", "down-1"].map(|id| world.cloud.state().item(id).tag.is_some());
    assert_eq!(is_tagged, [false, false, true, true]);
}
