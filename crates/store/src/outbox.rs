//! Webhook deliveries: first an outbox, then a log.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use meshwright_core::config_file::webhooks::Endpoint;
use meshwright_core::id::EventId;
use meshwright_core::notification::Event;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor, PgPool};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::Result;
use crate::listing::Selection;

const PRUNE_BATCH: u16 = 500;
const LOGGED_ATTEMPTS: i32 = 50;

/// A delivery is `pending` until the endpoint has taken it, or its retries have run out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum DeliveryState {
    Pending,
    Delivered,
    Failed,
}

/// One event on its way to one endpoint.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    /// The event's id, which is the `webhook-id` of every attempt.
    pub id: EventId,
    #[serde(skip)]
    pub position: i64,
    /// The event's type.
    #[serde(rename = "type")]
    #[schema(examples("job.failed"))]
    pub event_type: String,
    /// The team of the object that it is about.
    pub team: String,
    pub state: DeliveryState,
    /// The request's body.
    pub payload: Value,
    /// The latest 50, the oldest first.
    pub attempts: Vec<Attempt>,
    /// When it is sent next, while it is pending.
    pub next_attempt_at: Option<DateTime<Utc>>,
    /// When the event happened.
    pub created_at: DateTime<Utc>,
    /// When it was delivered, or given up.
    pub finished_at: Option<DateTime<Utc>>,
}

/// Reads the deliveries that `$before`, their columns and `$after` select or return.
macro_rules! query_deliveries {
    ($before:literal + COLUMNS $(+ $after:literal)? $(, $argument:expr)*) => {
        sqlx::query!(
            $before
                + r#"id, position, type AS event_type, team, state AS "state: DeliveryState", body::json AS "payload!",
                     attempts AS "attempts: Json<Vec<Attempt>>", due_at, created_at, finished_at"#
                $(+ $after)?
            $(, $argument)*
        )
        .map(|row| Delivery {
            id: EventId(row.id),
            position: row.position,
            event_type: row.event_type,
            team: row.team,
            state: row.state,
            payload: row.payload,
            attempts: row.attempts.0,
            next_attempt_at: row.due_at,
            created_at: row.created_at,
            finished_at: row.finished_at,
        })
    };
}

