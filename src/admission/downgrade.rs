//! A cluster's version never goes down, but a raise can be taken back as far as it has not begun.

use sqlx::PgConnection;

use crate::blueprint::{CLUSTER_KEY, upgrade};
use crate::object::{Object, Phase};
use crate::spec::{Document, Fault, Spec};
use crate::store::{Result, inventory};

/// `before` is the object as `document` finds it.
pub(super) async fn check(db: &mut PgConnection, before: Option<&Object>, document: &Document) -> Result<Vec<Fault>> {
    let (Some(before), Spec::Cluster(new)) = (before, &document.spec) else { return Ok(Vec::new()) };
    let Spec::Cluster(old) = before.typed_spec()? else { return Ok(Vec::new()) };
    let Some(wanted) = new.version.filter(|wanted| Some(*wanted) < old.version) else { return Ok(Vec::new()) };

    let inventory = inventory::load_keys(db, before.uid, &[CLUSTER_KEY]).await?;
    let lowest = upgrade::kubernetes_floor(&inventory, before.phase() == Phase::Failed).min(old.version);
    Ok(Vec::from_iter(lowest.filter(|lowest| wanted < *lowest && new.external.is_none()).map(|lowest| {
        let message = format!("cannot be lowered to {wanted}: the cluster has reached {lowest}, or is moving to it");
        Fault::new("spec.version", message)
    })))
}
