//! Asking for an object's deletion. Its job removes the record last.

use meshwright_core::caller::Caller;
use meshwright_core::job::{JobAction, JobOptions};
use meshwright_core::object::Object;
use meshwright_provider::Services;
use meshwright_spec::Kind;
use meshwright_store::{documents, jobs, members, objects};
use sqlx::PgConnection;

use super::review::{Admitted, Decision, Options, Outcome};
use super::{AdmissionError, Identity, Precondition, Result, guardrails, lock_object, review, rules};

pub async fn delete(
    services: &Services,
    caller: &Caller,
    (kind, name): (Kind, &str),
    identity: Identity,
    precondition: &Precondition,
    options: &Options,
) -> Result<Decision> {
    let mut tx = services.store.pool().begin().await?;
    let mut object = lock_object(&mut tx, caller, kind, name).await?;
    if !options.dry_run && !jobs::lock_live(&mut tx, &[object.uid]).await?.is_empty() {
        object = objects::get(&mut *tx, object.uid).await?;
    }
    precondition.check(kind, name, Some(&object))?;
    identity.check(kind, name, Some(&object))?;
    if options.job.orphan {
        guardrails::check_orphaning(&mut tx, caller, &object.team).await?;
    }
    let item = begin(&mut tx, object, &options.job).await?;
    review::conclude(tx, services, (vec![item], Vec::new()), options).await
}

/// The caller holds the object's lock, and has the new job supersede the others, as [`review::conclude`] does.
pub(super) async fn begin(db: &mut PgConnection, object: Object, options: &JobOptions) -> Result<Admitted> {
    if object.typed_spec()?.is_protected() {
        return Err(AdmissionError::Protected(object.kind, object.name));
    }
    if let Some(mesh) = members::mesh_of(&mut *db, object.uid).await?
        && rules::keeps(&mesh, &object.name)
    {
        return Err(AdmissionError::MeshMember { cluster: object.name, mesh: mesh.name });
    }

    // Asking plainly again leaves a running delete as it was asked for; asking with options replaces it.
    let is_plain = *options == JobOptions::default();
    let options = &JobOptions { hand_back: !options.orphan && object.is_being_adopted(), ..options.clone() };
    let is_under_way =
        object.job_state.is_live() && (is_plain || *options == jobs::options(&mut *db, object.job_id).await?);
    let outcome = match object.deleted_at {
        None => Outcome::Deleted,
        Some(_) if is_under_way => Outcome::Unchanged,
        Some(_) => Outcome::Restarted,
    };
    if outcome.starts_job() {
        documents::mark_deleted(db, object.uid).await?;
        jobs::enqueue_successor(db, object.uid, JobAction::Delete, options).await?;
    }
    Ok(Admitted { object: objects::get(db, object.uid).await?, before: Some(object), outcome, plan: None })
}
