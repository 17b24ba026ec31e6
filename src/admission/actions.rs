//! Starting, stopping and resuming jobs without a change to their objects.

use super::{Caller, Refusal, Result, find_job, guardrails, lock_object};
use crate::id::JobId;
use crate::job::{Job, JobAction, JobOptions, JobState};
use crate::spec::Kind;
use crate::store::{Store, jobs};

/// Queues a job behind the object's others.
pub async fn start(store: &Store, caller: &Caller, (kind, name): (Kind, &str), action: JobAction) -> Result<Job> {
    let mut tx = store.pool().begin().await?;
    let object = lock_object(&mut tx, caller, kind, name).await?;
    if object.deleted_at.is_some() {
        return Err(Refusal::Deleting(kind, object.name));
    }
    let job = jobs::enqueue(&mut tx, object.uid, action, &JobOptions::default()).await?;
    tx.commit().await?;
    Ok(job)
}

/// Cancelling a cancelled job again is no mistake.
pub async fn cancel(store: &Store, caller: &Caller, id: JobId) -> Result<Job> {
    let mut tx = store.pool().begin().await?;
    let asked = find_job(&mut *tx, caller, id).await?;
    if asked.action == JobAction::Delete && asked.state.is_live() {
        guardrails::check_stopping_delete(&mut tx, caller, &asked.team).await?;
    }
    jobs::cancel(&mut tx, id).await?;
    let job = find_job(&mut *tx, caller, id).await?;
    tx.commit().await?;
    if job.state == JobState::Cancelled { Ok(job) } else { Err(Refusal::JobEnded(id)) }
}

pub async fn retry(store: &Store, caller: &Caller, id: JobId) -> Result<Job> {
    let mut tx = store.pool().begin().await?;
    let stopped = find_job(&mut *tx, caller, id).await?;
    let job = jobs::retry(&mut tx, &stopped).await??;
    tx.commit().await?;
    Ok(job)
}
