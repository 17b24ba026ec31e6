//! Recording what became of claimed steps, and what follows from that for their jobs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use meshwright_core::id::JobId;
use meshwright_core::job::{JobState, Outage, Step, StepAction, StepError, StepState};
use meshwright_core::plan::NewStep;
use serde_json::{Value, json};
use sqlx::{PgConnection, PgPool};

use crate::events::NewEvent;
use crate::parameters::uuids;
use crate::steps::{Claim, query_steps, step_from};
use crate::{Result, StoreError, events, jobs, steps};

#[derive(Clone, Debug)]
pub enum Transition {
    /// The only one that keeps the claim.
    Began,
    Succeeded(Option<String>),
    /// `progressed` clears the count of failed calls.
    Waiting {
        reason: String,
        pause: Duration,
        progressed: bool,
    },
    /// A wait that uses up none of its timeout. Without a reason, the step goes on showing what it showed.
    Deferred {
        reason: Option<String>,
        pause: Duration,
    },
    /// A call failed, and the step tries again.
    Retrying {
        reason: String,
        pause: Duration,
    },
    /// The same, at no cost to its attempts or its timeout.
    Outage {
        reason: String,
        outage: Outage,
        pause: Duration,
    },
    Failed(StepError),
    /// The outage has lasted too long.
    GaveUp(StepError),
    /// The worker lets go without a result.
    HandedBack {
        pause: Duration,
    },
}

impl Transition {
    fn row(&self, claim: &Claim) -> Value {
        let (state, message, pause) = match self {
            Self::Began => (Some(StepState::Running), None, None),
            Self::Succeeded(note) => (Some(StepState::Succeeded), note.as_ref(), None),
            Self::Failed(error) | Self::GaveUp(error) => (Some(StepState::Failed), Some(&error.message), None),
            Self::Waiting { reason, pause, .. }
            | Self::Retrying { reason, pause }
            | Self::Outage { reason, pause, .. } => (Some(StepState::Waiting), Some(reason), Some(pause)),
            Self::Deferred { reason, pause } => {
                (reason.as_ref().map(|_| StepState::Waiting), reason.as_ref(), Some(pause))
            }
            Self::HandedBack { pause } => (None, None, Some(pause)),
        };
        let failures = match self {
            Self::Waiting { progressed: true, .. } => 0,
            Self::Retrying { .. } => claim.failures + 1,
            _ => claim.failures,
        };
        // Any answer ends an outage.
        let outage = match self {
            Self::Outage { outage, .. } => Some(outage),
            Self::Began | Self::Deferred { .. } | Self::GaveUp(_) | Self::HandedBack { .. } => claim.outage.as_ref(),
            Self::Succeeded(_) | Self::Waiting { .. } | Self::Retrying { .. } | Self::Failed(_) => None,
        };
        json!({
            "id": claim.step_id, "claim": claim.token, "state": state,
            "message": message.map(|text| text.replace('\0', "")),
            "error": if let Self::Failed(error) | Self::GaveUp(error) = self { Some(error) } else { None },
            "pause": pause.map(Duration::as_secs_f64), "failures": failures, "outage": outage,
            "counts": matches!(self, Self::Waiting { .. } | Self::Retrying { .. }),
            "again": i32::from(matches!(self, Self::Retrying { .. } | Self::Outage { .. })),
        })
    }
}

/// Records transitions of different steps in one transaction. Those whose claim was lost are dropped.
pub async fn record(pool: &PgPool, batch: &[(Arc<Claim>, Transition)]) -> Result<()> {
    let mut tx = pool.begin().await?;
    let job_ids: Vec<JobId> = batch.iter().map(|(claim, _)| claim.job_id).collect();
    let live = jobs::lock(&mut tx, &job_ids).await?;
    let rows = batch.iter().map(|(claim, transition)| transition.row(claim)).collect();
    let steps = update(&mut tx, rows).await?;
    // A planning step may be waiting for its turn, so its job is running only once it has planned.
    let is_queued = |job| batch.iter().any(|(claim, _)| claim.job_id == job && claim.job_is_queued);
    let under_way = steps.iter().filter(|step| step.action != StepAction::Plan && is_queued(step.job_id));
    let begun = jobs::begin(&mut tx, &under_way.map(|step| step.job_id).collect::<Vec<_>>()).await?;
    let news: Vec<_> = begun.iter().map(NewEvent::from).chain(steps.iter().map(NewEvent::from)).collect();
    events::append(&mut tx, news).await?;
    let ended = steps.iter().filter(|step| step.finished_at.is_some() && live.contains(&step.job_id));
    end_stalled_jobs(&mut tx, ended.map(|step| step.job_id).collect()).await?;
    Ok(tx.commit().await?)
}

