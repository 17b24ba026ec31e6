//! Starts the work that nobody asks for. Every replica runs it; row locks keep them from doing a thing twice.

use std::sync::Arc;

use crate::job::{JobAction, JobOptions};
use crate::provider::Services;
use crate::store::{Result, jobs, objects};

pub async fn run(services: Arc<Services>) {
    loop {
        if let Err(error) = start_due_sweeps(&services).await {
            tracing::warn!(%error, "cannot start sweeps");
        }
        tokio::time::sleep(services.settings.poll_interval * 2).await;
    }
}

async fn start_due_sweeps(services: &Services) -> Result<()> {
    let mut tx = services.store.pool().begin().await?;
    for object in objects::take_due_for_sweep(&mut tx).await? {
        jobs::enqueue(&mut tx, object, JobAction::Sweep, &JobOptions::default()).await?;
    }
    Ok(tx.commit().await?)
}
