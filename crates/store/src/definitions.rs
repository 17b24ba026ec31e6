//! Teams, templates and hooks. Whoever writes one holds the lock of its name.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use meshwright_core::id::ObjectUid;
use meshwright_spec::{Definition, DocumentKind};
use serde::de::DeserializeOwned;
use serde_json::Value;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use crate::listing::Selection;
use crate::paging::{PAGE_WEIGHT, Rows, by_weight};
use crate::{Result, paging};

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Stored {
    pub uid: ObjectUid,
    #[sqlx(try_from = "String")]
    pub kind: DocumentKind,
    pub name: String,
    pub team: String,
    #[sqlx(json)]
    pub labels: BTreeMap<String, String>,
    #[sqlx(json)]
    pub annotations: BTreeMap<String, String>,
    /// Exactly what was sent.
    pub spec: Value,
    pub generation: i64,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
}

impl Stored {
    pub fn typed_spec<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(T::deserialize(&self.spec)?)
    }
}

/// Selects the definitions of the kind `$1` that the team `$2` can see; null sees all.
macro_rules! select_visible {
    ($rest:literal) => {
        concat!(
            "SELECT * FROM definitions WHERE kind = $1 AND ($2::text IS NULL OR team = $2
                 OR (kind = 'Template' AND coalesce(spec->'teams' ? $2, true))) ",
            $rest
        )
    };
}

/// Inside a transaction, this also keeps it from being deleted until the end.
pub async fn find(
    db: impl PgExecutor<'_>,
    kind: DocumentKind,
    name: &str,
    seen_by: Option<&str>,
) -> Result<Option<Stored>> {
    let query = sqlx::query_as(select_visible!("AND name = $3 FOR KEY SHARE"));
    Ok(query.bind(kind.as_str()).bind(seen_by).bind(name).fetch_optional(db).await?)
}

/// In the order of their names.
pub async fn list(
    db: impl PgExecutor<'_>,
    kind: DocumentKind,
    after: &str,
    selection: &Selection<'_>,
) -> Result<Rows<Stored>> {
    let query = sqlx::query_as(by_weight!(select_visible!("AND name > $3 AND labels @> $4 ORDER BY name LIMIT $5")));
    let query = query.bind(kind.as_str()).bind(selection.team).bind(after).bind(Json(&selection.labels));
    Ok(paging::of_weighed(query.bind(i64::from(selection.limit)).bind(PAGE_WEIGHT).fetch_all(db).await?))
}

/// The generation rises only with another spec. `set` is left as it is when none is given.
pub async fn put(db: &mut PgConnection, definition: &Definition, team: &str, set: Option<&str>) -> Result<Stored> {
    let query = "INSERT INTO definitions AS d (uid, kind, name, team, labels, annotations, spec, apply_set)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
                 ON CONFLICT (kind, name) DO UPDATE SET
                     labels = $5, annotations = $6, spec = $7, apply_set = coalesce($8, d.apply_set),
                     generation = d.generation + (d.spec <> $7)::integer,
                     updated_at = CASE WHEN (d.labels, d.annotations, d.spec) = ($5, $6, $7)
                                       THEN d.updated_at ELSE now() END
                 RETURNING *";
    let metadata = &definition.metadata;
    let query = sqlx::query_as(query).bind(ObjectUid::generate()).bind(definition.kind.as_str()).bind(&metadata.name);
    let query = query.bind(team).bind(Json(&metadata.labels)).bind(Json(&metadata.annotations));
    Ok(query.bind(&definition.raw_spec).bind(set).fetch_one(db).await?)
}

pub async fn delete(db: &mut PgConnection, uid: ObjectUid) -> Result<()> {
    sqlx::query("DELETE FROM definitions WHERE uid = $1").bind(uid).execute(db).await?;
    Ok(())
}

pub async fn in_set(db: impl PgExecutor<'_>, set: &str) -> Result<Vec<Stored>> {
    Ok(sqlx::query_as("SELECT * FROM definitions WHERE apply_set = $1 ORDER BY name").bind(set).fetch_all(db).await?)
}

/// The hooks of `team`, or of all teams, whose specs have all the fields of `part`.
pub async fn hooks_with(db: impl PgExecutor<'_>, team: Option<&str>, part: &Value) -> Result<Vec<Stored>> {
    let query = sqlx::query_as(select_visible!("AND spec @> $3 ORDER BY name"));
    Ok(query.bind(DocumentKind::Hook.as_str()).bind(team).bind(part).fetch_all(db).await?)
}

/// Those of the teams `names` that have a document. Whoever else locks one waits until the transaction ends.
pub async fn lock_teams(db: &mut PgConnection, names: &[&str]) -> Result<Vec<Stored>> {
    let query = "SELECT * FROM definitions WHERE kind = 'Team' AND name = ANY($1) ORDER BY name FOR NO KEY UPDATE";
    Ok(sqlx::query_as(query).bind(names).fetch_all(db).await?)
}
