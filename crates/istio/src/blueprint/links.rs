//! Each primary's istiod reads the API of every other member, to learn its Services and pods.

use std::collections::BTreeMap;

use meshwright_core::graph::{Graph, Key};
use meshwright_spec::Values;
use serde_json::{Value, json};

use super::conflicts::CONFLICTS;
use super::site::{Cloud, Installed, Site};
use super::{NAMESPACE, east_west};
use crate::resources::membership::MemberNeed;
use crate::resources::{DiscoveryCheck, RemoteSecret, RemoteSecretCheck};

/// The `base` chart makes it, and the `istiod` chart grants its rights.
const READER: &str = "istio-reader-service-account";
/// From the range that RFC 6666 sets aside for traffic that is to be dropped.
const DISCARD_ADDRESS: &str = "100::1";

/// Exposes services, then adds the links that remotes did not need to start. Fills in each member's `linked`.
pub fn connect(graph: &mut Graph, members: &mut BTreeMap<&str, Installed>) {
    let primaries = || members.values().filter(|member| member.site.is_primary());

    // By primary: what must be there before anyone is sent to it or to its remotes.
    let mut exposed = BTreeMap::new();
    for primary in primaries() {
        let served: Vec<_> = members.values().filter(|member| member.site.primary() == primary.site.name).collect();
        let mut ready: Vec<Key> = served.iter().flat_map(|member| member.entrance()).collect();
        if primary.site.mesh.spec.spans_networks() {
            ready = vec![east_west::expose_services(graph, &primary.site, ready)];
        }
        // Others are told of these members only once their gateways' names resolve, or they would get pods' addresses.
        if served.len() > 1 || primary.site.mesh.spec.spans_networks() {
            ready = vec![discover(graph, primary, "discovery/served", &served, ready)];
        }
        exposed.insert(primary.site.name, ready);
    }

    let mut linked = exposed.clone();
    for primary in primaries() {
        let name = primary.site.name;
        let others: Vec<_> = members.values().filter(|member| member.site.primary() != name).collect();
        let mut logins = Vec::new();
        for other in &others {
            let before = [name, other.site.primary()].into_iter().flat_map(|end| exposed[end].clone());
            logins.push(watch(graph, primary, &other.site, before));
        }
        if !others.is_empty() {
            linked.entry(name).or_default().push(discover(graph, primary, "discovery/peers", &others, logins));
        }
    }
    for member in members.values_mut() {
        member.linked.clone_from(&linked[member.site.primary()]);
    }
}

/// Adds the check that the istiod of `primary` has read `members`, and can send proxies to them.
fn discover(graph: &mut Graph, primary: &Installed, part: &str, members: &[&Installed], before: Vec<Key>) -> Key {
    let site = &primary.site;
    let gateway = |member: &&Installed| Some((member.site.name.to_owned(), member.east_west.as_ref()?.address.clone()));
    let check = DiscoveryCheck {
        cluster: site.cluster.clone(),
        namespace: NAMESPACE.to_owned(),
        members: members.iter().map(|member| member.site.name.to_owned()).collect(),
        gateways: members.iter().filter(|_| site.mesh.spec.spans_networks()).filter_map(gateway).collect(),
    };
    Key::from(&graph.add(site.key(part), check).after_all(before).handle())
}

/// For the `meshNetworks` of a primary: a gateway that no proxy can use, for the network of each remote that joins.
///
/// A remote's gateway starts only once istiod reads that member. While istiod knows no gateway to a network, it hands
/// out the addresses of the pods there; while it knows only one of another IP family, it leaves them out. It prefers a
/// member's own gateway as soon as there is one (Istio's pilot/pkg/xds/endpoints/ep_filters.go).
pub fn placeholder_gateways(primary: &Site) -> Values {
    let (spec, inventory) = (primary.mesh.spec, &primary.mesh.inputs.inventory);
    let placeholder = placeholder_gateway();
    let installed = inventory.current(&primary.key(super::control_plane::ISTIOD));
    let mut networks = Values::new();
    for (name, remote) in spec.members.iter().filter(|(name, member)| member.primary(name) == primary.name) {
        let network = remote.network(name);
        let joins = inventory.current(&secret_key(primary.name, name)).is_none();
        // It stays, so that a join is one change to istiod's release and not two.
        let has_one = installed.is_some_and(|it| it.config["values"]["global"]["meshNetworks"][network] == placeholder);
        if network != primary.network() && (joins || has_one) {
            networks.insert(network.to_owned(), placeholder.clone());
        }
    }
    networks
}

pub fn placeholder_gateway() -> Value {
    json!({ "gateways": [{ "address": DISCARD_ADDRESS, "port": east_west::MUTUAL_TLS_PORT }] })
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
        Key::from(&need.after(source.key(CONFLICTS)).handle())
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
