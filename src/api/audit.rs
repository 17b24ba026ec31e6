//! Reading the audit log.

use axum::Json;
use axum::extract::State;
use chrono::{DateTime, Datelike, Utc};
use meshwright_core::audit::{Record, Verdict};
use meshwright_core::caller::Caller;
use meshwright_store::audit;
use meshwright_store::audit::Filter;
use serde::Deserialize;
use utoipa::IntoParams;

use super::App;
use super::extract::Both;
use super::page::{Page, Window};
use super::problem::{Code, Problem, Result};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditParameters {
    /// Only what callers did in this team.
    team: Option<String>,
    /// Only what this caller did.
    actor: Option<String>,
    /// Only what was done on behalf of this person.
    person: Option<String>,
    /// Only this operation, such as `deleteCluster`.
    operation: Option<String>,
    /// Only records with this result.
    result: Option<Verdict>,
    /// Only what concerns an object of this kind, such as `Cluster` or `Secret`.
    kind: Option<String>,
    /// Only what concerns an object of this name.
    name: Option<String>,
    /// Only records from this time on.
    since: Option<DateTime<Utc>>,
    /// Only records from before this time.
    until: Option<DateTime<Utc>>,
}

/// List audit records
///
/// An operator sees those of the team's own callers. An admin sees all.
#[utoipa::path(
    get, path = "/v1/audit", operation_id = "listAuditRecords", tag = "Access", params(AuditParameters, Window),
    responses((status = 200, description = "One page, newest first.", body = ref("#/components/schemas/AuditRecordList"))),
)]
pub async fn list_records(
    State(app): State<App>,
    caller: Caller,
    Both(asked, window): Both<AuditParameters, Window>,
) -> Result<Json<Page<Record>>> {
    // Chrono reads years that neither RFC 3339 nor PostgreSQL has.
    if [asked.since, asked.until].iter().flatten().any(|time| !(0..=9999).contains(&time.year())) {
        return Err(Problem::new(Code::BadRequest, "since and until take a year of four digits"));
    }
    let filter = Filter {
        confined_to: caller.confined_to(),
        team: asked.team.as_deref(),
        actor: asked.actor.as_deref(),
        on_behalf_of: asked.person.as_deref(),
        operation: asked.operation.as_deref(),
        result: asked.result,
        kind: asked.kind.as_deref(),
        name: asked.name.as_deref(),
        since: asked.since,
        until: asked.until,
        older_than: window.after()?,
    };
    let found = audit::list(app.pool(), &filter, window.limit.rows()).await?;
    Ok(Json(Page::cut(found, window.limit, |record| record.id.to_string())))
}
