//! What serves a member's proxies: its own istiod with its certificates, or the way to its primary's.

use serde_json::{Value, json};

use super::site::{Installed, Site};
use super::{NAMESPACE, east_west, links, observability, renewal};
use crate::blueprint::charts::overlay;
use crate::graph::{Graph, Input, Key};
use crate::provider::kube::{InjectionCheck, IntermediateCa, Mark, PublishedRoots, Section, TrustCheck};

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
        due_at: renewal::last_due(site),
    };
    let certificates = graph.add(site.key(CERTIFICATES), certificates).after(namespace).handle();

    let mut values = shared_values(site);
    // Proxies take up a second root only if these were set when they started, so they are set from the first day.
    values["env"]["ISTIO_MULTIROOT_MESH"] = json!("true");
    values["meshConfig"]["defaultConfig"]["proxyMetadata"]["PROXY_CONFIG_XDS_AGENT"] = json!("true");
    if mesh.spec.has_remotes(site.name) {
        values["global"]["externalIstiod"] = json!(true);
    }
    let istiod = releases(graph, site, json!({ "defaultRevision": "default" }), values, vec![Key::from(&certificates)]);
    start_injecting(graph, site, istiod)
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
    // No istiod gives a remote's validators its CA, and an upgrade would close them: so one stays open, and the
    // other is left out.
    values["base"]["validationFailurePolicy"] = json!("Ignore");
    let base = json!({ "profile": "remote", "defaultRevision": "" });

    let before = vec![Key::from(&chosen), east_west::expose_istiod(graph, primary)];
    let istiod = releases(graph, site, base, values, before);
    // istiod reads the namespace's label and annotation once, when it gets this secret.
    let served = links::watch(graph, primary, site, [istiod]);
    start_injecting(graph, site, served)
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

/// Checks the istiod that is there after `served`, and only then labels namespaces.
fn start_injecting(graph: &mut Graph, site: &Site, served: Key) -> Vec<Key> {
    let (cluster, namespace) = (&site.cluster, NAMESPACE.to_owned());
    let trust =
        TrustCheck { cluster: cluster.clone(), namespace: namespace.clone(), roots: site.mesh.roots.trusted.clone() };
    let trust = graph.add(site.key(TRUST), trust).after(served.clone()).handle();
    let injection = InjectionCheck { cluster: cluster.clone(), namespace };
    let injection = graph.add(site.key("injection"), injection).after(served).handle();
    let ready = vec![site.key(ISTIOD), Key::from(&trust), Key::from(&injection)];

    for name in &site.member.inject_namespaces {
        let namespace = site.namespace(graph, name);
        let label = site.namespace_label(name, "istio-injection", "enabled");
        graph.add(site.key(&format!("inject/{name}")), label).after(namespace).after_all(ready.clone());
    }
    ready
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
