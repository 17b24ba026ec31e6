//! Tries again the work that nobody watches, whatever it failed with.

use meshwright_core::caller::Caller;
use meshwright_core::job::{Job, JobAction, JobOptions};
use meshwright_provider::Services;
use meshwright_store::retries::Delays;
use meshwright_store::{Result, audit, jobs, lifetimes, objects, retries, sweeps};
use sqlx::PgConnection;

pub async fn start_due(services: &Services) -> Result<()> {
    let (pool, settings) = (services.store.pool(), &services.settings);
    sweeps::reschedule(pool, settings.sweep_delay, settings.retention).await?;

    let delays = Delays { job: settings.retry_delay, sweep: settings.sweep_delay };
    let due = retries::due(pool, delays, None).await?;
    if due.is_empty() || lifetimes::awaits_restore_check(pool).await? {
        return Ok(());
    }
    for (id, uid) in due {
        let mut tx = pool.begin().await?;
        objects::lock(&mut tx, &[uid]).await?;
        // Before the lock, a person or another replica may have taken it up, or a restore may have put it off.
        if !retries::due(&mut *tx, delays, Some(id)).await?.is_empty()
            && let Some(job) = jobs::get(&mut *tx, id).await?
            && let Some(successor) = take_up(&mut tx, &job).await?
        {
            retries::count(&mut tx, id, successor.id).await?;
            let object = objects::get(&mut *tx, uid).await?;
            audit::record(&mut *tx, &Caller::service("retry", &object.team), "retryJob", &object).await?;
            tx.commit().await?;
            tracing::info!(job = %id, object = object.name, "retrying a failed background job");
        }
    }
    Ok(())
}

/// A job goes on from its failed steps, so it keeps its options and its consent. An earlier release's has no limit to
/// its consent, so a new one, which may destroy nothing, takes its place.
async fn take_up(db: &mut PgConnection, job: &Job) -> Result<Option<Job>> {
    if job.consent.is_none() && job.action != JobAction::Delete {
        return jobs::enqueue(db, job.object_uid, job.action, &JobOptions::default()).await.map(Some);
    }
    Ok(jobs::retry(db, job).await?.ok())
}
