//! Asking for an object's deletion. Its job removes the record last.

use super::review::{self, Admitted, Decision, Options, Outcome};
use super::{Caller, Identity, Precondition, Refusal, Result, lock_object, rules};
use crate::job::{JobAction, JobOptions};
use crate::provider::Services;
use crate::spec::Kind;
use crate::store::{documents, jobs, members, objects};

pub async fn delete(
    services: &Services,
    caller: &Caller,
    (kind, name): (Kind, &str),
    identity: Identity,
    precondition: &Precondition,
    options: &Options,
) -> Result<Decision> {
    let mut tx = services.store.pool().begin().await?;
    let object = lock_object(&mut tx, caller, kind, name).await?;
    precondition.check(kind, name, Some(&object))?;
    identity.check(kind, name, Some(&object))?;
    if let Some(mesh) = members::mesh_of(&mut *tx, object.uid).await?
        && rules::keeps(&mesh, name)?
    {
        return Err(Refusal::MeshMember { cluster: object.name, mesh: mesh.name });
    }

    let outcome = match object.deleted_at {
        None => Outcome::Deleted,
        Some(_) if object.job_state.is_live() => Outcome::Unchanged,
        Some(_) => Outcome::Restarted,
    };
    if outcome.starts_job() {
        documents::mark_deleted(&mut tx, object.uid).await?;
        jobs::supersede(&mut tx, object.uid, JobAction::Delete, &JobOptions::default()).await?;
    }
    let item = Admitted { object: objects::get(&mut *tx, object.uid).await?, outcome, plan: None };
    review::conclude(tx, &services.settings, vec![item], options).await
}
