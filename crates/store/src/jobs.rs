//! A job's life: accepted, begun, ended, retried.

use std::collections::BTreeSet;

use meshwright_core::graph::Key;
use meshwright_core::id::{JobId, ObjectUid};
use meshwright_core::inventory::EntryId;
use meshwright_core::job::{Job, JobAction, JobOptions, JobState};
use meshwright_core::notification::Event;
use meshwright_core::object::{Object, Phase};
use meshwright_core::plan::Task;
use meshwright_spec::Kind;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor, PgPool};

pub use crate::enqueue::{enqueue, enqueue_by_name};
use crate::events::NewEvent;
use crate::parameters::uuids;
use crate::steps::{query_steps, step_from};
use crate::{Result, events, objects, outbox};

/// `sqlx::query!` on `jobs`, where `COLUMNS` stands for those that `job_from!` needs.
macro_rules! query_jobs {
    ($before:literal + COLUMNS $(+ $after:literal)? $(, $argument:expr)*) => {{
        use std::collections::BTreeSet;

        use meshwright_core::graph::Key;
        use meshwright_core::job::{JobAction, JobState, StepError};
        use meshwright_spec::Kind;
        use sqlx::types::{Json, Text};
        sqlx::query!(
            $before
                + r#"jobs.id, jobs.kind AS "kind: Text<Kind>", jobs.name, jobs.object_uid, jobs.team, jobs.generation,
                     jobs.action AS "action: JobAction", jobs.state AS "state: JobState",
                     jobs.error AS "error: Json<StepError>", jobs.consent AS "consent: Json<BTreeSet<Key>>",
                     jobs.superseded_by, jobs.created_at, jobs.started_at, jobs.finished_at,
                     (SELECT count(*) FROM steps WHERE job_id = jobs.id) AS "total!",
                     (SELECT count(*) FROM steps WHERE job_id = jobs.id AND state = 'succeeded') AS "succeeded!",
                     ARRAY(SELECT message FROM steps WHERE jobs.action = 'delete' AND job_id = jobs.id
                             AND action IN ('delete', 'update') AND state = 'succeeded' AND message IS NOT NULL
                           ORDER BY id) AS "warnings!""#
                $(+ $after)?
            $(, $argument)*
        )
    }};
}
pub(super) use query_jobs;

macro_rules! job_from {
    ($row:ident) => {
        meshwright_core::job::Job {
            id: $row.id.into(),
            kind: $row.kind.0,
            name: $row.name,
            object_uid: $row.object_uid.into(),
            team: $row.team,
            generation: $row.generation,
            action: $row.action,
            state: $row.state,
            progress: meshwright_core::job::Progress { total: $row.total, succeeded: $row.succeeded },
            error: $row.error.map(|error| error.0),
            warnings: $row.warnings,
            consent: $row.consent.map(|consent| consent.0),
            superseded_by: $row.superseded_by.map(Into::into),
            created_at: $row.created_at,
            started_at: $row.started_at,
            finished_at: $row.finished_at,
        }
    };
}
pub(super) use job_from;

pub async fn get(db: impl PgExecutor<'_>, id: JobId) -> Result<Option<Job>> {
    let query = query_jobs!("SELECT " + COLUMNS + " FROM jobs WHERE id = $1", id.0);
    Ok(query.map(|row| job_from!(row)).fetch_optional(db).await?)
}

