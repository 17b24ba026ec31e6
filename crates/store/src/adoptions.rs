//! The failure of an adoption, kept while its marks are taken off again.

use chrono::{DateTime, Utc};
use meshwright_core::id::JobId;
use meshwright_core::job::StepError;
use serde::{Deserialize, Serialize};
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::steps::Claim;
use crate::{Result, StoreError};

#[derive(Debug, Serialize, Deserialize)]
pub struct Setback {
    pub job: JobId,
    pub at: DateTime<Utc>,
    pub error: StepError,
}

/// Only that of the claim's own job: a later one starts afresh.
pub async fn setback(db: impl PgExecutor<'_>, claim: &Claim) -> Result<Option<Setback>> {
    let query = sqlx::query_scalar::<_, Option<Json<Setback>>>("SELECT adoption_setback FROM objects WHERE uid = $1");
    let stored = query.bind(claim.object_uid).fetch_one(db).await?;
    Ok(stored.map(|stored| stored.0).filter(|setback| setback.job == claim.job_id))
}

pub async fn set_setback(db: impl PgExecutor<'_>, claim: &Claim, setback: Option<&Setback>) -> Result<()> {
    let query = "UPDATE objects SET adoption_setback = $3
                 WHERE uid = (SELECT object_uid FROM steps WHERE id = $1 AND claim = $2)";
    let written = sqlx::query(query).bind(claim.step_id).bind(claim.token).bind(setback.map(Json)).execute(db).await?;
    if written.rows_affected() == 0 { Err(StoreError::ClaimLost) } else { Ok(()) }
}
