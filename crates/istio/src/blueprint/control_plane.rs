//! What serves a member's proxies: its own istiod with its certificates, or the way to its primary's.

use meshwright_core::graph::{Graph, Input, Key};
use meshwright_kube::charts::overlay;
use meshwright_kube::{Mark, Section};
use serde_json::{Value, json};

use super::site::{Installed, Site};
use super::{NAMESPACE, WEBHOOK_PORT, east_west, links, observability};
use crate::resources::{InjectionCheck, IntermediateCa, PublishedRoots, TrustCheck};

pub const ISTIOD: &str = "istiod";
pub const CERTIFICATES: &str = "certificates";
pub const TRUST: &str = "trust";
pub const NETWORK_LABEL: &str = "network";
pub const PRIMARY_ANNOTATION: &str = "control-plane";

/// Installs istiod in a primary. Returns what anything that needs a proxy must come after.
pub fn install(graph: &mut Graph, site: &Site) -> Vec<Key> {
    let mesh = site.mesh;
    let namespace = site.namespace(graph, NAMESPACE);
    let certificates = IntermediateCa {
        cluster: site.cluster.clone(),
        namespace: NAMESPACE.to_owned(),
        member: site.name.to_owned(),
        issuer_chain: mesh.roots.signer.chain(),
        issuer_secret: mesh.roots.signer.secret(),
        trusted_roots: mesh.roots.trusted.clone(),
        lifetime: mesh.spec.certificates.intermediate_lifetime,
    };
    let certificates = graph.add(site.key(CERTIFICATES), certificates).after(namespace).handle();

    let mut values = shared_values(site);
    // Proxies take up a second root only if these were set when they started, so they are set from the first day.
    values["env"]["ISTIO_MULTIROOT_MESH"] = json!("true");
    values["meshConfig"]["defaultConfig"]["proxyMetadata"]["PROXY_CONFIG_XDS_AGENT"] = json!("true");
    if mesh.spec.has_remotes(site.name) {
        values["global"]["externalIstiod"] = json!(true);
    }
    // From 1.31 on istiod sends unready endpoints too, and counts those of another network as a healthy gateway
    // (istio/istio#40568). It is set on one network as well, so that a mesh can grow without a restart.
    if mesh.ready_endpoints_only {
        values["env"]["PILOT_AUTO_SEND_UNHEALTHY_ENDPOINTS"] = json!("false");
    }
    // An NLB forgets a connection that is idle for 350 s and tells neither end, while Linux first probes after 2 h.
    if mesh.tcp_keepalive {
        values["meshConfig"]["tcpKeepalive"] = json!({ "time": "120s", "interval": "30s", "probes": 3 });
    }
    let networks = links::placeholder_gateways(site);
    if !networks.is_empty() {
        values["global"]["meshNetworks"] = json!(networks);
    }
    let istiod = releases(graph, site, json!({ "defaultRevision": "default" }), values, vec![Key::from(&certificates)]);
    check(graph, site, istiod)
}

/// Points a remote at the istiod of `primary`, which listens at `address`. Returns the same as [`install`].
pub fn attach(graph: &mut Graph, site: &Site, primary: &Installed, address: Input<String>) -> Vec<Key> {
    let namespace = site.namespace(graph, NAMESPACE);
    let chosen = site.namespace_label(NAMESPACE, "topology.istio.io/controlPlaneClusters", primary.site.name);
    let chosen = Mark { section: Section::Annotations, ..chosen };
    let chosen = graph.add(site.key(PRIMARY_ANNOTATION), chosen).after(namespace).handle();

    let mut values = shared_values(site);
    values["profile"] = json!("remote");
    values["global"]["configCluster"] = json!(true);
    values["global"]["remotePilotAddress"] = json!(address);
    values["istiodRemote"]["injectionPath"] = json!(format!("/inject/cluster/{}/net/{}", site.name, site.network()));
    // istiod expects a member's pods in the trust domain of that member's own ConfigMap, which this profile leaves out.
    if site.istiod_value("/meshConfig/trustDomain").unwrap_or(&values["meshConfig"]["trustDomain"]) != "cluster.local" {
        values["configMap"] = json!(true);
    }
    // No istiod gives a remote's validators its CA, and an upgrade would close them: so one stays open, and the
    // other is left out.
    values["base"]["validationFailurePolicy"] = json!("Ignore");
    let base = json!({ "profile": "remote", "defaultRevision": "" });

    let before = vec![Key::from(&chosen), east_west::expose_istiod(graph, primary)];
    let istiod = releases(graph, site, base, values, before);
    let endpoints = webhook_endpoints(graph, site, address, istiod.clone());
    // istiod reads the namespace's label and annotation once, when it gets this secret.
    let served = links::watch(graph, primary, site, [istiod].into_iter().chain(endpoints));
    check(graph, site, served)
}