/// One request to an endpoint. It has a `status` or an `error`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = DeliveryAttempt)]
pub struct Attempt {
    /// When it was made.
    pub at: DateTime<Utc>,
    /// How long it took, in milliseconds.
    pub duration_ms: u32,
    /// The HTTP status of the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Why there was no answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

pub struct Claimed {
    pub id: EventId,
    pub body: String,
    pub failures: i32,
    position: i64,
    claim: Uuid,
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Delivered,
    Retry(Duration),
    Failed,
}

/// Has the events that these endpoints want written to the outbox, by whichever replica they happen on.
pub async fn subscribe(pool: &PgPool, endpoints: &BTreeMap<String, Endpoint>) -> Result<()> {
    for (name, endpoint) in endpoints {
        let types: Vec<_> = endpoint.types.iter().map(|kind| kind.name().to_owned()).collect();
        let query = sqlx::query!(
            "INSERT INTO subscriptions (endpoint, team, types) VALUES ($1, $2, $3)
             ON CONFLICT (endpoint) DO UPDATE SET team = $2, types = $3, repeated_at = now()",
            name,
            endpoint.team,
            &types
        );
        query.execute(pool).await?;
    }
    Ok(())
}

/// Call it in the transaction that makes the event true.
pub async fn add(db: &mut PgConnection, event: &Event) -> Result<()> {
    let query = sqlx::query!(
        "INSERT INTO deliveries (endpoint, team, type, body, id)
         SELECT endpoint, $1, $2, $3, $4 FROM subscriptions WHERE coalesce(team, $1) = $1 AND $2 = ANY(types)",
        event.team,
        event.kind.name(),
        event.body(),
        EventId::generate().0
    );
    query.execute(db).await?;
    Ok(())
}

/// `team` is the endpoint's as it is now: one that has changed hands is not sent what was queued before.
pub async fn claim(
    pool: &PgPool,
    endpoint: &str,
    team: Option<&str>,
    most: u16,
    lease: Duration,
) -> Result<Vec<Claimed>> {
    let query = sqlx::query_as!(
        Claimed,
        r#"UPDATE deliveries SET claim = gen_random_uuid(), due_at = now() + make_interval(secs => $4)
           WHERE position = ANY(ARRAY(
               SELECT position FROM deliveries WHERE endpoint = $1 AND due_at <= now() AND team = coalesce($2, team)
               ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED))
           RETURNING position, id, body, failures, claim AS "claim!""#,
        endpoint,
        team,
        i64::from(most),
        lease.as_secs_f64()
    );
    Ok(query.fetch_all(pool).await?)
}

/// Does nothing if another replica has taken the delivery over.
pub async fn record(pool: &PgPool, claimed: &Claimed, attempt: &Attempt, verdict: Verdict) -> Result<()> {
    let (state, pause) = match verdict {
        Verdict::Delivered => (DeliveryState::Delivered, None),
        Verdict::Retry(pause) => (DeliveryState::Pending, Some(pause.as_secs_f64())),
        Verdict::Failed => (DeliveryState::Failed, None),
    };
    let query = sqlx::query!(
        "UPDATE deliveries SET state = $3, claim = NULL, failures = failures + ($3 <> 'delivered')::integer,
             due_at = now() + make_interval(secs => $4), finished_at = CASE WHEN $3 <> 'pending' THEN now() END,
             attempts = CASE WHEN jsonb_array_length(attempts) < $6 THEN attempts ELSE attempts - 0 END || $5
         WHERE position = $1 AND claim = $2",
        claimed.position,
        claimed.claim,
        state as _,
        pause,
        Json([attempt]) as _,
        LOGGED_ATTEMPTS
    );
    query.execute(pool).await?;
    Ok(())
}

/// The newest first.
pub async fn list(
    db: impl PgExecutor<'_>,
    endpoint: &str,
    state: Option<DeliveryState>,
    before: Option<i64>,
    selection: &Selection<'_>,
) -> Result<Vec<Delivery>> {
    let query = query_deliveries!(
        "SELECT "
            + COLUMNS
            + " FROM deliveries
         WHERE endpoint = $1 AND state = coalesce($2, state) AND position < $3 AND team = coalesce($4, team)
         ORDER BY position DESC LIMIT $5",
        endpoint,
        state as _,
        before.unwrap_or(i64::MAX),
        selection.team,
        i64::from(selection.limit)
    );
    Ok(query.fetch_all(db).await?)
}

/// Starts the delivery's schedule anew. An attempt that is in flight counts as its first.
pub async fn resend(pool: &PgPool, endpoint: &str, id: EventId, team: Option<&str>) -> Result<Option<Delivery>> {
    let query = query_deliveries!(
        "UPDATE deliveries SET state = 'pending', failures = 0, finished_at = NULL,
                               due_at = CASE WHEN claim IS NULL THEN now() ELSE due_at END
         WHERE endpoint = $1 AND id = $2 AND team = coalesce($3, team) RETURNING "
            + COLUMNS,
        endpoint,
        id.0,
        team
    );
    Ok(query.fetch_optional(pool).await?)
}

/// Deletes some deliveries that ended before `retention`, and says whether there may be more. A subscription that no
/// replica has repeated for a day goes too, and so does what no replica has come to send.
pub async fn prune(pool: &PgPool, retention: Duration) -> Result<bool> {
    let query = sqlx::query!(
        "WITH dropped AS (DELETE FROM subscriptions WHERE repeated_at < now() - interval '1 day')
         DELETE FROM deliveries WHERE position = ANY(ARRAY(
             SELECT position FROM deliveries
             WHERE finished_at < now() - make_interval(secs => $1)
                OR due_at < now() - make_interval(days => 1, secs => $1)
             LIMIT $2 FOR UPDATE SKIP LOCKED))",
        retention.as_secs_f64(),
        i64::from(PRUNE_BATCH)
    );
    Ok(query.execute(pool).await?.rows_affected() == u64::from(PRUNE_BATCH))
}
