//! Grafana, with Istio's dashboards and a generated password.

use meshwright_core::graph::Key;
use meshwright_spec::observability::MeshAddon;
use meshwright_spec::{IstioVersion, Values};
use serde_json::{Value, json};

use super::addon::{Addon, Drawing, GRAFANA, JAEGER, PROMETHEUS};
use super::prometheus::SCRAPE_INTERVAL;
use super::storage;
use super::traffic::{pod_annotations, pod_labels};

pub const ADMIN_SECRET: &str = "grafana-admin";
pub const ADMIN: &str = "admin";
pub const PASSWORD_KEY: &str = "admin-password";
const USER_KEY: &str = "admin-user";

/// Their files in Istio's source.
const DASHBOARDS: [(&str, &str); 5] = [
    ("control-plane", "pilot-dashboard.gen.json"),
    ("mesh", "istio-mesh-dashboard.gen.json"),
    ("performance", "istio-performance-dashboard.json"),
    ("service", "istio-service-dashboard.json"),
    ("workload", "istio-workload-dashboard.json"),
];

/// Returns Grafana's release.
pub fn draw(drawing: &mut Drawing, wanted: &MeshAddon) -> Key {
    let secret = drawing.secret(ADMIN_SECRET, PASSWORD_KEY, &[(USER_KEY, ADMIN)]);
    drawing.outputs[GRAFANA.field]["adminSecret"] = json!(ADMIN_SECRET);

    let mut metrics = data_source("Prometheus", &PROMETHEUS);
    metrics["isDefault"] = json!(true);
    metrics["jsonData"] = json!({ "timeInterval": SCRAPE_INTERVAL });
    let traces = drawing.spec.tracing().map(|_| data_source("Jaeger", &JAEGER));
    let sources: Vec<_> = [metrics].into_iter().chain(traces).collect();

    let site = &drawing.hub.site;
    let folder = json!({
        "name": "istio", "folder": "Istio", "type": "file", "options": { "path": "/var/lib/grafana/dashboards/istio" },
    });
    let mut values = json!({
        "fullnameOverride": GRAFANA.name,
        "service": { "port": GRAFANA.port, "portName": "http" },
        "podLabels": pod_labels(&GRAFANA),
        "podAnnotations": pod_annotations(&[PROMETHEUS.port, JAEGER.port]),
        "testFramework": { "enabled": false },
        "admin": { "existingSecret": ADMIN_SECRET, "userKey": USER_KEY, "passwordKey": PASSWORD_KEY },
        "datasources": { "datasources.yaml": { "apiVersion": 1, "prune": true, "datasources": sources } },
        "dashboardProviders": { "dashboardproviders.yaml": { "apiVersion": 1, "providers": [folder] } },
        "dashboards": { "istio": dashboards(site.mesh.spec.version_of(site.member)) },
        // The chart's own options accept any certificate.
        "defaultCurlOptions": "-sSf --retry 3",
    });
    let mut after = vec![secret];
    if let Some((claim, made)) = drawing.volume(&storage::DASHBOARDS, &wanted.values) {
        values["persistence"] = json!({ "enabled": true, "existingClaim": claim });
        // The old pod must let go of the volume. A running Deployment cannot be applied with the type `Recreate`.
        values["deploymentStrategy"] = json!({ "rollingUpdate": { "maxSurge": 0, "maxUnavailable": 1 } });
        // The pod's `fsGroup` does its work, and it fails on a volume that has been used (grafana/helm-charts#3699).
        values["initChownData"] = json!({ "enabled": false });
        after.push(made);
    }
    drawing.install(&GRAFANA, wanted.chart(), values, after)
}

fn data_source(name: &str, addon: &Addon) -> Value {
    json!({ "name": name, "uid": addon.name, "type": addon.name, "access": "proxy", "url": addon.url() })
}

/// The pod downloads them as it starts, from the release whose metrics they show.
fn dashboards(istio: IstioVersion) -> Values {
    let directory = format!("https://raw.githubusercontent.com/istio/istio/{istio}/manifests/addons/dashboards");
    DASHBOARDS.iter().map(|&(name, file)| (name.to_owned(), json!({ "url": format!("{directory}/{file}") }))).collect()
}
