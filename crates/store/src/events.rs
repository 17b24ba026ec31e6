//! Each job's event stream.

use meshwright_core::id::JobId;
use meshwright_core::job::{Event, Job, Step};
use serde_json::{Value, json};
use sqlx::{PgConnection, PgExecutor};

use crate::Result;

pub struct NewEvent {
    job: JobId,
    name: &'static str,
    data: Value,
}

impl From<&Step> for NewEvent {
    fn from(step: &Step) -> Self {
        Self { job: step.job_id, name: "step", data: json!(step) }
    }
}

impl From<&Job> for NewEvent {
    fn from(job: &Job) -> Self {
        Self { job: job.id, name: "job", data: json!(job) }
    }
}

/// The caller holds the locks of the events' jobs.
pub(super) async fn append(db: &mut PgConnection, events: impl IntoIterator<Item = NewEvent>) -> Result<()> {
    let (jobs, names, data): (Vec<_>, Vec<_>, Vec<_>) =
        events.into_iter().map(|event| (event.job.0, event.name.to_owned(), event.data)).collect();
    if jobs.is_empty() {
        return Ok(());
    }
    let query = sqlx::query!(
        "WITH new AS (
             SELECT job_id, name, data, row_number() OVER (PARTITION BY job_id ORDER BY place) AS n
             FROM unnest($1::uuid[], $2::text[], $3::jsonb[]) WITH ORDINALITY AS e (job_id, name, data, place)),
         counted AS (
             UPDATE jobs SET last_event = last_event + c.added
             FROM (SELECT job_id, count(*) AS added FROM new GROUP BY job_id) c
             WHERE id = c.job_id AND id = ANY($1)
             RETURNING id, last_event - c.added AS base),
         inserted AS (
             INSERT INTO events SELECT job_id, base + n, name, data FROM new JOIN counted ON id = job_id)
         SELECT pg_notify('meshwright', id::text) FROM counted",
        &jobs,
        &names,
        &data
    );
    query.execute(db).await?;
    Ok(())
}

pub async fn after(db: impl PgExecutor<'_>, job: JobId, seq: i64, limit: i64) -> Result<Vec<Event>> {
    let query = sqlx::query_as!(
        Event,
        "SELECT seq, name, data FROM events WHERE job_id = $1 AND seq > $2 ORDER BY seq LIMIT $3",
        job.0,
        seq,
        limit
    );
    Ok(query.fetch_all(db).await?)
}
