//! The last look before each write in a member. The check at the start of a job can be hours old by then, a retry does
//! not repeat it, and a repair does not run it.

use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::{Key, ResourceKind};
use meshwright_kube::ObjectRef;
use meshwright_kube::connection::Connection;
use meshwright_kube::helm::History;
use meshwright_provider::{Context, Result};
use serde::Deserialize;

use super::{Claim, Claims, Survey, conflict, fingerprints};
use crate::resources::intermediate_ca::SECRET;
use crate::resources::istiod;
use crate::resources::membership::Member;

const NAMESPACE: &str = "istio-system";

/// Fails if the resource is in a member of a mesh, and someone else's Istio is there in place of the mesh's.
pub async fn require_own_member(cx: &Context) -> Result<()> {
    let place = {
        let entry = cx.entry();
        let member = entry.id.key.as_str().split_once('/').map(|(member, _)| member.to_owned());
        member.zip(ClusterAccess::deserialize(&entry.config["cluster"]).ok())
    };
    let Some((member, access)) = place else { return Ok(()) };
    let keys = ["cluster", "conflicts", "certificates", "base", "istiod"].map(|it| Key::from(format!("{member}/{it}")));
    let names = keys.each_ref().map(Key::as_str);
    let inventory = cx.entries(&names).await?;
    let [cluster, check, certificates, ..] = &keys;
    if inventory.current(cluster).is_none_or(|entry| entry.kind != Member::TRAITS.kind) {
        return Ok(());
    }

    let api = Connection::open(&cx.services, &access).await?;
    let survey = Survey { api: &api, fingerprints: fingerprints(&inventory, &keys, cx.owner()) };
    // What appears beside a running mesh must not stop its certificates from renewing.
    if History::read(&api, NAMESPACE, istiod::NAME).await?.is_some_and(|release| survey.is_ours(&release)) {
        return Ok(());
    }
    let release =
        |name: &str| Claim::Release { namespace: NAMESPACE.to_owned(), name: name.to_owned(), objects: Vec::new() };
    let alone = Claim::ControlPlane(NAMESPACE.to_owned(), istiod::NAME.to_owned());
    let mut claims = vec![release("istio-base"), release(istiod::NAME), alone];
    let checked = inventory.current(check).and_then(|entry| Claims::deserialize(&entry.config["claims"]).ok());
    if checked.is_some_and(|claims| claims.0.contains_key(certificates)) {
        claims.push(Claim::Object(ObjectRef::new("v1", "Secret", NAMESPACE, SECRET)));
    }
    let mut obstacles = Vec::new();
    for claim in &claims {
        obstacles.extend(survey.obstacle(claim).await?);
    }
    if obstacles.is_empty() { Ok(()) } else { Err(conflict(&obstacles)) }
}
