//! The audit log.

use std::time::Duration;

use chrono::{DateTime, Utc};
use meshwright_core::audit::{Entry, Record, Target, Verdict};
use meshwright_core::caller::Caller;
use meshwright_core::object::Object;
use serde_json::{Value, json};
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::Result;
use crate::uncached::Uncached;

/// In characters. Even at four bytes each, such a text fits an index.
const LONGEST_TEXT: usize = 600;
const PRUNING_BATCH: u16 = 1000;

/// Records what the service did by itself, in the transaction that does it. `object` is as that leaves it.
pub async fn record(db: impl PgExecutor<'_>, actor: &Caller, operation: &str, object: &Object) -> Result<()> {
    let mut entry = Entry { operation: operation.to_owned(), result: Verdict::Accepted, ..Entry::default() };
    entry.attribute_to(actor);
    let target = Target::new(object.kind.as_str(), &object.name);
    entry.add(Target { generation: Some(object.generation), job: Some(object.job_id), ..target });
    insert(db, &entry).await.map(drop)
}

pub async fn insert(db: impl PgExecutor<'_>, entry: &Entry) -> Result<i64> {
    let query = sqlx::query_scalar!("INSERT INTO audit (entry) VALUES ($1) RETURNING id", storable(json!(entry)));
    Ok(query.fetch_one(db).await?)
}

/// Gives its result to a record that was written ahead of the deed.
pub async fn complete(db: impl PgExecutor<'_>, id: i64, entry: &Entry) -> Result<()> {
    sqlx::query!("UPDATE audit SET entry = $2 WHERE id = $1", id, storable(json!(entry))).execute(db).await?;
    Ok(())
}

/// Callers choose many of the texts, and must not be able to make a record huge, or one that PostgreSQL refuses.
fn storable(value: Value) -> Value {
    let tame = |text: &str| -> String {
        text.chars().take(LONGEST_TEXT).map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).collect()
    };
    match value {
        Value::String(text) => tame(&text).into(),
        Value::Array(items) => items.into_iter().map(storable).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (tame(&key), storable(value))).collect(),
        other => other,
    }
}

pub struct Filter<'a> {
    /// The team of a reader who is no admin. What admins did may concern any team, so they are left out.
    pub confined_to: Option<&'a str>,
    pub team: Option<&'a str>,
    pub actor: Option<&'a str>,
    pub on_behalf_of: Option<&'a str>,
    pub operation: Option<&'a str>,
    pub result: Option<Verdict>,
    pub kind: Option<&'a str>,
    pub name: Option<&'a str>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
    pub older_than: Option<i64>,
}

/// The newest first.
pub async fn list(db: impl PgExecutor<'_>, filter: &Filter<'_>, limit: u16) -> Result<Vec<Record>> {
    let given = |fields: Value| -> Value {
        fields.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null()).map(|(k, v)| (k, v.clone())).collect()
    };
    let fields = json!({ "onBehalfOf": filter.on_behalf_of, "operation": filter.operation, "result": filter.result });
    let object = filter.kind.or(filter.name).map(|_| json!([given(json!({"kind": filter.kind, "name": filter.name}))]));
    let query = sqlx::query!(
        r#"SELECT id, at, entry AS "entry: Json<Entry>" FROM audit
           WHERE ($1::text IS NULL OR (entry->>'team' = $1 AND entry->>'role' <> 'admin'))
             AND ($2::text IS NULL OR entry->>'team' = $2) AND ($3::text IS NULL OR entry->>'actor' = $3)
             AND entry @> $4 AND ($5::jsonb IS NULL OR entry->'objects' @> $5)
             AND ($6::timestamptz IS NULL OR at >= $6) AND ($7::timestamptz IS NULL OR at < $7)
             AND ($8::bigint IS NULL OR id < $8)
           ORDER BY id DESC LIMIT $9"#,
        filter.confined_to,
        filter.team,
        filter.actor,
        given(fields),
        object,
        filter.since,
        filter.until,
        filter.older_than,
        i64::from(limit)
    );
    // Planned anew each time, so that the filters that are given choose the index.
    Ok(query.map(|row| Record { id: row.id, at: row.at, entry: row.entry.0 }).fetch_all(Uncached(db)).await?)
}

/// Deletes some of the records that are older than `retention`, and says whether there may be more. Tokens that ended
/// before then go too, as the records of their use have.
pub async fn prune(db: impl PgExecutor<'_>, retention: Duration) -> Result<bool> {
    let query = sqlx::query!(
        "WITH ended AS (
             DELETE FROM tokens WHERE id = ANY(ARRAY(
                 SELECT id FROM tokens WHERE least(expires_at, revoked_at) < now() - make_interval(secs => $1)
                 LIMIT $2 FOR UPDATE SKIP LOCKED)))
         DELETE FROM audit WHERE id = ANY(ARRAY(
             SELECT id FROM audit WHERE at < now() - make_interval(secs => $1)
             LIMIT $2 FOR UPDATE SKIP LOCKED))",
        retention.as_secs_f64(),
        i64::from(PRUNING_BATCH)
    );
    Ok(query.execute(db).await?.rows_affected() == u64::from(PRUNING_BATCH))
}