/// An API server below 1.34 finds a webhook only through Endpoints, and the chart makes just an EndpointSlice.
/// They stay once made, so that a cluster's upgrade is no change to its mesh.
fn webhook_endpoints(graph: &mut Graph, site: &Site, address: Input<String>, service: Key) -> Option<Key> {
    let (inputs, key) = (site.mesh.inputs, site.key("istiod/endpoints"));
    let version = inputs.peers.kubernetes.get(site.name).copied().or(site.spec.version);
    if version.is_some_and(|it| (it.major, it.minor) >= (1, 34)) && inputs.inventory.current(&key).is_none() {
        return None;
    }
    let port = |name, port| json!({ "name": name, "port": port, "protocol": "TCP" });
    let ports = [port("tcp-istiod", east_west::DISCOVERY_PORT), port("tcp-webhook", WEBHOOK_PORT)];
    let labels = json!({ "endpointslice.kubernetes.io/skip-mirror": "true" });
    let endpoints = site.manifest(json!({
        "apiVersion": "v1",
        "kind": "Endpoints",
        "metadata": { "name": ISTIOD, "namespace": NAMESPACE, "labels": labels },
        "subsets": [{ "addresses": [{ "ip": address }], "ports": ports }],
    }));
    Some(Key::from(&graph.add(key, endpoints).after(service).handle()))
}

/// Adds the releases of `base` and `istiod`, with our values for each. Returns the latter.
fn releases(graph: &mut Graph, site: &Site, base: Value, istiod: Value, before: Vec<Key>) -> Key {
    let (shared, own) = (&site.mesh.spec.values, &site.member.values);
    let namespace = site.namespace(graph, NAMESPACE);

    let network = site.namespace_label(NAMESPACE, "topology.istio.io/network", site.network());
    let network = graph.add(site.key(NETWORK_LABEL), network).after(namespace.clone()).handle();

    let base = site.release(NAMESPACE, "istio-base", "base", overlay(base, [&shared.base, &own.base]));
    let base = graph.add(site.key("base"), base).after(namespace).handle();

    let roots = site.mesh.roots.trusted.clone();
    let published = PublishedRoots { cluster: site.cluster.clone(), namespace: NAMESPACE.to_owned(), roots };
    let published = graph.add(site.key("cleanup/roots"), published).after(&base).after_all(before).handle();

    let values = overlay(istiod, [&observability::istiod_values(site), &shared.istiod, &own.istiod]);
    let istiod = graph
        .add(site.key(ISTIOD), site.release(NAMESPACE, "istiod", "istiod", values))
        .after(&published)
        .after(&network)
        // The need for load balancers too: while their controller starts, its webhook refuses every new Service.
        .after_all(site.needs.clone())
        .handle();
    Key::from(&istiod)
}

/// Checks the istiod that is there after `served`.
fn check(graph: &mut Graph, site: &Site, served: Key) -> Vec<Key> {
    let (cluster, namespace) = (&site.cluster, NAMESPACE.to_owned());
    let trust =
        TrustCheck { cluster: cluster.clone(), namespace: namespace.clone(), roots: site.mesh.roots.trusted.clone() };
    let trust = graph.add(site.key(TRUST), trust).after(served.clone()).handle();
    let injection = InjectionCheck { cluster: cluster.clone(), namespace };
    let injection = graph.add(site.key("injection"), injection).after(served).handle();
    vec![site.key(ISTIOD), Key::from(&trust), Key::from(&injection)]
}

/// Labels namespaces only once their pods could be reached, as other members send to any pod that has a sidecar.
pub fn start_injecting(graph: &mut Graph, member: &Installed) {
    let site = &member.site;
    for name in &site.member.inject_namespaces {
        let namespace = site.namespace(graph, name);
        let label = site.namespace_label(name, "istio-injection", "enabled");
        graph.add(site.key(&format!("inject/{name}")), label).after(namespace).after_all(member.linked.clone());
    }
}

/// The ids are set even in a mesh of one, so that it can grow without a new identity.
fn shared_values(site: &Site) -> Value {
    let mesh = site.mesh;
    let mut values = json!({
        "global": {
            "hub": mesh.image_hub,
            "meshID": mesh.id,
            "multiCluster": { "clusterName": site.name },
            "network": site.network(),
        },
        "meshConfig": { "trustDomain": mesh.spec.trust_domain },
    });
    if mesh.spec.access_logs {
        values["meshConfig"]["accessLogFile"] = json!("/dev/stdout");
    }
    values
}
