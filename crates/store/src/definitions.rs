//! Teams, templates and hooks. Whoever writes one holds the lock of its name.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use meshwright_core::id::ObjectUid;
use meshwright_spec::{Definition, DocumentKind};
use serde::de::DeserializeOwned;
use serde_json::Value;
use sqlx::types::{Json, Text};
use sqlx::{PgConnection, PgExecutor};

use crate::listing::Selection;
use crate::paging::{PAGE_WEIGHT, Rows};
use crate::parameters::texts;
use crate::{Result, paging};

#[derive(Clone, Debug)]
pub struct Stored {
    pub uid: ObjectUid,
    pub kind: DocumentKind,
    pub name: String,
    pub team: String,
    pub labels: BTreeMap<String, String>,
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

/// `sqlx::query!`, where `COLUMNS` stands for those that `stored_from!` needs.
macro_rules! query_definitions {
    ($before:literal + COLUMNS $(+ $after:literal)? $(, $argument:expr)*) => {
        sqlx::query!(
            $before
                + r#"uid, kind AS "kind: Text<DocumentKind>", name, team, spec, generation, created_at, updated_at,
                     labels AS "labels: Json<BTreeMap<String, String>>",
                     annotations AS "annotations: Json<BTreeMap<String, String>>""#
                $(+ $after)?
            $(, $argument)*
        )
    };
}

macro_rules! stored_from {
    ($row:ident) => {
        Stored {
            uid: $row.uid.into(),
            kind: $row.kind.0,
            name: $row.name,
            team: $row.team,
            labels: $row.labels.0,
            annotations: $row.annotations.0,
            spec: $row.spec,
            generation: $row.generation,
            created_at: $row.created_at,
            updated_at: $row.updated_at,
        }
    };
}

/// A team sees its own definitions and the templates that are open to it; `None` sees all. Inside a transaction, this
/// also keeps the definition from being deleted until the end.
pub async fn find(
    db: impl PgExecutor<'_>,
    kind: DocumentKind,
    name: &str,
    seen_by: Option<&str>,
) -> Result<Option<Stored>> {
    let query = query_definitions!(
        "SELECT "
            + COLUMNS
            + " FROM definitions WHERE kind = $1
           AND ($2::text IS NULL OR team = $2 OR (kind = 'Template' AND coalesce(spec->'teams' ? $2, true)))
           AND name = $3 FOR KEY SHARE",
        kind.as_str(),
        seen_by,
        name
    );
    Ok(query.map(|row| stored_from!(row)).fetch_optional(db).await?)
}

/// Those that the team can [`find`], in the order of their names.
pub async fn list(
    db: impl PgExecutor<'_>,
    kind: DocumentKind,
    after: &str,
    selection: &Selection<'_>,
) -> Result<Rows<Stored>> {
    let query = query_definitions!(
        "SELECT "
            + COLUMNS
            + r#", has_next AS "has_next!" FROM (
             SELECT *, sum(weight) OVER by_name - weight AS weight_before,
                    lead(name) OVER by_name IS NOT NULL AS has_next
             FROM (SELECT * FROM definitions WHERE kind = $1
                     AND ($2::text IS NULL OR team = $2 OR (kind = 'Template' AND coalesce(spec->'teams' ? $2, true)))
                     AND name > $3 AND labels @> $4 ORDER BY name LIMIT $5) page
             WINDOW by_name AS (ORDER BY name)) weighed
         WHERE weight_before < $6::bigint ORDER BY name"#,
        kind.as_str(),
        selection.team,
        after,
        Json(&selection.labels) as _,
        i64::from(selection.limit),
        PAGE_WEIGHT
    );
    Ok(paging::of_weighed(query.map(|row| (stored_from!(row), row.has_next)).fetch_all(db).await?))
}

/// The generation rises only with another spec. `set` is left as it is when none is given.
pub async fn put(db: &mut PgConnection, definition: &Definition, team: &str, set: Option<&str>) -> Result<Stored> {
    let metadata = &definition.metadata;
    let query = query_definitions!(
        "INSERT INTO definitions AS d (uid, kind, name, team, labels, annotations, spec, apply_set)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
         ON CONFLICT (kind, name) DO UPDATE SET
             labels = $5, annotations = $6, spec = $7, apply_set = coalesce($8, d.apply_set),
             generation = d.generation + (d.spec <> $7)::integer,
             updated_at = CASE WHEN (d.labels, d.annotations, d.spec) = ($5, $6, $7) THEN d.updated_at ELSE now() END
         RETURNING "
            + COLUMNS,
        ObjectUid::generate().0,
        definition.kind.as_str(),
        metadata.name,
        team,
        Json(&metadata.labels) as _,
        Json(&metadata.annotations) as _,
        definition.raw_spec,
        set
    );
    Ok(query.map(|row| stored_from!(row)).fetch_one(db).await?)
}

pub async fn delete(db: &mut PgConnection, uid: ObjectUid) -> Result<()> {
    sqlx::query!("DELETE FROM definitions WHERE uid = $1", uid.0).execute(db).await?;
    Ok(())
}

pub async fn in_set(db: impl PgExecutor<'_>, set: &str) -> Result<Vec<Stored>> {
    let query = query_definitions!("SELECT " + COLUMNS + " FROM definitions WHERE apply_set = $1 ORDER BY name", set);
    Ok(query.map(|row| stored_from!(row)).fetch_all(db).await?)
}

/// The hooks of `team`, or of all teams, whose specs have all the fields of `part`.
pub async fn hooks_with(db: impl PgExecutor<'_>, team: Option<&str>, part: &Value) -> Result<Vec<Stored>> {
    let query = query_definitions!(
        "SELECT "
            + COLUMNS
            + " FROM definitions WHERE kind = $1 AND ($2::text IS NULL OR team = $2) AND spec @> $3 ORDER BY name",
        DocumentKind::Hook.as_str(),
        team,
        part
    );
    Ok(query.map(|row| stored_from!(row)).fetch_all(db).await?)
}

/// Those of the teams `names` that have a document. Whoever else locks one waits until the transaction ends.
pub async fn lock_teams(db: &mut PgConnection, names: &[&str]) -> Result<Vec<Stored>> {
    let query = query_definitions!(
        "SELECT "
            + COLUMNS
            + " FROM definitions WHERE kind = 'Team' AND name = ANY($1) ORDER BY name FOR NO KEY UPDATE",
        &texts(names)
    );
    Ok(query.map(|row| stored_from!(row)).fetch_all(db).await?)
}
