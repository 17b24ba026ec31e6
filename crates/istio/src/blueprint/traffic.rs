//! `verifyTraffic`: each member runs a server that answers with its name, and calls every other member's.

use std::collections::BTreeMap;

use meshwright_core::crypto::digest;
use meshwright_core::graph::{Graph, Key};
use serde_json::{Value, json};

use super::site::{Installed, Site};
use crate::resources::{TrafficProbe, shell_pod};

pub const IMAGE: &str = "docker.io/library/busybox:1.37";
const NAMESPACE: &str = "meshwright-verify";
const MEMBER_LABEL: &str = "meshwright/member";
const PORT: u16 = 8080;
/// Takes the answer and the port.
const SERVER: &str = r#"cd "$(mktemp -d)" && echo "$1" > index.html && exec httpd -f -p "$2""#;

pub fn draw(graph: &mut Graph, members: &BTreeMap<&str, Installed>, image: &str) {
    for member in members.values() {
        let site = &member.site;
        let namespace = site.namespace(graph, NAMESPACE);
        let server = graph.add(site.key("traffic/server"), site.manifest(server(site, image)));
        server.after(namespace.clone()).after_all(member.control_plane.clone());
        // Names are looked up locally, so each Service exists everywhere. It has pods in one member only.
        for name in members.keys() {
            graph.add(service_key(site, name), site.manifest(service(name))).after(namespace.clone());
        }
    }
    let occasion = members.values().next().map(|it| digest(json!(it.site.mesh.spec).to_string())).unwrap_or_default();
    for from in members.values() {
        for to in members.values().filter(|to| to.site.name != from.site.name || members.len() == 1) {
            let (site, name) = (&from.site, to.site.name);
            let probe = TrafficProbe {
                cluster: site.cluster.clone(),
                namespace: NAMESPACE.to_owned(),
                image: image.to_owned(),
                member: name.to_owned(),
                url: format!("http://{}.{NAMESPACE}:{PORT}/", service_name(name)),
                occasion: occasion.clone(),
            };
            graph
                .add(site.key(&format!("traffic/to/{name}")), probe)
                .after_all([service_key(site, name), service_key(&to.site, name), to.site.key("traffic/server")])
                .after_all(from.control_plane.iter().chain(&from.linked).chain(&to.linked).cloned());
        }
    }
}

fn service_key(site: &Site, member: &str) -> Key {
    site.key(&format!("traffic/service/{member}"))
}

/// A Service's name has 63 characters at most, and so has a member's.
fn service_name(member: &str) -> String {
    format!("echo-{member:.48}-{:.8}", digest(member))
}

fn service(member: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": { "name": service_name(member), "namespace": NAMESPACE },
        "spec": { "selector": { MEMBER_LABEL: member }, "ports": [{ "name": "http", "port": PORT }] },
    })
}

fn server(site: &Site, image: &str) -> Value {
    let mut pod = shell_pod("echo", image, SERVER, &[site.name, &PORT.to_string()]);
    pod["metadata"]["labels"][MEMBER_LABEL] = json!(site.name);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "name": "echo", "namespace": NAMESPACE },
        "spec": { "replicas": 1, "selector": { "matchLabels": { MEMBER_LABEL: site.name } }, "template": pod },
    })
}
