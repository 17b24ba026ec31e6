//! Reading for the API: pages of objects and jobs, and what an object's status shows.

use std::collections::BTreeMap;

use meshwright_core::id::JobId;
use meshwright_core::inventory::Entry;
use meshwright_core::job::{Job, JobState, Outage, Step, StepError};
use meshwright_core::object::Object;
use meshwright_spec::Kind;
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::jobs::{job_from, query_jobs};
use crate::objects::{object_from, query_objects};
use crate::paging::{PAGE_WEIGHT, Rows};
use crate::steps::{query_steps, step_from};
use crate::uncached::Uncached;
use crate::{Result, paging};

/// What every list is narrowed by.
pub struct Selection<'a> {
    pub team: Option<&'a str>,
    /// Labels that the object must have.
    pub labels: BTreeMap<String, String>,
    pub limit: u16,
}

/// In the order of their names.
pub async fn objects(
    db: impl PgExecutor<'_>,
    kind: Kind,
    after: &str,
    selection: &Selection<'_>,
) -> Result<Rows<Object>> {
    let query = query_objects!(
        "SELECT "
            + COLUMNS
            + r#", job_state AS "job_state: JobState", job_changed_at AS "job_changed_at!", has_next AS "has_next!"
         FROM (
             SELECT *, sum(weight) OVER by_name - weight AS weight_before,
                    lead(name) OVER by_name IS NOT NULL AS has_next
             FROM (SELECT o.*, j.state AS job_state, coalesce(j.finished_at, j.created_at) AS job_changed_at
                   FROM objects o JOIN jobs j ON j.id = o.job_id
                   WHERE o.kind = $1 AND o.removed_at IS NULL AND o.name > $2 AND ($3::text IS NULL OR o.team = $3)
                     AND o.labels @> $4 ORDER BY o.name LIMIT $5) page
             WINDOW by_name AS (ORDER BY name)) o
         WHERE weight_before < $6::bigint ORDER BY name"#,
        kind.as_str(),
        after,
        selection.team,
        Json(&selection.labels) as _,
        i64::from(selection.limit),
        PAGE_WEIGHT
    );
    Ok(paging::of_weighed(query.map(|row| (object_from!(row), row.has_next)).fetch_all(db).await?))
}

pub struct JobFilter<'a> {
    pub kind: Option<Kind>,
    pub name: Option<&'a str>,
    pub state: Option<JobState>,
    pub older_than: Option<JobId>,
}

/// The newest first.
pub async fn jobs(db: impl PgExecutor<'_>, filter: &JobFilter<'_>, selection: &Selection<'_>) -> Result<Rows<Job>> {
    let (kind, older_than) = (filter.kind.map(Kind::as_str), filter.older_than.map(|job| job.0));
    // Planned anew each time: one plan for all combinations of filters would walk the whole history.
    let db = Uncached(db);
    let jobs = if selection.labels.is_empty() {
        let query = query_jobs!(
            "SELECT "
                + COLUMNS
                + " FROM (
                 SELECT * FROM jobs
                 WHERE ($1::text IS NULL OR kind = $1) AND ($2::text IS NULL OR name = $2)
                   AND ($3::text IS NULL OR state = $3) AND ($5::text IS NULL OR team = $5)
                   AND ($4::uuid IS NULL OR position < (SELECT position FROM jobs WHERE id = $4))
                 ORDER BY position DESC LIMIT $6) jobs
             ORDER BY position DESC",
            kind,
            filter.name,
            filter.state as _,
            older_than,
            selection.team,
            i64::from(selection.limit)
        );
        query.map(|row| job_from!(row)).fetch(db)
    } else {
        // It goes from the objects to their jobs, as a rare label would otherwise be sought through all history.
        let query = query_jobs!(
            "SELECT "
                + COLUMNS
                + " FROM objects o, LATERAL (
                 SELECT * FROM jobs
                 WHERE name = o.name AND object_uid = o.uid
                   AND ($1::text IS NULL OR kind = $1) AND ($2::text IS NULL OR name = $2)
                   AND ($3::text IS NULL OR state = $3) AND ($5::text IS NULL OR team = $5)
                   AND ($4::uuid IS NULL OR position < (SELECT position FROM jobs WHERE id = $4))
                 ORDER BY position DESC LIMIT $6) jobs
             WHERE o.labels @> $7 ORDER BY position DESC LIMIT $6",
            kind,
            filter.name,
            filter.state as _,
            older_than,
            selection.team,
            i64::from(selection.limit),
            Json(&selection.labels) as _
        );
        query.map(|row| job_from!(row)).fetch(db)
    };
    paging::by_bytes(jobs).await
}

