//! Each primary's istiod reads the API of every other member, to learn its Services and pods.

use std::collections::BTreeMap;

use serde_json::json;

use super::site::{Cloud, Installed, Site};
use super::{NAMESPACE, east_west};
use crate::graph::{Graph, Key};
use crate::provider::kube::{RemoteSecret, RemoteSecretCheck};
use crate::provider::membership::MemberNeed;

/// The `base` chart makes it, and the `istiod` chart grants its rights.
const READER: &str = "istio-reader-service-account";

/// Exposes services, then adds the links that remotes did not need to start. Fills in each member's `linked`.
pub fn connect(graph: &mut Graph, members: &mut BTreeMap<&str, Installed>) {
    let primaries = || members.values().filter(|member| member.site.is_primary());

    // By primary: what must be there before anyone is sent to it or to its remotes.
    let mut exposed = BTreeMap::new();
    for primary in primaries() {
        let served = members.values().filter(|member| member.site.primary() == primary.site.name);
        let mut ready: Vec<Key> = served.flat_map(Installed::entrance).collect();
        if primary.site.mesh.spec.spans_networks() {
            ready = vec![east_west::expose_services(graph, &primary.site, ready)];
        }
        exposed.insert(primary.site.name, ready);
    }

    let mut linked = exposed.clone();
    for primary in primaries() {
        let name = primary.site.name;
        for other in members.values().filter(|member| member.site.primary() != name) {
            let before = [name, other.site.primary()].into_iter().flat_map(|end| exposed[end].clone());
            linked.entry(name).or_default().push(watch(graph, primary, &other.site, before));
        }
    }
    for member in members.values_mut() {
        member.linked.clone_from(&linked[member.site.primary()]);
    }
}

/// Has the istiod of `primary` read `source`, once `before` is done. Returns the check that it can.
pub fn watch(graph: &mut Graph, primary: &Installed, source: &Site, before: impl IntoIterator<Item = Key>) -> Key {
    let watcher = &primary.site;
    // Each watcher has a token of its own, so one that leaves can be locked out without troubling the others.
    // A new name rotates it: what is replaced is deleted last, and so only after every login with the new tokens.
    let token_secret = match watcher.mesh.inputs.rotation.tokens {
        0 => format!("istio-reader-token-for-{}", watcher.name),
        rotations => format!("istio-reader-token-{rotations}-for-{}", watcher.name),
    };
    let token = source.manifest(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/service-account-token",
        "metadata": {
            "name": token_secret,
            "namespace": NAMESPACE,
            "annotations": { "kubernetes.io/service-account.name": READER },
        },
    }));
    let token = graph.add(token_key(source.name, watcher.name), token);
    let token = token.after(source.key(super::control_plane::ISTIOD)).handle();

    // Recorded while the list is open too, so that narrowing it later does not lock the watcher out.
    let access = (source.cloud != Cloud::External && !watcher.hides_egress()).then(|| {
        let need = MemberNeed::api_access(source.name, watcher.egress_cidrs.clone());
        let need = graph.add(source.key(&format!("need/api-access/{}", watcher.name)), need);
        Key::from(&need.after(source.key("cluster")).handle())
    });

    let secret = RemoteSecret {
        cluster: watcher.cluster.clone(),
        namespace: NAMESPACE.to_owned(),
        member: source.name.to_owned(),
        source: source.cluster.clone(),
        server: source.member.api_server.clone(),
        token_secret,
    };
    let key = secret_key(watcher.name, source.name);
    let before = before.into_iter().chain(access).chain(primary.control_plane.clone());
    graph.add(key.clone(), secret.clone()).after(&token).after_all(before);
    Key::from(&graph.add(format!("{key}/login"), RemoteSecretCheck(secret)).after(key).handle())
}

pub fn secret_key(watcher: &str, source: &str) -> Key {
    format!("{watcher}/remote-secret/{source}").into()
}

pub fn token_key(source: &str, watcher: &str) -> Key {
    format!("{source}/token/{watcher}").into()
}
