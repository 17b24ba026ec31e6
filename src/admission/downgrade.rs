//! A cluster's version never goes down, but a raise can be taken back as far as it has not begun.

use meshwright_core::blueprint::CLUSTER_KEY;
use meshwright_core::object::{Object, Phase};
use meshwright_spec::{Document, Spec, ValidationError};
use meshwright_store::{Result, inventory};
use sqlx::PgConnection;

use crate::blueprint::upgrade;

/// `before` is the object as `document` finds it.
pub(super) async fn check(
    db: &mut PgConnection,
    before: Option<&Object>,
    document: &Document,
) -> Result<Vec<ValidationError>> {
    let (Some(before), Spec::Cluster(new)) = (before, &document.spec) else { return Ok(Vec::new()) };
    let Spec::Cluster(old) = before.typed_spec()? else { return Ok(Vec::new()) };
    let Some(wanted) = new.version.filter(|wanted| Some(*wanted) < old.version) else { return Ok(Vec::new()) };

    let inventory = inventory::load_keys(db, before.uid, &[CLUSTER_KEY]).await?;
    let lowest = upgrade::kubernetes_floor(&inventory, before.phase() == Phase::Failed).min(old.version);
    Ok(Vec::from_iter(lowest.filter(|lowest| wanted < *lowest && new.external().is_none()).map(|lowest| {
        let message = format!("cannot be lowered to {wanted}: the cluster has reached {lowest}, or is moving to it");
        ValidationError::new("spec.version", message)
    })))
}
