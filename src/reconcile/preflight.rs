//! The first step of a job that carries a new spec.

use meshwright_engine::{Outcome, Run};
use meshwright_provider::preflight::Findings;
use meshwright_provider::{ProviderError, Result};
use meshwright_spec::ValidationError;
use meshwright_store::{leftovers, objects, schedule};

use crate::preflight::adoption;
use crate::reconcile;

pub async fn preflight(run: &Run) -> Result<Outcome> {
    let pool = run.services.store.pool();
    if let Some(cluster) = leftovers::member_with_another_meshs(pool, run.claim.object_uid).await? {
        return Ok(Outcome::Waiting(format!("waiting for an earlier mesh to be removed from cluster {cluster}")));
    }
    let (object, subject) = {
        let mut db = pool.acquire().await?;
        let object = objects::get(&mut *db, run.claim.object_uid).await?;
        let subject = reconcile::subject(&mut db, &object).await?;
        (object, subject)
    };
    let Findings { faults, warnings } = crate::preflight::findings_for_job(&run.services, &subject).await?;
    if !faults.is_empty() {
        // This job has superseded one that was marking the cluster.
        if adoption::is_half_done(&object, &subject.inputs.inventory) {
            schedule::request_sweep(pool, object.uid, std::time::Duration::ZERO).await?;
        }
        return Err(ProviderError::blocked("PreflightFailed", joined(&faults)));
    }
    Ok(if warnings.is_empty() { Outcome::Done } else { Outcome::Noted(joined(&warnings)) })
}

/// PostgreSQL cannot store NUL, and the text comes from outside.
fn joined(faults: &[ValidationError]) -> String {
    faults.iter().map(ValidationError::to_string).collect::<Vec<_>>().join("; ").replace('\0', "")
}
