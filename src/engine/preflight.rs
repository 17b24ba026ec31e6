//! The first step of a job that carries a new spec.

use super::step::{Outcome, Run};
use crate::planning;
use crate::provider::{Failure, Result};
use crate::spec::Fault;
use crate::store::objects;

pub async fn preflight(run: &Run) -> Result<Outcome> {
    let subject = {
        let mut db = run.services.store.pool().acquire().await?;
        let object = objects::get(&mut *db, run.claim.object_uid).await?;
        planning::subject(&mut db, &object).await?
    };
    let findings = crate::preflight::findings(&run.services, &subject).await?;
    if findings.is_empty() {
        return Ok(Outcome::Done);
    }
    Err(Failure::blocked("PreflightFailed", findings.iter().map(Fault::to_string).collect::<Vec<_>>().join("; ")))
}
