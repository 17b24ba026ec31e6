//! A primary that leaves its mesh could keep a copy of its intermediate's key, so the root above that is replaced.
//!
//! A revocation list would not do: Istio 1.31 mounts one in sidecars, but not in gateways.

use meshwright_core::crypto::Cipher;
use meshwright_core::graph::{Impact, ResourceKind};
use meshwright_core::object::{Object, Requests};
use meshwright_core::plan::{Consequence, ConsequenceType};
use meshwright_istio::blueprint::rotation::{Root, Roots};
use meshwright_istio::resources::{Authority, IntermediateCa};
use meshwright_spec::{MeshSpec, Spec, ValidationError};
use meshwright_store::{inventory, objects, secrets};
use sqlx::PgConnection;

use super::Result;
use super::review::Admitted;
use crate::reconcile;

/// Asks for the rotation that the write calls for. Fails if that would end under the same root.
pub(super) async fn distrust(
    db: &mut PgConnection,
    cipher: &Cipher,
    Admitted { object, before, .. }: &Admitted,
) -> Result<Option<ValidationError>> {
    let Some((spec, names)) = with_intermediates(db, before.as_ref(), object).await? else {
        withdraw(db, before.as_ref(), object).await?;
        return Ok(None);
    };
    if !spec.certificates.rotates_on_leave() {
        return Ok(None);
    }
    let inputs = reconcile::inputs(db, object).await?;
    let roots = Roots::of(&spec, &inputs);
    let exposed = roots.newest_issuer(&names, &inputs.inventory);
    let distrusted_root = exposed.serial.max(object.rotation.distrusted_root);
    objects::request_rotation(db, object.uid, Requests { distrusted_root, ..object.rotation }).await?;

    let root_of = |root: &Root| root.certificate(&inputs.inventory);
    // A root that has been made is seen through. Only after it does the spec's CA have its turn.
    let made = roots.next.as_ref().filter(|(next, _)| next.serial > exposed.serial).and_then(|(next, _)| root_of(next));
    let successor = match (made, &spec.root_ca) {
        (Some(made), _) => Some(made),
        (None, Some(own)) => (secrets::value(db, cipher, &object.team, &own.secret_ref.0).await?)
            .and_then(|value| Authority::import(&value, inputs.now).ok())
            .map(|offered| offered.root_certificate()),
        (None, None) => None,
    };
    let is_stuck = successor.is_some_and(|it| [root_of(&roots.current), root_of(exposed)].contains(&Some(it)));
    Ok(is_stuck.then(|| {
        let message = format!(
            "cannot remove {} yet: an intermediate stays valid for as long as its root is trusted, and the mesh has no \
             other root to rotate to. Write a CA under another root to the secret that rootCa names, or set \
             certificates.rotateOnLeave to false",
            names.join(", ")
        );
        ValidationError::new("spec.members", message)
    }))
}

/// Drops the request for a rotation that has not begun, once the spec again has every member that was to leave.
async fn withdraw(db: &mut PgConnection, before: Option<&Object>, mesh: &Object) -> Result<()> {
    let Some((before, reached)) = before.zip(mesh.published.spec.as_ref()) else { return Ok(()) };
    if mesh.rotation.distrusted_root == 0 {
        return Ok(());
    }
    let Spec::Mesh(spec) = mesh.typed_spec()? else { return Ok(()) };
    let former = Vec::from_iter(reached["members"].as_object().into_iter().flat_map(|members| members.keys()));
    if former.iter().all(|name| before.spec["members"].get(name.as_str()).is_some()) {
        return Ok(());
    }
    let inputs = reconcile::inputs(db, mesh).await?;
    let roots = Roots::of(&spec, &inputs);
    let has_begun = roots.next.as_ref().is_some_and(|(next, _)| next.certificate(&inputs.inventory).is_some());
    let holders = (inputs.inventory.all().filter(|entry| entry.kind == IntermediateCa::TRAITS.kind))
        .filter(|entry| entry.may_be_in_use())
        .filter_map(|entry| entry.id.key.as_str().split('/').next());
    if !has_begun && holders.chain(former.into_iter().map(String::as_str)).all(|name| spec.members.contains_key(name)) {
        let distrusted_root = mesh.rotation.distrusted_root.min(roots.current.serial - 1);
        objects::request_rotation(db, mesh.uid, Requests { distrusted_root, ..mesh.rotation }).await?;
    }
    Ok(())
}

pub(super) async fn consequence(db: &mut PgConnection, before: &Object, mesh: &Object) -> Result<Option<Consequence>> {
    let Some((spec, names)) = with_intermediates(db, Some(before), mesh).await? else { return Ok(None) };
    let (subject, names) = ((mesh.kind, mesh.name.as_str()), names.join(", "));
    if !spec.certificates.rotates_on_leave() {
        let predicate = format!("will go on trusting the intermediate of {names}, until you rotate its root");
        return Ok(Some(Consequence::new(ConsequenceType::IntermediateKept, Impact::None, subject, &predicate)));
    }
    let predicate = format!(
        "will rotate its root so as to stop trusting the intermediate of {names}, and will drop the old root without \
         a confirmation; whatever trusts the mesh from outside needs the new root after certificates.rotationWait"
    );
    let mut consequence = Consequence::new(ConsequenceType::RootRotation, Impact::Destructive, subject, &predicate);
    let inventory = inventory::load(db, mesh.uid).await?;
    let dropped = (1..=mesh.rotation.distrusted_root).map(|serial| Root { serial, secret_ref: None }.key());
    consequence.resources = dropped.filter(|key| inventory.current(key).is_some()).collect();
    Ok(Some(consequence))
}

/// The new spec, and the members that it drops which may have been given an intermediate. `None` without any.
async fn with_intermediates(
    db: &mut PgConnection,
    before: Option<&Object>,
    mesh: &Object,
) -> Result<Option<(Box<MeshSpec>, Vec<String>)>> {
    let before = before.filter(|_| mesh.deleted_at.is_none()).map(Object::typed_spec).transpose()?;
    let (Some(Spec::Mesh(old)), Spec::Mesh(new)) = (before, mesh.typed_spec()?) else { return Ok(None) };
    let mut names: Vec<_> = old.members.into_keys().filter(|name| !new.members.contains_key(name)).collect();
    if !names.is_empty() {
        let inventory = inventory::load(db, mesh.uid).await?;
        names.retain(|name| Roots::intermediates(name, &inventory).next().is_some());
    }
    Ok((!names.is_empty()).then_some((new, names)))
}
