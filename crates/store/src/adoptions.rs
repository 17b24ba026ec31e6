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
    let query = sqlx::query_scalar!(
        r#"SELECT adoption_setback AS "setback: Json<Setback>" FROM objects WHERE uid = $1"#,
        claim.object_uid.0
    );
    Ok(query.fetch_one(db).await?.map(Json::into_inner).filter(|setback| setback.job == claim.job_id))
}

pub async fn set_setback(db: impl PgExecutor<'_>, claim: &Claim, setback: Option<&Setback>) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE objects SET adoption_setback = $3
         WHERE uid = (SELECT object_uid FROM steps WHERE id = $1 AND claim = $2)",
        claim.step_id,
        claim.token,
        setback.map(Json) as _
    );
    if query.execute(db).await?.rows_affected() == 0 { Err(StoreError::ClaimLost) } else { Ok(()) }
}
