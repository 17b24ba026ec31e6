//! Look, then act: how a resource is created and changed.

use meshwright_core::graph::Graph;
use meshwright_core::inventory::{EntryState, Operation};
use meshwright_core::job::{JobAction, StepState};
use serde_json::json;

use crate::harness::{Call, Cluster, Disk, Fault, Item, SETTLE_TIME, Status, World, base_and_clone, disks, only};

#[tokio::test]
async fn the_intent_is_stored_before_the_call_and_the_answer_after_it() {
    let world = World::new().await;
    world.cloud.script(Call::Create, "data", [Fault::HoldRequest]);
    world.cloud.create_as("data", Status::Unlisted);
    let job = world.apply(disks(&["data"])).await;
    world.cloud.holds_a_call().await;
    let entry = world.entry("data").await;
    assert!(entry.may_be_in_use() && entry.last_call_was(Operation::Create));
    assert_eq!((entry.intent.unwrap().answered, entry.cloud_id), (false, None));

    world.cloud.release();
    world.waits(&job, "data", "went through").await;
    let entry = world.entry("data").await;
    assert_eq!((entry.intent.unwrap().answered, entry.cloud_id.as_deref()), (true, Some("data-1")));

    world.cloud.set_status("data", Status::Ready);
    world.succeeds(&job).await;
    let entry = world.entry("data").await;
    assert_eq!((entry.state(), entry.outputs()), (EntryState::Ready, Some(&json!({ "id": "data-1" }))));
    assert_eq!(entry.intent, None);
}

#[tokio::test]
async fn a_lost_reply_makes_no_second_copy_although_the_resource_and_its_tag_show_late() {
    let world = World::new().await;
    world.cloud.script(Call::Create, "data", [Fault::LoseReply]);
    world.cloud.create_as("data", Status::Unlisted);
    let job = world.apply(disks(&["data"])).await;
    world.waits(&job, "data", "went through").await;
    world.cloud.set_status("data", Status::TagUnlisted);
    world.waits(&job, "data", "waiting for the tags of data-1").await;
    world.cloud.set_status("data", Status::Ready);
    world.succeeds(&job).await;
    assert_eq!(world.cloud.mutations(), ["create data"]);
}

#[tokio::test]
async fn an_unanswered_create_is_repeated_only_after_the_settle_time_and_with_the_same_token() {
    let world = World::new().await;
    world.cloud.script(Call::Create, "data", [Fault::LoseRequest]);
    let job = world.apply(disks(&["data"])).await;
    world.waits(&job, "data", "went through").await;
    world.db.advance(SETTLE_TIME / 2).await;
    world.cloud.looked_again("data").await;
    assert_eq!(world.cloud.mutations(), ["create data"]);

    world.db.advance(SETTLE_TIME / 2).await;
    world.succeeds(&job).await;
    assert_eq!(world.cloud.ids(), ["data-1"]);
    let [first, second] = world.cloud.state().tokens.clone().try_into().unwrap();
    assert_eq!(first, second);
}

#[tokio::test]
async fn a_create_or_an_update_that_is_accepted_without_effect_spends_an_attempt() {
    let world = World::with(|settings| settings.max_attempts = 1).await;
    for (call, size, reason) in [(Call::Create, 1, "went through"), (Call::Update, 2, "the change to show: size")] {
        world.cloud.script(call, "data", [Fault::Ignore]);
        let job = world.apply(only("data", Disk { size, ..Disk::default() })).await;
        world.waits(&job, "data", reason).await;
        world.db.advance(SETTLE_TIME).await;
        assert_eq!(world.fails(&job).await.code, "NoEffect");
        world.succeeds(&world.retry(&job).await).await;
    }
    assert_eq!(world.cloud.mutations(), ["create data", "create data", "update data-1", "update data-1"]);
    let [first, second] = world.cloud.state().tokens.clone().try_into().unwrap();
    assert_ne!(first, second, "the cloud would answer a token that it has seen with its old answer");
}

