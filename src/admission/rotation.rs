//! Requests to rotate a mesh's root or tokens. Each is stored with the mesh, so whichever job runs next carries it out.

use meshwright_core::blueprint::Inputs;
use meshwright_core::caller::Caller;
use meshwright_core::crypto::Cipher;
use meshwright_core::job::{Job, JobAction, JobOptions};
use meshwright_core::object::Object;
use meshwright_istio::blueprint::rotation::{Phase, Root, Roots};
use meshwright_istio::resources::{Authority, stands_alone};
use meshwright_spec::{Kind, MeshSpec, Spec, ValidationError};
use meshwright_store::{Store, jobs, objects, secrets};
use serde::Deserialize;
use sqlx::PgConnection;
use utoipa::ToSchema;

use super::{AdmissionError, Result, lock_object};
use crate::reconcile;

/// What to rotate.
#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
pub struct Rotation {
    #[schema(inline)]
    pub target: Target,
    /// Ends the root rotation that awaits confirmation, by dropping the old root. Default: false.
    #[serde(default)]
    pub confirm: bool,
}

/// `root`: the root CA. `tokens`: those with which each primary reads the other members.
#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Root,
    Tokens,
}

pub async fn rotate(store: &Store, caller: &Caller, name: &str, rotation: Rotation) -> Result<Job> {
    let mut tx = store.pool().begin().await?;
    let mesh = lock_object(&mut tx, caller, Kind::Mesh, name).await?;
    if mesh.deleted_at.is_some() {
        return Err(AdmissionError::Deleting(Kind::Mesh, mesh.name));
    }
    let (Spec::Mesh(spec), Some(_)) = (mesh.typed_spec()?, mesh.observed_generation) else {
        return Err(AdmissionError::CannotRotate(format!(
            "the mesh has not been ready yet; follow job {}",
            mesh.job_id
        )));
    };
    let inputs = reconcile::inputs(&mut tx, &mesh).await?;
    let (roots, mut requests) = (Roots::of(&spec, &inputs), mesh.rotation);
    let refusal = |what: &str| Err(AdmissionError::CannotRotate(format!("{what}: {}", roots.finding().message)));
    match (rotation.target, rotation.confirm, &roots.next) {
        (Target::Tokens, false, _) => requests.tokens += 1,
        (Target::Tokens, true, _) => {
            AdmissionError::if_any(vec![ValidationError::new("confirm", "applies only to the root")])?
        }
        (Target::Root, false, None) => {
            require_another_ca(&mut tx, store.cipher(), &mesh.team, &roots.current, &inputs).await?;
            requests.root = roots.current.serial + 1;
        }
        (Target::Root, false, Some(_)) => return refusal("the last root rotation has not ended"),
        (Target::Root, true, Some((new, Phase::AwaitingConfirmation | Phase::DroppingOld))) => {
            requests.confirmed_root = new.serial;
        }
        (Target::Root, true, _) => return refusal("no root rotation awaits confirmation"),
    }
    if let Some(why) = obstacle(&mesh, &spec, &inputs).filter(|_| !mesh.job_state.is_live()) {
        let job = mesh.job_id;
        return Err(AdmissionError::CannotRotate(format!("{why}; first retry job {job}, or apply a corrected spec")));
    }
    objects::request_rotation(&mut tx, mesh.uid, requests).await?;
    let job = jobs::enqueue(&mut tx, mesh.uid, JobAction::Rotate, &JobOptions::default()).await?;
    tx.commit().await?;
    Ok(job)
}

/// Why a rotation's job must not start now that the jobs before it have ended. It plans the whole spec, and its
/// request has no plan in which anyone could have seen an edit.
pub fn obstacle(mesh: &Object, spec: &MeshSpec, inputs: &Inputs) -> Option<&'static str> {
    // After a restore it is the other way round: no edit can go on until the rotation has been confirmed.
    let is_behind = Roots::of(spec, inputs).next.is_some_and(|(new, _)| stands_alone(&inputs.inventory, &new.key()));
    (mesh.observed_generation != Some(mesh.generation) && !is_behind)
        .then_some("the mesh's last edit failed or was cancelled, and a rotation would resume it")
}

/// A rotation to the CA that is already in use would look like a success, and replace nothing.
async fn require_another_ca(
    db: &mut PgConnection,
    cipher: &Cipher,
    team: &str,
    root: &Root,
    inputs: &Inputs,
) -> Result<()> {
    let Some(name) = root.secret_ref.as_ref().map(|it| &it.0) else { return Ok(()) };
    let value =
        secrets::value(db, cipher, team, name).await?.ok_or_else(|| AdmissionError::NoSuchSecret(name.clone()))?;
    let flaw = match Authority::import(&value, inputs.now) {
        Ok(offered) if Some(&offered.certificate) != root.chain(&inputs.inventory).as_ref() => return Ok(()),
        Ok(_) => "still holds the CA that is in use",
        Err(flaw) => flaw,
    };
    Err(AdmissionError::CannotRotate(format!("the secret {name} {flaw}; write the new CA to it first")))
}
