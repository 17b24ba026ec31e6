//! Starts drift checks as they fall due, a few at a time, so that a large fleet is a steady load and not bursts.

use std::time::Duration;

use meshwright_core::job::{JobAction, JobOptions};
use meshwright_provider::Services;
use meshwright_store::{Result, jobs, schedule};
use tokio::time::{Instant, sleep_until};

/// With [`CHECKS_PER_TURN`], a replica catches up on a backlog at ten checks a second.
const TURN: Duration = Duration::from_millis(500);
const CHECKS_PER_TURN: u16 = 5;

/// Returns after `time`, which is the scheduler's pause between its rounds.
pub async fn start_during(services: &Services, time: Duration) {
    let end = Instant::now() + time;
    while let Some(interval) = services.settings.drift_schedule().filter(|_| Instant::now() < end) {
        let next_turn = Instant::now() + TURN;
        if let Err(error) = start_due(services, interval).await {
            tracing::warn!(%error, "cannot start drift checks");
            break;
        }
        sleep_until(next_turn.min(end)).await;
    }
    sleep_until(end).await;
}

async fn start_due(services: &Services, interval: Duration) -> Result<()> {
    let mut tx = services.store.pool().begin().await?;
    for object in schedule::take_due_drift_checks(&mut tx, interval, CHECKS_PER_TURN).await? {
        jobs::enqueue(&mut tx, object, JobAction::DriftCheck, &JobOptions::default()).await?;
    }
    Ok(tx.commit().await?)
}
