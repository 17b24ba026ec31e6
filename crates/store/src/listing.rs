//! Reading for the API: pages of objects and jobs, and what an object's status shows.

use std::collections::BTreeMap;

use meshwright_core::id::{JobId, ObjectUid};
use meshwright_core::inventory::Entry;
use meshwright_core::job::{Job, JobState, Outage, Step, StepError};
use meshwright_core::object::Object;
use meshwright_spec::Kind;
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::jobs::job_columns;
use crate::objects::select_objects;
use crate::outages::in_lasting_outage;
use crate::paging::{PAGE_WEIGHT, Rows, by_weight};
use crate::steps::step_columns;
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
    let query = by_weight!(select_objects!(
        "WHERE o.kind = $1 AND o.removed_at IS NULL AND o.name > $2 AND ($3::text IS NULL OR o.team = $3)
           AND o.labels @> $4 ORDER BY o.name LIMIT $5"
    ));
    let query = sqlx::query_as(query).bind(kind.as_str()).bind(after).bind(selection.team);
    let query = query.bind(Json(&selection.labels)).bind(i64::from(selection.limit)).bind(PAGE_WEIGHT);
    Ok(paging::of_weighed(query.fetch_all(db).await?))
}

pub struct JobFilter<'a> {
    pub kind: Option<Kind>,
    pub name: Option<&'a str>,
    pub state: Option<JobState>,
    pub older_than: Option<JobId>,
}

/// A page of the jobs that meet `$condition` and the filters, without the labels.
macro_rules! newest_jobs {
    ($condition:literal) => {
        concat!(
            "(SELECT * FROM jobs WHERE ",
            $condition,
            " AND ($1::text IS NULL OR kind = $1) AND ($2::text IS NULL OR name = $2)
              AND ($3::text IS NULL OR state = $3) AND ($5::text IS NULL OR team = $5)
              AND ($4::uuid IS NULL OR position < (SELECT position FROM jobs WHERE id = $4))
              ORDER BY position DESC LIMIT $7) jobs"
        )
    };
}

/// The newest first.
pub async fn jobs(db: impl PgExecutor<'_>, filter: &JobFilter<'_>, selection: &Selection<'_>) -> Result<Rows<Job>> {
    let query = if selection.labels.is_empty() {
        concat!("SELECT ", job_columns!(), " FROM ", newest_jobs!("true"), " ORDER BY position DESC")
    } else {
        // It goes from the objects to their jobs, as a rare label would otherwise be sought through all history.
        concat!(
            "SELECT ",
            job_columns!(),
            " FROM objects o, LATERAL ",
            newest_jobs!("name = o.name AND object_uid = o.uid"),
            " WHERE o.labels @> $6 ORDER BY position DESC LIMIT $7"
        )
    };
    // Planned anew each time: one plan for all combinations of filters would walk the whole history.
    let query = sqlx::query_as(query)
        .persistent(false)
        .bind(filter.kind.map(Kind::as_str))
        .bind(filter.name)
        .bind(filter.state)
        .bind(filter.older_than)
        .bind(selection.team)
        .bind(Json(&selection.labels))
        .bind(i64::from(selection.limit));
    paging::by_bytes(query.fetch(db)).await
}

/// In the order in which they were planned, from the one after the step `after`. `None` if there is no such step.
pub async fn steps(pool: &sqlx::PgPool, job: JobId, after: Option<&str>, limit: u16) -> Result<Option<Rows<Step>>> {
    let mut last_seen = i64::MIN;
    if let Some(name) = after {
        let query = sqlx::query_scalar("SELECT id FROM steps WHERE job_id = $1 AND name = $2").bind(job).bind(name);
        let Some(id) = query.fetch_optional(pool).await? else { return Ok(None) };
        last_seen = id;
    }
    // The sum keeps the planner from walking the ids of all jobs' steps.
    let query =
        concat!("SELECT ", step_columns!(), " FROM steps WHERE job_id = $1 AND id + 0 > $2 ORDER BY id + 0 LIMIT $3");
    paging::by_bytes(sqlx::query_as(query).bind(job).bind(last_seen).bind(i64::from(limit)).fetch(pool)).await.map(Some)
}

/// Cheaper than reading the job, which counts its steps.
pub async fn job_is_live(db: impl PgExecutor<'_>, id: JobId) -> Result<bool> {
    let query = "SELECT EXISTS (SELECT FROM jobs WHERE id = $1 AND finished_at IS NULL)";
    Ok(sqlx::query_scalar(query).bind(id).fetch_one(db).await?)
}

/// What an object's status takes from other tables.
#[derive(sqlx::FromRow)]
pub struct Surroundings {
    #[sqlx(json(nullable))]
    pub job_error: Option<StepError>,
    /// The name of the mesh that holds the cluster.
    pub mesh: Option<String>,
    #[sqlx(json)]
    pub drifted: Vec<Entry>,
    /// What its monitors cannot get past, each after its resource's key.
    pub obstacles: Vec<String>,
    /// The lasting outage that one of its steps is waiting out.
    #[sqlx(json(nullable))]
    pub outage: Option<Outage>,
}

/// One for each of `objects`, in their order.
pub async fn surroundings(db: impl PgExecutor<'_>, objects: &[Object]) -> Result<Vec<Surroundings>> {
    let (uids, jobs): (Vec<ObjectUid>, Vec<JobId>) = objects.iter().map(|object| (object.uid, object.job_id)).unzip();
    let query = concat!(
        "SELECT (SELECT error FROM jobs WHERE id = asked.job) AS job_error,
                        (SELECT name FROM members JOIN objects ON objects.uid = mesh_uid
                         WHERE cluster_uid = asked.uid) AS mesh,
                        (SELECT coalesce(jsonb_agg(entry || '{\"config\": null, \"earlier\": []}'
                                                   ORDER BY key, incarnation), '[]') FROM inventory
                         WHERE object_uid = asked.uid AND entry->'drift' <> 'null') AS drifted,
                        ARRAY(SELECT key || ': ' || obstacle FROM monitors
                              WHERE object_uid = asked.uid AND obstacle IS NOT NULL ORDER BY key) AS obstacles,
                        (SELECT outage FROM steps WHERE object_uid = asked.uid AND ",
        in_lasting_outage!(),
        "
                         ORDER BY outage->>'since' LIMIT 1) AS outage
                 FROM unnest($1::uuid[], $2::uuid[]) WITH ORDINALITY AS asked (uid, job, place) ORDER BY place"
    );
    Ok(sqlx::query_as(query).bind(uids).bind(jobs).fetch_all(db).await?)
}