#[tokio::test]
async fn a_foreign_resource_of_the_same_name_is_never_touched() {
    let world = World::new().await;
    let theirs = Item { name: "data".into(), tag: None, settings: json!({}), status: Status::Ready, is_in_use: false };
    world.cloud.state().add(theirs);
    let error = world.fails(&world.apply(disks(&["data"])).await).await;
    assert_eq!(error.code, "NameTaken");
    assert!(error.message.starts_with("data-1 exists"));
    world.succeeds(&world.delete().await).await;
    assert!(world.cloud.mutations().is_empty());
}

#[tokio::test]
async fn a_failed_create_stays_for_inspection_and_a_retry_makes_it_again() {
    let world = World::new().await;
    world.cloud.create_as("data", Status::CreateFailed);
    let job = world.apply(disks(&["data"])).await;
    assert_eq!(world.fails(&job).await.code, "NoCapacity");
    assert_eq!(world.cloud.ids(), ["data-1"]);

    world.succeeds(&world.retry(&job).await).await;
    assert_eq!(world.cloud.mutations(), ["create data", "delete data-1", "create data"]);
}

#[tokio::test]
async fn what_is_unhealthy_is_not_made_again_even_if_it_was_never_ready() {
    let world = World::new().await;
    world.cloud.create_as("data", Status::Unhealthy);
    let job = world.apply(disks(&["data"])).await;
    assert_eq!(world.fails(&job).await.message, "it is degraded");

    let error = world.fails(&world.retry(&job).await).await;
    assert!(error.message.starts_with("it is degraded; it may be in use"), "{error:?}");
    assert_eq!(world.cloud.mutations(), ["create data"]);
}

#[tokio::test]
async fn what_cannot_be_replaced_and_has_vanished_is_made_again_only_by_a_repair() {
    let world = World::new().await;
    world.provision(only("cluster", Cluster::default())).await;
    world.cloud.state().items.clear();
    world.db.advance(SETTLE_TIME).await;
    let edit = world.apply(only("cluster", Cluster { size: 2, ..Cluster::default() })).await;
    assert_eq!(world.fails(&edit).await.code, "Vanished");
    assert!(world.cloud.ids().is_empty());

    world.run(JobAction::DriftCheck).await;
    world.run(JobAction::Repair).await;
    assert_eq!(world.cloud.ids(), ["cluster-2"]);
}

#[tokio::test]
async fn a_resource_is_created_once_its_dependency_is_ready_and_gets_its_outputs() {
    let world = World::new().await;
    world.cloud.create_as("base", Status::Starting);
    let job = world.apply(base_and_clone(1)).await;
    world.waits(&job, "base", "it is starting").await;
    world.cloud.looked_again("base").await;
    assert_eq!(world.db.step(&job, "clone").await.state, StepState::Pending);

    world.cloud.set_status("base", Status::Ready);
    world.succeeds(&job).await;
    assert_eq!(world.cloud.state().item("clone-1").settings["parent"], "base-1");
}

#[tokio::test]
async fn a_replacement_is_made_and_its_dependants_move_before_the_old_one_goes() {
    let world = World::new().await;
    world.provision(base_and_clone(1)).await;
    world.provision(base_and_clone(2)).await;
    assert_eq!(world.cloud.mutations()[2..], ["create base", "update clone-1", "delete base-1"]);
    assert_eq!(world.cloud.state().item("clone-1").settings["parent"], "base-2");
}

#[tokio::test]
async fn an_action_that_awaits_a_cluster_has_an_idle_one_planned_and_leaves_a_busy_one_alone() {
    let world = World::new().await;
    world.cloud.create_as("slow", Status::Starting);
    let idle = world.succeeds(&world.add("idle", Graph::default()).await).await;
    let busy = world.add("busy", disks(&["slow"])).await;

    let mut graph = Graph::default();
    for cluster in ["idle", "busy", "deleted"] {
        graph.add(cluster, Disk { awaits: Some(cluster.to_owned()), ..Disk::default() });
    }
    world.provision(graph).await;
    assert_ne!(world.db.object(idle.object_uid).await.job_id, idle.id);
    assert_eq!(world.db.object(busy.object_uid).await.job_id, busy.id);
}