/// In the order in which they were planned, from the one after the step `after`. `None` if there is no such step.
pub async fn steps(pool: &sqlx::PgPool, job: JobId, after: Option<&str>, limit: u16) -> Result<Option<Rows<Step>>> {
    let mut last_seen = i64::MIN;
    if let Some(name) = after {
        let query = sqlx::query_scalar!("SELECT id FROM steps WHERE job_id = $1 AND name = $2", job.0, name);
        let Some(id) = query.fetch_optional(pool).await? else { return Ok(None) };
        last_seen = id;
    }
    // The sum keeps the planner from walking the ids of all jobs' steps.
    let query = query_steps!(
        "SELECT " + COLUMNS + " FROM steps WHERE job_id = $1 AND id + 0 > $2 ORDER BY id + 0 LIMIT $3",
        job.0,
        last_seen,
        i64::from(limit)
    );
    paging::by_bytes(query.map(|row| step_from!(row)).fetch(pool)).await.map(Some)
}

/// Cheaper than reading the job, which counts its steps.
pub async fn job_is_live(db: impl PgExecutor<'_>, id: JobId) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM jobs WHERE id = $1 AND finished_at IS NULL) AS "exists!""#,
        id.0
    );
    Ok(query.fetch_one(db).await?)
}

/// What an object's status takes from other tables.
pub struct Surroundings {
    pub job_error: Option<StepError>,
    /// The name of the mesh that holds the cluster.
    pub mesh: Option<String>,
    pub drifted: Vec<Entry>,
    /// What its monitors cannot get past, each after its resource's key.
    pub obstacles: Vec<String>,
    /// The lasting outage that one of its steps is waiting out.
    pub outage: Option<Outage>,
}

/// One for each of `objects`, in their order.
pub async fn surroundings(db: impl PgExecutor<'_>, objects: &[Object]) -> Result<Vec<Surroundings>> {
    let (uids, jobs): (Vec<_>, Vec<_>) = objects.iter().map(|object| (object.uid.0, object.job_id.0)).unzip();
    let query = sqlx::query!(
        r#"SELECT (SELECT error FROM jobs WHERE id = asked.job) AS "job_error: Json<StepError>",
                  (SELECT name FROM members JOIN objects ON objects.uid = mesh_uid
                   WHERE cluster_uid = asked.uid) AS mesh,
                  (SELECT coalesce(jsonb_agg(entry || '{"config": null, "earlier": []}'
                                             ORDER BY key, incarnation), '[]') FROM inventory
                   WHERE object_uid = asked.uid AND entry->'drift' <> 'null') AS "drifted!: Json<Vec<Entry>>",
                  ARRAY(SELECT key || ': ' || obstacle FROM monitors
                        WHERE object_uid = asked.uid AND obstacle IS NOT NULL ORDER BY key) AS "obstacles!",
                  (SELECT outage FROM steps WHERE object_uid = asked.uid
                     AND outage IS NOT NULL AND finished_at IS NULL AND outage->'isLasting' = 'true'
                   ORDER BY outage->>'since' LIMIT 1) AS "outage: Json<Outage>"
           FROM unnest($1::uuid[], $2::uuid[]) WITH ORDINALITY AS asked (uid, job, place) ORDER BY place"#,
        &uids,
        &jobs
    );
    let query = query.map(|row| Surroundings {
        job_error: row.job_error.map(Json::into_inner),
        mesh: row.mesh,
        drifted: row.drifted.0,
        obstacles: row.obstacles,
        outage: row.outage.map(Json::into_inner),
    });
    Ok(query.fetch_all(db).await?)
}