/// Returns the steps that changed visibly. A step that was cancelled meanwhile only loses its claim.
async fn update(db: &mut PgConnection, rows: Vec<Value>) -> Result<Vec<Step>> {
    let query = query_steps!(
        r#"WITH new AS (
               SELECT t.*, old.state AS old_state, old.message AS old_message, old.state <> 'cancelled' AS open
               FROM jsonb_to_recordset($1) AS t (id bigint, claim uuid, state text, message text, error jsonb,
                                                 pause float8, failures integer, counts boolean, again integer,
                                                 outage jsonb),
                    LATERAL (SELECT state, message FROM steps WHERE id = t.id LIMIT 1) old)
           UPDATE steps SET
               state = CASE WHEN open THEN coalesce(new.state, old_state) ELSE old_state END,
               message = CASE WHEN open AND new.state IS NOT NULL THEN new.message ELSE old_message END,
               error = CASE WHEN open THEN new.error END,
               claim = CASE WHEN new.state = 'running' THEN new.claim END,
               run_at = CASE WHEN new.state = 'running' THEN run_at
                             WHEN open THEN now() + make_interval(secs => pause) END,
               failures = new.failures,
               outage = new.outage,
               attempts = attempts + again,
               waited_ms = waited_ms + CASE WHEN counts THEN ceil(pause * 1000)::bigint ELSE 0 END,
               finished_at = CASE WHEN open AND new.state IN ('succeeded', 'failed') THEN now() ELSE finished_at END
           FROM new WHERE steps.id = new.id AND steps.claim = new.claim
           RETURNING dependants,
                     (steps.state, steps.message) IS DISTINCT FROM (old_state, old_message) AS "is_news!", "#
            + COLUMNS,
        Value::Array(rows)
    );
    let updated = query.fetch_all(&mut *db).await?;

    let succeeded = updated.iter().filter(|row| row.state == StepState::Succeeded);
    let (jobs, names): (Vec<_>, Vec<_>) =
        succeeded.flat_map(|row| row.dependants.iter().map(|name| (row.job_id, name.clone()))).unzip();
    if !names.is_empty() {
        let query = sqlx::query!(
            "UPDATE steps SET blockers = blockers - freed.n, run_at = CASE WHEN blockers = freed.n THEN now() END
             FROM (SELECT job, name, count(*) AS n FROM unnest($1::uuid[], $2::text[]) AS d (job, name)
                   GROUP BY job, name) freed
             WHERE job_id = freed.job AND steps.name = freed.name",
            &jobs,
            &names
        );
        query.execute(db).await?;
    }
    // A step that goes on waiting for the same reason is no news.
    Ok(updated.into_iter().filter(|row| row.is_news).map(|row| step_from!(row)).collect())
}

/// A job with nothing left that can run has failed: one that succeeds is ended by its last review.
async fn end_stalled_jobs(db: &mut PgConnection, candidates: BTreeSet<JobId>) -> Result<()> {
    if candidates.is_empty() {
        return Ok(());
    }
    let stalled = sqlx::query_scalar!(
        r#"SELECT job AS "job!" FROM unnest($1::uuid[]) AS job
           WHERE NOT EXISTS (SELECT FROM steps WHERE job_id = job AND run_at IS NOT NULL OFFSET 0)"#,
        &uuids(&candidates)
    );
    for job in stalled.fetch_all(&mut *db).await? {
        jobs::end(db, JobId(job), JobState::Failed, "not run, as a step before it failed").await?;
    }
    Ok(())
}

/// Ends a planning step together with what it planned: further `steps`, or, with none, the job's success.
/// The caller holds the object's lock, and must roll back on an error.
pub async fn conclude_plan(db: &mut PgConnection, claim: &Claim, note: String, steps: &[NewStep]) -> Result<()> {
    if jobs::lock(db, &[claim.job_id]).await?.is_empty() {
        return Err(StoreError::ClaimLost);
    }
    let planning_step = update(db, vec![Transition::Succeeded(Some(note)).row(claim)]).await?;
    if !planning_step.iter().any(|step| step.state == StepState::Succeeded) {
        return Err(StoreError::ClaimLost);
    }
    let added = if steps.is_empty() { Vec::new() } else { steps::insert(db, claim.job_id, steps).await? };
    let begun = if claim.job_is_queued { jobs::begin(db, &[claim.job_id]).await? } else { Vec::new() };
    let step_events = planning_step.iter().chain(&added).map(NewEvent::from);
    events::append(db, begun.iter().map(NewEvent::from).chain(step_events).collect::<Vec<_>>()).await?;
    if steps.is_empty() {
        jobs::end(db, claim.job_id, JobState::Succeeded, "no longer needed").await?;
    }
    Ok(())
}
