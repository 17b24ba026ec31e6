//! What hooks' events have asked for, and whether it has been carried out.

use std::time::Duration;

use chrono::{DateTime, Utc};
use meshwright_core::hook::{Action, Event, Facts};
use meshwright_core::id::ObjectUid;
use meshwright_spec::HOOK_SEPARATOR;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use crate::Result;

/// Names the hook on each object of its environments.
pub const HOOK_LABEL: &str = "meshwright.io/hook";

#[derive(Clone, Debug)]
pub struct Environment {
    pub id: String,
    pub is_open: bool,
    pub facts: Facts,
    pub event_at: DateTime<Utc>,
    pub received_at: DateTime<Utc>,
    pub due_at: Option<DateTime<Utc>>,
    pub obstacle: Option<String>,
}

/// Reads the [`Environment`]s that `$before`, their columns and `$after` select or return.
macro_rules! query_environments {
    ($before:literal + COLUMNS $(+ $after:literal)? $(, $argument:expr)*) => {
        sqlx::query!(
            $before + r#"id, is_open, facts AS "facts: Json<Facts>", event_at, received_at, due_at, obstacle"#
                $(+ $after)?
            $(, $argument)*
        )
        .map(|row| Environment {
            id: row.id,
            is_open: row.is_open,
            facts: row.facts.0,
            event_at: row.event_at,
            received_at: row.received_at,
            due_at: row.due_at,
            obstacle: row.obstacle,
        })
    };
}

/// Takes `event` as the latest word on its environment, to be carried out by `grace` from now. Says false, and
/// changes nothing, for an event that has been seen or overtaken.
///
/// Senders count whole seconds. Within one, events stand in the order of their arrival, except that nothing but a
/// reopening can follow a close.
pub async fn record(
    db: &mut PgConnection,
    hook: ObjectUid,
    event: &Event,
    digest: &str,
    grace: Duration,
) -> Result<bool> {
    let query = sqlx::query!(
        "INSERT INTO environments AS e (hook_uid, id, is_open, facts, event_at, digests, received_at, due_at)
         VALUES ($1, $2, $3, $4, $5, ARRAY[$6::text], now(), now() + make_interval(secs => $7))
         ON CONFLICT (hook_uid, id) DO UPDATE SET
             is_open = $3, facts = $4, event_at = $5, received_at = now(),
             due_at = excluded.due_at, obstacle = NULL,
             digests = CASE WHEN e.event_at = $5 THEN e.digests || excluded.digests ELSE excluded.digests END
         WHERE e.event_at < $5 OR (e.event_at = $5 AND $6 <> ALL(e.digests) AND (e.is_open OR $8))",
        hook.0,
        event.facts.id,
        event.action != Action::Close,
        Json(&event.facts) as _,
        event.at,
        digest,
        grace.as_secs_f64(),
        event.action != Action::Move
    );
    Ok(query.execute(db).await?.rows_affected() > 0)
}

/// Marks the environment as carried out, which holds only if the transaction commits, and holds off its next event
/// until then. `None` if there was nothing to do, or if `only_due` and its time has not come.
pub async fn take_pending(
    db: &mut PgConnection,
    hook: ObjectUid,
    id: &str,
    only_due: bool,
) -> Result<Option<Environment>> {
    let query = query_environments!(
        "UPDATE environments SET due_at = NULL, obstacle = NULL
         WHERE hook_uid = $1 AND id = $2 AND due_at IS NOT NULL AND (NOT $3 OR due_at <= now())
         RETURNING "
            + COLUMNS,
        hook.0,
        id,
        only_due
    );
    Ok(query.fetch_optional(db).await?)
}

/// The next try is a tenth of the time waited so far away, within `delays`, unless a newer event has come or a restore
/// has put it off for longer.
pub async fn postpone(
    db: impl PgExecutor<'_>,
    hook: ObjectUid,
    tried: &Environment,
    obstacle: &str,
    delays: (Duration, Duration),
) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE environments SET obstacle = $4, due_at = now() +
             least(greatest((now() - received_at) / 10, make_interval(secs => $5)), make_interval(secs => $6))
         WHERE hook_uid = $1 AND id = $2 AND received_at = $3 AND due_at <= now() + make_interval(secs => $6)",
        hook.0,
        tried.id,
        tried.received_at,
        obstacle,
        delays.0.as_secs_f64(),
        delays.1.as_secs_f64()
    );
    query.execute(db).await?;
    Ok(())
}

/// Puts off until `until` the waiting events of environments that have objects, and returns those objects.
pub async fn hold_events(db: &mut PgConnection, until: DateTime<Utc>, obstacle: &str) -> Result<Vec<ObjectUid>> {
    let query = sqlx::query!(
        "WITH waiting AS (
             UPDATE environments e SET due_at = $1, obstacle = $2 FROM definitions d, objects o
             WHERE e.due_at IS NOT NULL AND d.uid = e.hook_uid AND o.removed_at IS NULL
               AND o.apply_set = d.team || '/hook:' || d.name || $3 || e.id
             RETURNING o.apply_set)
         SELECT uid FROM objects JOIN waiting USING (apply_set) WHERE removed_at IS NULL",
        until,
        obstacle,
        HOOK_SEPARATOR
    );
    Ok(query.map(|row| ObjectUid(row.uid)).fetch_all(db).await?)
}

/// Puts off until `until` the retries of hooks' failed deletes, and returns their objects.
pub async fn hold_deletes(db: &mut PgConnection, until: DateTime<Utc>) -> Result<Vec<ObjectUid>> {
    let query = sqlx::query!(
        "UPDATE jobs SET held_until = $1 WHERE id IN (
             SELECT j.id FROM jobs j JOIN objects o ON o.job_id = j.id
             WHERE j.action = 'delete' AND j.state = 'failed' AND o.labels ? $2 AND o.removed_at IS NULL
             ORDER BY j.id FOR NO KEY UPDATE OF j)
         RETURNING object_uid",
        until,
        HOOK_LABEL
    );
    Ok(query.map(|row| ObjectUid(row.object_uid)).fetch_all(db).await?)
}

/// The hook's name and the id of the environments that have been due for longest.
pub async fn due(db: impl PgExecutor<'_>, limit: i64) -> Result<Vec<(String, String)>> {
    let query = sqlx::query!(
        "SELECT d.name, e.id FROM environments e JOIN definitions d ON d.uid = e.hook_uid
         WHERE e.due_at <= now() ORDER BY e.due_at LIMIT $1",
        limit
    );
    Ok(query.map(|row| (row.name, row.id)).fetch_all(db).await?)
}

/// Those that are open or still to be closed, by id.
pub async fn current(db: impl PgExecutor<'_>, hook: ObjectUid) -> Result<Vec<Environment>> {
    let query = query_environments!(
        "SELECT " + COLUMNS + " FROM environments WHERE hook_uid = $1 AND (is_open OR due_at IS NOT NULL) ORDER BY id",
        hook.0
    );
    Ok(query.fetch_all(db).await?)
}
