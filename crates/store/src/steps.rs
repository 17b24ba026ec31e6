//! The queue: adding steps, claiming them and keeping the claims.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use meshwright_core::id::{JobId, ObjectUid};
use meshwright_core::job::{JobAction, JobOptions, Outage, Step, StepAction};
use meshwright_core::plan::{NewStep, Task};
use serde_json::Value;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};
use uuid::Uuid;

use crate::Result;

/// `sqlx::query!` on `steps`, where `COLUMNS` stands for those that `step_from!` needs.
macro_rules! query_steps {
    ($before:literal + COLUMNS $(+ $after:literal)? $(, $argument:expr)*) => {{
        use meshwright_core::job::{StepAction, StepError, StepState};
        use sqlx::types::Json;
        sqlx::query!(
            $before
                + r#"steps.job_id, steps.name, steps.action AS "action: StepAction", steps.state AS "state: StepState",
                     steps.depends_on, steps.attempts, steps.message, steps.error AS "error: Json<StepError>",
                     steps.started_at, steps.finished_at"#
                $(+ $after)?
            $(, $argument)*
        )
    }};
}
pub(super) use query_steps;

macro_rules! step_from {
    ($row:ident) => {
        meshwright_core::job::Step {
            job_id: $row.job_id.into(),
            name: $row.name,
            action: $row.action,
            state: $row.state,
            depends_on: $row.depends_on,
            attempts: $row.attempts,
            message: $row.message,
            error: $row.error.map(|error| error.0),
            started_at: $row.started_at,
            finished_at: $row.finished_at,
        }
    };
}
pub(super) use step_from;

/// A worker's hold on a step. Every write on the step's behalf checks `token`.
#[derive(Debug)]
pub struct Claim {
    pub step_id: i64,
    pub token: Uuid,
    pub step_name: String,
    pub step_action: StepAction,
    /// A [`meshwright_core::plan::Task`], left undecoded so that one unreadable step fails alone.
    pub task: Value,
    /// Whether this claim begins an attempt, as opposed to looking again after a wait.
    pub begins_attempt: bool,
    pub failures: i32,
    pub waited_ms: i64,
    pub outage: Option<Outage>,
    pub started_at: DateTime<Utc>,
    pub job_id: JobId,
    pub job_action: JobAction,
    pub job_is_live: bool,
    pub job_is_queued: bool,
    pub options: JobOptions,
    pub object_uid: ObjectUid,
    pub object_name: String,
    pub team: String,
    /// Whether the object had any copy of a secret when the step was claimed (see [`crate::secret_copies`]).
    pub has_secrets: bool,
    pub claimed_at: DateTime<Utc>,
    received: Instant,
    pub lease: Duration,
}

impl Claim {
    /// Holds no step, so nothing can be written under it.
    pub fn none(object_uid: ObjectUid, object_name: &str, team: &str) -> Self {
        Self {
            step_id: 0,
            token: Uuid::nil(),
            step_name: String::new(),
            step_action: StepAction::Preflight,
            task: Value::Null,
            begins_attempt: false,
            failures: 0,
            waited_ms: 0,
            outage: None,
            started_at: Utc::now(),
            job_id: JobId(Uuid::nil()),
            job_action: JobAction::Apply,
            job_is_live: false,
            job_is_queued: false,
            options: JobOptions::default(),
            object_uid,
            object_name: object_name.to_owned(),
            team: team.to_owned(),
            has_secrets: true,
            claimed_at: Utc::now(),
            received: Instant::now(),
            lease: Duration::ZERO,
        }
    }

    /// The time by the database's clock.
    pub fn now(&self) -> DateTime<Utc> {
        self.claimed_at + self.received.elapsed()
    }

    pub fn waited(&self) -> Duration {
        Duration::from_millis(self.waited_ms.unsigned_abs())
    }
}

pub async fn of_job(db: impl PgExecutor<'_>, job: JobId) -> Result<Vec<Step>> {
    let query = query_steps!("SELECT " + COLUMNS + " FROM steps WHERE job_id = $1 ORDER BY id", job.0);
    Ok(query.map(|row| step_from!(row)).fetch_all(db).await?)
}

/// A new step, for `jsonb_to_recordset`.
#[derive(serde::Serialize)]
pub(super) struct Row<'a> {
    name: &'a str,
    action: StepAction,
    task: &'a Task,
    depends_on: &'a BTreeSet<String>,
    dependants: Vec<&'a str>,
}

/// The steps depend only on each other.
pub(super) fn rows(steps: &[NewStep]) -> Json<Vec<Row<'_>>> {
    let mut dependants: HashMap<&str, Vec<&str>> = HashMap::new();
    for step in steps {
        for dependency in &step.depends_on {
            dependants.entry(dependency).or_default().push(&step.name);
        }
    }
    Json(Vec::from_iter(steps.iter().map(|NewStep { name, action, task, depends_on }| Row {
        name,
        action: *action,
        task,
        depends_on,
        dependants: dependants.remove(name.as_str()).unwrap_or_default(),
    })))
}

/// [`crate::enqueue`] inserts a job's first steps in the same way.
pub(super) async fn insert(db: &mut PgConnection, job: JobId, steps: &[NewStep]) -> Result<Vec<Step>> {
    let query = query_steps!(
        "INSERT INTO steps (job_id, object_uid, team, name, action, task, depends_on, dependants, blockers, run_at)
         SELECT job.*, name, action, task, depends_on, dependants, cardinality(depends_on),
                CASE WHEN cardinality(depends_on) = 0 THEN now() END
         FROM (SELECT id, object_uid, team FROM jobs WHERE id = $1) job,
              jsonb_to_recordset($2) AS new (name text, action text, task jsonb, depends_on text[], dependants text[])
         RETURNING "
            + COLUMNS,
        job.0,
        rows(steps) as _
    );
    Ok(query.map(|row| step_from!(row)).fetch_all(db).await?)
}

