//! Queues a job with its first steps and events. It is one statement, as a job's first step waits for all of it.

use std::collections::BTreeSet;

use meshwright_core::graph::Key;
use meshwright_core::id::{JobId, ObjectUid};
use meshwright_core::job::{Job, JobAction, JobOptions, JobState, Step, StepError, StepState};
use meshwright_core::plan::NewStep;
use meshwright_spec::Kind;
use serde_json::{Value, json};
use sqlx::types::{Json, Text};
use sqlx::{PgConnection, PgExecutor};

use crate::jobs::job_from;
use crate::{Result, steps};

/// Queues the job for the object that `$which` selects, whose parameters begin at `$7`. The first event is the [`Job`]
/// as serde writes it.
macro_rules! enqueue {
    ($action:expr, $options:expr, $which:literal $(, $argument:expr)+) => {{
        let (id, first) = (JobId::generate(), NewStep::first($options.preflight));
        let events: Vec<Value> = first.iter().map(|step| json!(pending(id, step))).collect();
        sqlx::query!(
            "WITH object AS MATERIALIZED (SELECT uid, kind, name, team, generation, job_id FROM objects WHERE "
                + $which
                + r#"),
             relieved AS (UPDATE jobs SET is_carrier = false WHERE $4 AND id = (SELECT job_id FROM object)),
             carried AS (UPDATE objects SET job_id = $1 WHERE $4 AND uid = (SELECT uid FROM object)),
             queued AS (
                 INSERT INTO jobs (id, object_uid, kind, name, team, generation, action, options, is_carrier,
                                   last_event, consent)
                 SELECT $1, uid, kind, name, team, generation, $2::text, $3, $4, 1 + cardinality($6::jsonb[]),
                        CASE WHEN $4 AND $2 <> 'delete' THEN coalesce(
                            (SELECT consent FROM jobs WHERE id = object.job_id AND state = 'failed'), '[]') END
                 FROM object RETURNING *, cardinality($6)::bigint AS total, 0::bigint AS succeeded),
             first_steps AS (
                 INSERT INTO steps (job_id, object_uid, team, name, action, task, depends_on, dependants, blockers,
                                    run_at)
                 SELECT job.*, name, action, task, depends_on, dependants, cardinality(depends_on),
                        CASE WHEN cardinality(depends_on) = 0 THEN now() END
                 FROM (SELECT id, object_uid, team FROM queued) job, jsonb_to_recordset($5)
                     AS new (name text, action text, task jsonb, depends_on text[], dependants text[])),
             first_events AS (
                 INSERT INTO events
                 SELECT id, 1, 'job', jsonb_strip_nulls(jsonb_build_object(
                     'id', id, 'kind', kind, 'name', name, 'objectUid', object_uid, 'team', team,
                     'generation', generation, 'action', action, 'state', state, 'consent', consent,
                     'progress', jsonb_build_object('total', total, 'succeeded', succeeded),
                     'createdAt', regexp_replace(
                         to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), '([.]000)?000Z', 'Z')
                     )) || '{"startedAt": null, "finishedAt": null}'
                 FROM queued
                 UNION ALL
                 SELECT id, 1 + place, 'step', data FROM queued, unnest($6) WITH ORDINALITY AS step (data, place))
             SELECT id, kind AS "kind: Text<Kind>", name, object_uid, team, generation, action AS "action: JobAction",
                    state AS "state: JobState", error AS "error: Json<StepError>",
                    consent AS "consent: Json<BTreeSet<Key>>", superseded_by, created_at, started_at, finished_at,
                    total AS "total!", succeeded AS "succeeded!", '{}'::text[] AS "warnings!",
                    pg_notify('meshwright', id::text)
             FROM queued"#,
            id.0,
            $action as _,
            Json($options) as _,
            $action.carries_object(),
            steps::rows(&first) as _,
            &events
            $(, $argument)+
        )
        .map(|row| job_from!(row))
    }};
}

/// Queues a job behind the object's others. The caller holds the object's lock.
///
/// It may destroy nothing, unless it takes up the work of a job that has failed, whose consent it then keeps.
pub async fn enqueue(db: &mut PgConnection, object: ObjectUid, action: JobAction, options: &JobOptions) -> Result<Job> {
    let query = enqueue!(action, options, "uid = $7", object.0);
    Ok(query.fetch_one(db).await?)
}

/// Like [`enqueue`], and takes the object's lock itself. `None` unless the object is `team`'s, if that is given, and
/// is not being deleted.
pub async fn enqueue_by_name(
    db: impl PgExecutor<'_>,
    (kind, name): (Kind, &str),
    team: Option<&str>,
    action: JobAction,
) -> Result<Option<Job>> {
    let query = enqueue!(
        action,
        JobOptions::default(),
        "kind = $7 AND name = $8 AND team = coalesce($9, team) AND removed_at IS NULL AND deleted_at IS NULL
         FOR NO KEY UPDATE",
        kind.as_str(),
        name,
        team
    );
    Ok(query.fetch_optional(db).await?)
}

fn pending(job_id: JobId, step: &NewStep) -> Step {
    Step {
        job_id,
        name: step.name.clone(),
        action: step.action,
        state: StepState::Pending,
        depends_on: step.depends_on.iter().cloned().collect(),
        attempts: 0,
        message: None,
        error: None,
        started_at: None,
        finished_at: None,
    }
}
