//! Failures that may pass, however long that takes.

use std::time::Duration;

use meshwright_core::settings::Settings;
use meshwright_provider::{Class, ProviderError};
use meshwright_store::outages;
use meshwright_testing::eventually;

use crate::harness::{Call, Fault, SETTLE_TIME, World, disks, transient};

/// Any other failure or wait would end a step at once.
fn without_slack(settings: &mut Settings) {
    (settings.max_attempts, settings.max_wait) = (1, Some(Duration::from_millis(1)));
}

#[tokio::test]
async fn an_outage_outlasts_the_attempts_and_the_deadline_and_is_announced_once_it_lasts() {
    let world = World::with(without_slack).await;
    world.cloud.refuse(Call::Observe, "data", transient().in_outage());
    let job = world.apply(disks(&["data"])).await;
    let step = world.step_that(&job, "data", |step| step.attempts > 3).await;
    assert_eq!(step.message.unwrap(), "waiting out an outage: Unavailable: try later");

    // The outage's timeout counts only pauses, so this is no reason to give up.
    world.db.advance(world.services.settings.outage_timeout * 2).await;
    let lasting = async || outages::take_unannounced(&mut *world.db.connection().await, 10).await.unwrap().pop();
    assert_eq!(eventually("a lasting outage", lasting).await.outage.code, "Unavailable");
    world.cloud.recover();
    world.succeeds(&job).await;
}

#[tokio::test]
async fn the_settle_time_after_a_create_that_an_outage_swallowed_is_part_of_the_outage() {
    let world = World::with(without_slack).await;
    let silence = ProviderError::new(Class::Unanswered, "NoAnswer", "it timed out").in_outage();
    world.cloud.script(Call::Create, "data", [Fault::Fail(silence)]);
    let job = world.apply(disks(&["data"])).await;
    world.waits(&job, "data", "waiting out an outage").await;
    world.cloud.looked_again("data").await;
    assert!(outages::holds_up(world.db.pool(), &[world.shop()]).await.unwrap());
    assert_eq!(world.cloud.mutations(), ["create data"]);

    world.db.advance(SETTLE_TIME).await;
    world.succeeds(&job).await;
}

#[tokio::test]
async fn a_step_gives_up_at_the_outage_timeout_and_a_retry_gets_it_anew() {
    let world = World::with(|settings| settings.outage_timeout = Duration::from_millis(25)).await;
    world.cloud.refuse(Call::Observe, "data", transient().in_outage());
    let job = world.apply(disks(&["data"])).await;
    let error = world.fails(&job).await;
    assert_eq!((error.code.as_str(), error.retryable), ("Unavailable", true));
    assert_eq!(error.message, "gave up after an outage of 25ms: try later");

    let looks = world.cloud.looks("data");
    world.fails(&world.retry(&job).await).await;
    assert!(world.cloud.looks("data") > looks + 2);
}

#[tokio::test]
async fn without_an_outage_timeout_an_outage_spends_attempts() {
    let world = World::with(|settings| (settings.outage_timeout, settings.max_attempts) = (Duration::ZERO, 2)).await;
    world.cloud.refuse(Call::Observe, "data", transient().in_outage());
    assert_eq!(world.fails(&world.apply(disks(&["data"])).await).await.message, "try later");
    assert_eq!(world.cloud.looks("data"), 2);
}
