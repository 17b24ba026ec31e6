//! A member's own istiod, with its certificates, and the namespaces that it injects.

use serde_json::{Value, json};

use super::site::Site;
use super::{NAMESPACE, observability};
use crate::blueprint::charts::overlay;
use crate::graph::{Graph, Key};
use crate::provider::kube::{InjectionCheck, IntermediateCa};

/// Returns what anything that needs a proxy must come after.
pub fn draw(graph: &mut Graph, site: &Site) -> [Key; 2] {
    let (shared, own) = (&site.mesh.spec.values, &site.member.values);
    let namespace = site.namespace(graph, NAMESPACE);

    let network = site.namespace_label(NAMESPACE, "topology.istio.io/network", site.network());
    let network = graph.add(site.key("network"), network).after(namespace.clone()).handle();

    let certificates = IntermediateCa {
        cluster: site.cluster.clone(),
        namespace: NAMESPACE.to_owned(),
        member: site.name.to_owned(),
        root_certificate: site.mesh.root.certificate(),
        root_secret: site.mesh.root.secret(),
    };
    let certificates = graph.add(site.key("certificates"), certificates).after(namespace.clone()).handle();

    let values = overlay(json!({ "defaultRevision": "default" }), [&shared.base, &own.base]);
    let base = site.release(NAMESPACE, "istio-base", "base", values);
    let base = graph.add(site.key("base"), base).after(namespace).handle();

    let values = overlay(istiod_values(site), [&observability::istiod_values(site), &shared.istiod, &own.istiod]);
    let istiod = graph
        .add(site.key("istiod"), site.release(NAMESPACE, "istiod", "istiod", values))
        .after(&base)
        .after(&certificates)
        .after(&network)
        // The need for load balancers too: while their controller starts, its webhook refuses every new Service.
        .after_all(site.needs.clone())
        .handle();

    let check = InjectionCheck { cluster: site.cluster.clone(), namespace: NAMESPACE.to_owned() };
    let check = graph.add(site.key("injection"), check).after(&istiod).handle();
    let installed = [Key::from(&istiod), Key::from(&check)];

    for name in &site.member.inject_namespaces {
        let namespace = site.namespace(graph, name);
        let label = site.namespace_label(name, "istio-injection", "enabled");
        graph.add(site.key(&format!("inject/{name}")), label).after(namespace).after_all(installed.clone());
    }
    installed
}

/// The ids are set even in a mesh of one, so that it can grow without a new identity.
fn istiod_values(site: &Site) -> Value {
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
