//! Starting a job that nobody asked for.
//!
//! Such a job plans the whole spec and all requested rotations, and has no preflight. So it must not follow a job that
//! someone cancelled, nor an edit, a refresh, a rotation or a delete that failed: it would carry out what is left.

use meshwright_core::job::{JobAction, JobOptions, JobState};
use meshwright_core::object::Object;
use sqlx::PgConnection;

use crate::{Result, jobs, retries};

/// Starts the job if that resumes nothing. Otherwise the object's status says that `work` waits, until its next job
/// plans. A job that is under way comes to the work by itself. The caller holds the object's lock.
pub async fn start(db: &mut PgConnection, object: &Object, action: JobAction, work: &str) -> Result<()> {
    if object.job_state.is_live() || object.deleted_at.is_some() {
        return Ok(());
    }
    if has_nothing_to_resume(db, object).await? {
        let job = jobs::enqueue(db, object.uid, action, &JobOptions::default()).await?;
        if object.job_state == JobState::Failed {
            retries::count(db, object.job_id, job.id).await?;
        }
        return Ok(());
    }
    let warning = format!(
        "{work} waits, as it would also resume the last job, which failed or was cancelled; apply the spec again, \
         corrected if need be"
    );
    let query = sqlx::query!(
        "UPDATE objects
         SET published = jsonb_set(published, '{warnings}', coalesce(published->'warnings', '[]') || to_jsonb($2::text))
         WHERE uid = $1 AND NOT coalesce(published->'warnings', '[]') ? $2::text",
        object.uid.0,
        warning
    );
    query.execute(db).await?;
    Ok(())
}

async fn has_nothing_to_resume(db: &mut PgConnection, object: &Object) -> Result<bool> {
    if object.job_state != JobState::Failed || object.observed_generation != Some(object.generation) {
        return Ok(object.job_state == JobState::Succeeded);
    }
    // A repair only restores what was reached before. An apply without a preflight is one of the service's own.
    Ok(match jobs::get(&mut *db, object.job_id).await?.map(|job| job.action) {
        Some(JobAction::Repair) => true,
        Some(JobAction::Apply) => !jobs::options(db, object.job_id).await?.preflight,
        _ => false,
    })
}
