//! What a failed call does to its step, and to the rest of its job.

use std::iter::repeat_n;

use meshwright_core::job::{StepError, StepState};
use meshwright_provider::ProviderError;
use serde_json::json;

use crate::harness::{Call, Disk, Fault, World, base_and_clone, disks, transient};

#[tokio::test]
async fn a_transient_failure_is_retried_up_to_the_most_attempts() {
    let world = World::with(|settings| settings.max_attempts = 3).await;
    world.cloud.script(Call::Create, "flaky", repeat_n(Fault::Fail(transient()), 2));
    world.cloud.script(Call::Create, "broken", repeat_n(Fault::Fail(transient()), 3));
    let job = world.apply(disks(&["flaky", "broken"])).await;
    let error = world.fails(&job).await;
    assert_eq!((error.step.as_deref(), error.code.as_str(), error.retryable), (Some("broken"), "Unavailable", true));
    assert_eq!(world.cloud.ids(), ["flaky-1"]);
    for name in ["flaky", "broken"] {
        assert_eq!(world.db.step(&job, name).await.attempts, 3, "{name}");
    }
}

#[tokio::test]
async fn a_refusal_keeps_the_clouds_words_stops_its_dependants_and_undoes_nothing() {
    let world = World::new().await;
    let refusal = ProviderError::fatal("InvalidZone", "there is no\0 such zone").with_request_id(Some("request-7"));
    world.cloud.refuse(Call::Create, "base", refusal);
    let mut graph = base_and_clone(1);
    graph.add("other", Disk::default());
    let job = world.apply(graph).await;

    let expected = StepError {
        code: "InvalidZone".into(),
        message: "there is no such zone".into(),
        request_id: Some("request-7".into()),
        retryable: false,
        step: Some("base".into()),
    };
    assert_eq!(world.fails(&job).await, expected);
    assert_eq!(world.db.step(&job, "base").await.attempts, 1);
    assert_eq!(world.db.step(&job, "clone").await.state, StepState::Cancelled);
    assert_eq!(world.cloud.ids(), ["other-1"]);
    assert!(!world.entry("base").await.may_be_in_use());
}

#[tokio::test]
async fn a_step_that_panics_fails_alone_and_can_be_retried() {
    let world = World::new().await;
    world.cloud.script(Call::Observe, "data", [Fault::Panic]);
    let job = world.apply(disks(&["data", "other"])).await;
    let error = world.fails(&job).await;
    assert_eq!((error.step.as_deref(), error.code.as_str()), (Some("data"), "Internal"));
    assert_eq!(world.cloud.ids(), ["other-1"]);
    world.succeeds(&world.retry(&job).await).await;
}

#[tokio::test]
async fn a_kind_from_a_later_release_fails_alone() {
    let world = World::new().await;
    let mut graph = disks(&["other"]);
    graph.insert("tape".into(), "test/tape", json!({}));
    let error = world.fails(&world.apply(graph).await).await;
    assert!(error.message.contains("does not know resources of kind test/tape"), "{error:?}");
    assert_eq!(world.cloud.ids(), ["other-1"]);
}
