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
#[derive(Serialize, sqlx::FromRow, ToSchema)]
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
    #[sqlx(json)]
    pub attempts: Vec<Attempt>,
    /// When it is sent next, while it is pending.
    pub next_attempt_at: Option<DateTime<Utc>>,
    /// When the event happened.
    pub created_at: DateTime<Utc>,
    /// When it was delivered, or given up.
    pub finished_at: Option<DateTime<Utc>>,
}

macro_rules! delivery_columns {
    () => {
        "id, position, type AS event_type, team, state, body::json AS payload, attempts, due_at AS next_attempt_at,
         created_at, finished_at"
    };
}

/// One request to an endpoint. It has a `status` or an `error`.
#[derive(Serialize, Deserialize, ToSchema)]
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

#[derive(sqlx::FromRow)]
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
    let query = "INSERT INTO subscriptions (endpoint, team, types) VALUES ($1, $2, $3)
                 ON CONFLICT (endpoint) DO UPDATE SET team = $2, types = $3, repeated_at = now()";
    for (name, endpoint) in endpoints {
        let types: Vec<_> = endpoint.types.iter().map(|kind| kind.name()).collect();
        sqlx::query(query).bind(name).bind(&endpoint.team).bind(types).execute(pool).await?;
    }
    Ok(())
}

/// Call it in the transaction that makes the event true.
pub async fn add(db: &mut PgConnection, event: &Event) -> Result<()> {
    let query = "INSERT INTO deliveries (endpoint, team, type, body, id)
                 SELECT endpoint, $1, $2, $3, $4 FROM subscriptions
                 WHERE coalesce(team, $1) = $1 AND $2 = ANY(types)";
    sqlx::query(query)
        .bind(&event.team)
        .bind(event.kind.name())
        .bind(event.body())
        .bind(EventId::generate())
        .execute(db)
        .await?;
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
    let query = "UPDATE deliveries SET claim = gen_random_uuid(), due_at = now() + make_interval(secs => $4)
                 WHERE position = ANY(ARRAY(
                     SELECT position FROM deliveries
                     WHERE endpoint = $1 AND due_at <= now() AND team = coalesce($2, team)
                     ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED))
                 RETURNING position, id, body, failures, claim";
    let query = sqlx::query_as(query).bind(endpoint).bind(team).bind(i64::from(most)).bind(lease.as_secs_f64());
    Ok(query.fetch_all(pool).await?)
}

/// Does nothing if another replica has taken the delivery over.
pub async fn record(pool: &PgPool, claimed: &Claimed, attempt: &Attempt, verdict: Verdict) -> Result<()> {
    let (state, pause) = match verdict {
        Verdict::Delivered => (DeliveryState::Delivered, None),
        Verdict::Retry(pause) => (DeliveryState::Pending, Some(pause.as_secs_f64())),
        Verdict::Failed => (DeliveryState::Failed, None),
    };
    let query = "UPDATE deliveries SET state = $3, claim = NULL, failures = failures + ($3 <> 'delivered')::integer,
                     due_at = now() + make_interval(secs => $4), finished_at = CASE WHEN $3 <> 'pending' THEN now() END,
                     attempts = CASE WHEN jsonb_array_length(attempts) < $6 THEN attempts ELSE attempts - 0 END || $5
                 WHERE position = $1 AND claim = $2";
    let query = sqlx::query(query).bind(claimed.position).bind(claimed.claim).bind(state).bind(pause);
    query.bind(Json([attempt])).bind(LOGGED_ATTEMPTS).execute(pool).await?;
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
    let query = concat!(
        "SELECT ",
        delivery_columns!(),
        " FROM deliveries WHERE endpoint = $1 AND state = coalesce($2, state) AND position < $3
                            AND team = coalesce($4, team) ORDER BY position DESC LIMIT $5"
    );
    let query = sqlx::query_as(query).bind(endpoint).bind(state).bind(before.unwrap_or(i64::MAX));
    Ok(query.bind(selection.team).bind(i64::from(selection.limit)).fetch_all(db).await?)
}

/// Starts the delivery's schedule anew. An attempt that is in flight counts as its first.
pub async fn resend(pool: &PgPool, endpoint: &str, id: EventId, team: Option<&str>) -> Result<Option<Delivery>> {
    let query = concat!(
        "UPDATE deliveries SET state = 'pending', failures = 0, finished_at = NULL,
                               due_at = CASE WHEN claim IS NULL THEN now() ELSE due_at END
         WHERE endpoint = $1 AND id = $2 AND team = coalesce($3, team) RETURNING ",
        delivery_columns!()
    );
    Ok(sqlx::query_as(query).bind(endpoint).bind(id).bind(team).fetch_optional(pool).await?)
}

/// Deletes some deliveries that ended before `retention`, and says whether there may be more. A subscription that no
/// replica has repeated for a day goes too, and so does what no replica has come to send.
pub async fn prune(pool: &PgPool, retention: Duration) -> Result<bool> {
    let query = "WITH dropped AS (DELETE FROM subscriptions WHERE repeated_at < now() - interval '1 day')
                 DELETE FROM deliveries WHERE position = ANY(ARRAY(
                     SELECT position FROM deliveries
                     WHERE finished_at < now() - make_interval(secs => $1)
                        OR due_at < now() - make_interval(days => 1, secs => $1)
                     LIMIT $2 FOR UPDATE SKIP LOCKED))";
    let done = sqlx::query(query).bind(retention.as_secs_f64()).bind(i64::from(PRUNE_BATCH)).execute(pool).await?;
    Ok(done.rows_affected() == u64::from(PRUNE_BATCH))
}