/// A query that can use `teams`: each team that has a step in the queue, with when its first falls due. It hops through
/// the index from team to team.
macro_rules! with_teams {
    ($rest:literal $(, $argument:expr)*) => {
        sqlx::query!(
            "WITH RECURSIVE teams AS (
                 (SELECT team, run_at FROM steps WHERE run_at IS NOT NULL ORDER BY team, run_at LIMIT 1)
                 UNION ALL
                 SELECT next.* FROM teams, LATERAL (
                     SELECT team, run_at FROM steps WHERE run_at IS NOT NULL AND team > teams.team
                     ORDER BY team, run_at LIMIT 1) next) " + $rest
            $(, $argument)*
        )
    };
}

/// Takes up to `limit` due steps, those of dead workers among them. Teams take turns, so that one's backlog
/// does not hold up another.
///
/// The commit does not wait for the disk. A claim that a crash loses has changed nothing: every write checks the token,
/// and the intent that is stored before each mutating call takes the claim to the disk with it.
pub async fn claim(db: impl PgExecutor<'_>, limit: usize, lease: Duration) -> Result<Vec<Claim>> {
    // `OFFSET 0` keeps the planner from hashing all of `secret_copies` in place of one look into its index.
    let query = with_teams!(
        r#", chosen AS (
               SELECT id FROM teams, LATERAL unnest(ARRAY(
                   SELECT id FROM steps WHERE team = teams.team AND run_at <= now() ORDER BY run_at LIMIT $1))
                   WITH ORDINALITY AS due (id, turn)
               WHERE teams.run_at <= now() ORDER BY turn, random() LIMIT $1),
           due AS MATERIALIZED (
               SELECT locked.* FROM chosen, LATERAL (
                   SELECT id, run_at, finished_at IS NULL AND (state = 'pending' OR claim IS NOT NULL) AS begins
                   FROM steps WHERE id = chosen.id FOR NO KEY UPDATE SKIP LOCKED) locked),
           taken AS (
               UPDATE steps SET claim = gen_random_uuid(), run_at = now() + make_interval(secs => $2),
                                attempts = attempts + (id = ANY(ARRAY(SELECT id FROM due WHERE begins)))::integer,
                                started_at = coalesce(started_at, now())
               WHERE id = ANY(ARRAY(SELECT id FROM due WHERE run_at <= now())) RETURNING steps.*)
           SELECT taken.id, claim AS "token!", taken.name, taken.action AS "action: StepAction", task,
                  begins AS "begins!", failures, waited_ms, outage AS "outage: Json<Outage>",
                  taken.started_at AS "started_at!", job_id, object_uid, team, now() AS "now!", job.*,
                  EXISTS (SELECT FROM secret_copies WHERE object_uid = taken.object_uid OFFSET 0) AS "has_secrets!",
                  set_config('synchronous_commit', 'off', true)
           FROM taken JOIN due USING (id), LATERAL (
               SELECT action AS "job_action: JobAction", finished_at IS NULL AS "job_is_live!",
                      state = 'queued' AS "job_is_queued!", options AS "options: Json<JobOptions>", name AS object_name
               FROM jobs WHERE id = job_id LIMIT 1) job"#,
        i64::try_from(limit).unwrap_or(i64::MAX),
        lease.as_secs_f64()
    );
    let query = query.map(|row| Claim {
        step_id: row.id,
        token: row.token,
        step_name: row.name,
        step_action: row.action,
        task: row.task,
        begins_attempt: row.begins,
        failures: row.failures,
        waited_ms: row.waited_ms,
        outage: row.outage.map(Json::into_inner),
        started_at: row.started_at,
        job_id: JobId(row.job_id),
        job_action: row.job_action,
        job_is_live: row.job_is_live,
        job_is_queued: row.job_is_queued,
        options: row.options.0,
        object_uid: ObjectUid(row.object_uid),
        object_name: row.object_name,
        team: row.team,
        has_secrets: row.has_secrets,
        claimed_at: row.now,
        received: Instant::now(),
        lease,
    });
    Ok(query.fetch_all(db).await?)
}

/// How long until the next step falls due, if any will.
pub async fn next_due(db: impl PgExecutor<'_>) -> Result<Option<Duration>> {
    let query = with_teams!("SELECT extract(epoch FROM min(run_at) - now())::float8 AS seconds FROM teams");
    Ok(query.fetch_one(db).await?.seconds.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default()))
}

/// Has a job's waiting steps look again now. One that is locked is about to anyway.
pub async fn hurry(db: impl PgExecutor<'_>, job: JobId) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE steps SET run_at = now() WHERE id = ANY(ARRAY(
             SELECT id FROM steps WHERE job_id = $1 AND claim IS NULL AND run_at > now() AND failures = 0
             FOR NO KEY UPDATE SKIP LOCKED))",
        job.0
    );
    query.execute(db).await?;
    Ok(())
}

/// Renews leases. A row that is locked is being written by its worker or by a cancel, and can miss one beat.
pub async fn renew(db: impl PgExecutor<'_>, held: &[(i64, Uuid)], lease: Duration) -> Result<()> {
    let (steps, tokens): (Vec<i64>, Vec<Uuid>) = held.iter().copied().unzip();
    let query = sqlx::query!(
        "UPDATE steps SET run_at = now() + make_interval(secs => $3) WHERE id IN (
             SELECT id FROM steps WHERE id = ANY($1) AND claim = ANY($2) FOR NO KEY UPDATE SKIP LOCKED)",
        &steps,
        &tokens,
        lease.as_secs_f64()
    );
    query.execute(db).await?;
    Ok(())
}
