//! Starts the work that nobody asks for. Every replica runs it; row locks keep them from doing a thing twice.

pub mod certificates;
mod drift_checks;
mod outages;
mod retries;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use meshwright_core::job::{JobAction, JobOptions};
use meshwright_provider::Services;
use meshwright_runtime::liveness::Loop;
use meshwright_runtime::supervisor::supervise;
use meshwright_store::{Result, audit, jobs, lifetimes, objects, outbox, retention, schedule, unasked};
use tokio_util::task::AbortOnDropHandle;

use crate::admission::{environments, lifetime};

/// How soon a phase of a rotation that failed is tried again.
const REVISIT_RETRY: Duration = Duration::from_hours(1);
/// Keeps a backlog of history from holding up scheduled jobs.
const PRUNINGS_PER_TURN: usize = 10;

/// Runs the scheduler, and the sender of webhooks, until the tasks are dropped.
pub fn start(services: &Arc<Services>) -> Vec<AbortOnDropHandle<()>> {
    services.liveness.expect_round(Loop::Scheduler, Duration::ZERO);
    let mut tasks = vec![supervise("scheduler", Arc::clone(services), run)];
    if !services.settings.config.webhooks.is_empty() {
        tasks.push(supervise("webhook sender", Arc::clone(services), webhooks::run));
    }
    tasks
}

async fn run(services: Arc<Services>) {
    if let Some(interval) = services.settings.drift_schedule()
        && let Err(error) = schedule::adopt_unscheduled(services.store.pool(), interval).await
    {
        tracing::warn!(%error, "cannot schedule drift checks");
    }
    loop {
        if let Err(error) = start_due_jobs(&services).await {
            tracing::warn!(%error, "cannot start scheduled jobs");
        }
        if let Err(error) = certificates::review_due(&services).await {
            tracing::warn!(%error, "cannot look for certificates that are about to expire");
        }
        if let Err(error) = outages::announce(&services).await {
            tracing::warn!(%error, "cannot announce outages");
        }
        let next_check = services.settings.next_drift_check();
        if let Err(error) = meshwright_store::outages::cancel_checks_in_the_way(services.store.pool(), next_check).await
        {
            tracing::warn!(%error, "cannot cancel the drift checks that block other jobs");
        }
        if services.settings.restored {
            // A lifetime may have been extended since the backup.
            if let Err(error) = lifetimes::withdraw_notices(services.store.pool()).await {
                tracing::warn!(%error, "cannot withdraw expiry notices");
            }
        } else {
            if let Err(error) = lifetime::enforce(&services.store, services.settings.expiry_notice).await {
                tracing::warn!(%error, "cannot act on expiries");
            }
            if let Err(error) = retries::start_due(&services).await {
                tracing::warn!(%error, "cannot retry failed jobs");
            }
            if let Err(error) = environments::retry_due(&services).await {
                tracing::warn!(%error, "cannot retry pending hook events");
            }
        }
        if let Err(error) = prune(&services).await {
            tracing::warn!(%error, "cannot prune old jobs");
        }
        let pause = services.settings.poll_interval * 2;
        services.liveness.expect_round(Loop::Scheduler, pause);
        drift_checks::start_during(&services, pause).await;
    }
}

async fn prune(services: &Services) -> Result<()> {
    for _ in 0..PRUNINGS_PER_TURN {
        let more_records = audit::prune(services.store.pool(), services.settings.audit_retention).await?;
        let (pool, age) = (services.store.pool(), services.settings.retention);
        let (more_jobs, more_deliveries) = (retention::prune(pool, age).await?, outbox::prune(pool, age).await?);
        if !more_jobs && !more_deliveries && !more_records {
            break;
        }
    }
    Ok(())
}

async fn start_due_jobs(services: &Services) -> Result<()> {
    for action in [JobAction::Sweep, JobAction::Apply] {
        let mut tx = services.store.pool().begin().await?;
        let due = match action {
            // What the database says of a spec may be out of date, so nothing acts on it unasked.
            _ if services.settings.restored => Vec::new(),
            JobAction::Sweep => schedule::take_due_sweeps(&mut tx).await?,
            _ => schedule::take_due_revisits(&mut tx, REVISIT_RETRY).await?,
        };
        for object in due {
            if action == JobAction::Apply {
                let object = objects::get(&mut *tx, object).await?;
                unasked::start(&mut tx, &object, action, "the next phase of the root rotation").await?;
            } else {
                jobs::enqueue(&mut tx, object, action, &JobOptions::default()).await?;
            }
        }
        tx.commit().await?;
    }
    Ok(())
}