pub async fn options(db: impl PgExecutor<'_>, id: JobId) -> Result<JobOptions> {
    let query = sqlx::query_scalar!(r#"SELECT options AS "options: Json<JobOptions>" FROM jobs WHERE id = $1"#, id.0);
    Ok(query.fetch_one(db).await?.0)
}

/// See [`Job::consent`].
pub async fn consent(db: impl PgExecutor<'_>, id: JobId) -> Result<Option<BTreeSet<Key>>> {
    let query =
        sqlx::query_scalar!(r#"SELECT consent AS "consent: Json<BTreeSet<Key>>" FROM jobs WHERE id = $1"#, id.0);
    Ok(query.fetch_one(db).await?.map(Json::into_inner))
}

/// The caller holds the job's lock, or has just queued it.
pub async fn set_consent(db: &mut PgConnection, id: JobId, resources: &BTreeSet<Key>) -> Result<()> {
    sqlx::query!("UPDATE jobs SET consent = $2 WHERE id = $1", id.0, Json(resources) as _).execute(db).await?;
    Ok(())
}

/// The entries that the jobs of the object's present deletion have set out to remove.
pub async fn removals(db: impl PgExecutor<'_>, object: &Object) -> Result<Vec<EntryId>> {
    let query = sqlx::query_scalar!(
        r#"SELECT task AS "task: Json<Task>" FROM jobs JOIN steps ON job_id = jobs.id
           WHERE jobs.name = $1 AND jobs.object_uid = $2 AND jobs.action = 'delete' AND jobs.created_at >= $3"#,
        object.name,
        object.uid.0,
        object.deleted_at
    );
    let removed = |task: Json<Task>| match task.0 {
        Task::Remove(id) | Task::Discard(id) => Some(id),
        _ => None,
    };
    Ok(query.fetch_all(db).await?.into_iter().filter_map(removed).collect())
}

/// Returns those of the jobs that are still live.
pub(super) async fn lock(db: &mut PgConnection, ids: &[JobId]) -> Result<Vec<JobId>> {
    let query = sqlx::query!(
        r#"SELECT id, finished_at IS NULL AS "is_live!" FROM jobs WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE"#,
        &uuids(ids)
    );
    Ok(query.fetch_all(db).await?.into_iter().filter(|job| job.is_live).map(|job| JobId(job.id)).collect())
}

/// A transaction that supersedes jobs of several objects calls this first, to keep to the lock order.
pub async fn lock_live(db: &mut PgConnection, objects: &[ObjectUid]) -> Result<Vec<JobId>> {
    let query = sqlx::query!(
        "SELECT id FROM jobs WHERE object_uid = ANY($1) AND finished_at IS NULL ORDER BY id FOR NO KEY UPDATE",
        &uuids(objects)
    );
    Ok(query.map(|row| JobId(row.id)).fetch_all(db).await?)
}

/// Queues a job that carries the object, and locks none of its other jobs. The caller holds the object's lock, and
/// calls [`supersede`] before it commits.
pub async fn enqueue_successor(
    db: &mut PgConnection,
    object: ObjectUid,
    action: JobAction,
    options: &JobOptions,
) -> Result<Job> {
    sqlx::query!("UPDATE objects SET job_id = NULL WHERE uid = $1", object.0).execute(&mut *db).await?;
    enqueue(db, object, action, options).await
}

/// Has `successor` take the place of the jobs of the object as it was `before`, so that a correction never queues behind
/// its mistake.
pub async fn supersede(db: &mut PgConnection, before: &Object, successor: JobId) -> Result<()> {
    let live = lock_live(db, &[before.uid]).await?;
    sqlx::query!("UPDATE jobs SET is_carrier = false WHERE id = $1", before.job_id.0).execute(&mut *db).await?;
    for old in live.into_iter().filter(|id| *id != successor) {
        stop(db, old, Some(successor)).await?;
    }
    Ok(())
}

/// Has a ready cluster planned again, because its mesh's needs have changed. A running job notices by itself.
pub async fn reapply_if_idle(pool: &PgPool, cluster: &str) -> Result<()> {
    let mut tx = pool.begin().await?;
    if let Some(found) = objects::find(&mut *tx, Kind::Cluster, cluster).await? {
        objects::lock(&mut tx, &[found.uid]).await?;
        if objects::get(&mut *tx, found.uid).await?.phase() == Phase::Ready {
            enqueue(&mut tx, found.uid, JobAction::Apply, &JobOptions::default()).await?;
        }
    }
    Ok(tx.commit().await?)
}

/// Marks locked jobs as running, and returns those that were queued.
pub(super) async fn begin(db: &mut PgConnection, ids: &[JobId]) -> Result<Vec<Job>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let query = query_jobs!(
        "UPDATE jobs SET state = 'running', started_at = (SELECT min(started_at) FROM steps WHERE job_id = jobs.id)
         WHERE id = ANY($1) AND state = 'queued' RETURNING "
            + COLUMNS,
        &uuids(ids)
    );
    Ok(query.map(|row| job_from!(row)).fetch_all(db).await?)
}

/// Returns whether the job was live. A call in flight is seen through and recorded; none follows it.
pub async fn cancel(db: &mut PgConnection, id: JobId) -> Result<bool> {
    let live = !lock(db, &[id]).await?.is_empty();
    if live {
        stop(db, id, None).await?;
    }
    Ok(live)
}

async fn stop(db: &mut PgConnection, id: JobId, successor: Option<JobId>) -> Result<()> {
    let reason = successor.map_or_else(|| "cancelled on request".to_owned(), |job| format!("superseded by job {job}"));
    let query = sqlx::query!("UPDATE jobs SET superseded_by = $2 WHERE id = $1", id.0, successor.map(|job| job.0));
    query.execute(&mut *db).await?;
    end(db, id, JobState::Cancelled, &reason).await
}

/// Ends a locked job. Its unfinished steps are cancelled, saying `reason`; those that a worker holds keep
/// their claim until it lets go, and hold up the object's next job until then.
pub(super) async fn end(db: &mut PgConnection, id: JobId, state: JobState, reason: &str) -> Result<()> {
    let query = query_steps!(
        "UPDATE steps SET state = 'cancelled', message = $2, finished_at = now(),
                          run_at = CASE WHEN claim IS NOT NULL THEN run_at END
         WHERE job_id = $1 AND finished_at IS NULL RETURNING "
            + COLUMNS,
        id.0,
        reason
    );
    let steps = query.map(|row| step_from!(row)).fetch_all(&mut *db).await?;
    let query = query_jobs!(
        r#"UPDATE jobs SET state = $2, finished_at = now(),
               error = (SELECT error || jsonb_build_object('step', name) FROM steps
                        WHERE job_id = $1 AND state = 'failed' ORDER BY finished_at, id LIMIT 1)
           WHERE id = $1 RETURNING EXISTS (SELECT FROM subscriptions) AS "has_audience!", "#
            + COLUMNS,
        id.0,
        state as _
    );
    let (job, has_audience) = query.map(|row| (job_from!(row), row.has_audience)).fetch_one(&mut *db).await?;
    // Without a webhook endpoint, the outbox costs no statement.
    if has_audience && let Some(event) = Event::job_ended(&job) {
        outbox::add(db, &event).await?;
    }
    events::append(db, steps.iter().map(NewEvent::from).chain([NewEvent::from(&job)])).await
}

#[derive(Debug, thiserror::Error)]
pub enum RetryRefusal {
    #[error("only a failed or cancelled job can be retried")]
    NotStopped,
    #[error("job {0} has since taken over the object")]
    Outdated(JobId),
    #[error("job {0} is working on the object")]
    ObjectBusy(JobId),
}

/// Goes on from the steps that did not succeed.
pub async fn retry(db: &mut PgConnection, job: &Job) -> Result<Result<Job, RetryRefusal>> {
    objects::lock(db, &[job.object_uid]).await?;
    let live = lock_live(db, &[job.object_uid]).await?;
    // A later job may have changed the inventory that this one's steps were planned against.
    let later = sqlx::query_scalar!(
        "SELECT id FROM jobs WHERE name = $1 AND object_uid = $2 AND action NOT IN ('drift-check', 'sweep')
         AND position > (SELECT position FROM jobs WHERE id = $3) ORDER BY position DESC LIMIT 1",
        job.name,
        job.object_uid.0,
        job.id.0
    );
    if let Some(later) = later.fetch_optional(&mut *db).await? {
        return Ok(Err(RetryRefusal::Outdated(JobId(later))));
    }
    if let Some(&other) = live.iter().find(|&&id| id != job.id) {
        return Ok(Err(RetryRefusal::ObjectBusy(other)));
    }
    let query = query_jobs!(
        "UPDATE jobs SET state = CASE WHEN started_at IS NULL THEN 'queued' ELSE 'running' END,
                         error = NULL, finished_at = NULL
         WHERE id = $1 AND state IN ('failed', 'cancelled') RETURNING "
            + COLUMNS,
        job.id.0
    );
    let Some(job) = query.map(|row| job_from!(row)).fetch_optional(&mut *db).await? else {
        return Ok(Err(RetryRefusal::NotStopped));
    };
    let query = query_steps!(
        "UPDATE steps SET state = 'pending', message = NULL, error = NULL, failures = 0, waited_ms = 0,
                          outage = NULL, started_at = NULL, finished_at = NULL,
                          run_at = CASE WHEN claim IS NOT NULL THEN run_at WHEN blockers = 0 THEN now() END
         WHERE job_id = $1 AND state IN ('failed', 'cancelled') RETURNING "
            + COLUMNS,
        job.id.0
    );
    let steps = query.map(|row| step_from!(row)).fetch_all(&mut *db).await?;
    events::append(db, [NewEvent::from(&job)].into_iter().chain(steps.iter().map(NewEvent::from))).await?;
    Ok(Ok(job))
}

/// Another job of the same object that must be out of the way before `job` may plan.
pub async fn predecessor(db: impl PgExecutor<'_>, object: ObjectUid, job: JobId) -> Result<Option<JobId>> {
    let query = sqlx::query_scalar!(
        r#"SELECT id AS "id!" FROM jobs
           WHERE object_uid = $1 AND finished_at IS NULL AND position < (SELECT position FROM jobs WHERE id = $2)
           UNION ALL
           SELECT job_id FROM steps WHERE object_uid = $1 AND claim IS NOT NULL AND state = 'cancelled'
           LIMIT 1"#,
        object.0,
        job.0
    );
    Ok(query.fetch_optional(db).await?.map(JobId))
}
