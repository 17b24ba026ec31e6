//! Waiting is free, and has a deadline.

use std::iter::repeat_n;
use std::time::Duration;

use meshwright_core::job::StepState;
use meshwright_provider::{Class, ProviderError};

use crate::harness::{Call, Fault, Status, World, disks};

fn throttled() -> ProviderError {
    ProviderError::new(Class::Wait, "Throttling", "rate exceeded")
}

#[tokio::test]
async fn a_wait_holds_no_worker_spends_no_attempt_and_ignores_downtime() {
    let world = World::with(|settings| (settings.workers, settings.max_attempts) = (1, 1)).await;
    world.cloud.create_as("busy", Status::Busy);
    world.cloud.script(Call::Create, "throttled", repeat_n(Fault::Fail(throttled()), 3));
    let job = world.apply(disks(&["busy", "throttled"])).await;
    world.waits(&job, "busy", "it is busy").await;
    world.step_that(&job, "throttled", |step| step.state == StepState::Succeeded).await;

    world.db.advance(Duration::from_hours(24)).await;
    world.cloud.looked_again("busy").await;
    world.cloud.set_status("busy", Status::Ready);
    world.succeeds(&job).await;
    for name in ["busy", "throttled"] {
        assert_eq!(world.db.step(&job, name).await.attempts, 1, "{name}");
    }
}

#[tokio::test]
async fn a_wait_ends_at_its_deadline_with_its_reason_unless_it_is_for_another_jobs_outage() {
    let world = World::with(|settings| settings.max_wait = Some(Duration::from_millis(1))).await;
    world.cloud.create_as("slow", Status::Starting);
    world.cloud.refuse(Call::Create, "throttled", throttled());
    world.cloud.script(Call::Create, "held", repeat_n(Fault::Fail(ProviderError::held_up("it is down")), 3));
    let job = world.apply(disks(&["slow", "throttled", "held"])).await;
    world.fails(&job).await;

    for (name, code, reason) in
        [("slow", "DeadlineExceeded", "it is starting"), ("throttled", "Throttling", "rate exceeded")]
    {
        let error = world.db.step(&job, name).await.error.unwrap();
        assert_eq!((error.code.as_str(), error.retryable), (code, true));
        assert_eq!(error.message, format!("gave up after 1ms: {reason}"));
    }
    assert_eq!(world.db.step(&job, "held").await.state, StepState::Succeeded);
}
