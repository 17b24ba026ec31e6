//! Kiali. People log in with a Kubernetes token, and may do there what that token allows.

use meshwright_core::graph::Key;
use meshwright_spec::observability::MeshAddon;
use serde_json::{Value, json};

use super::addon::{Drawing, GRAFANA, JAEGER, KIALI, PROMETHEUS, url};
use super::traffic::{pod_annotations, pod_labels};
use super::{grafana, tracing};

const SIGNING_SECRET: &str = "kiali-signing-key";
const SIGNING_KEY: &str = "key";

/// Kiali looks for its `sources` as it starts, so it comes after them.
pub fn draw(drawing: &mut Drawing, wanted: &MeshAddon, mut sources: Vec<Key>) {
    sources.push(drawing.secret(SIGNING_SECRET, SIGNING_KEY, &[]));

    let mut annotations = pod_annotations(&[PROMETHEUS.port, GRAFANA.port, tracing::QUERY_GRPC_PORT]);
    // The chart's NetworkPolicy closes the port on which the sidecar would serve merged metrics.
    annotations["prometheus.istio.io/merge-metrics"] = json!("false");
    // A token counts in one cluster only, so Kiali knows the others by name and through their metrics.
    let others: Vec<_> = drawing.senders().map(|member| json!({ "name": member.site.name })).collect();
    let off = || json!({ "enabled": false });
    let values = json!({
        "auth": { "strategy": "token" },
        "login_token": { "signing_key": from_secret(SIGNING_SECRET, SIGNING_KEY) },
        "deployment": { "pod_labels": pod_labels(&KIALI), "pod_annotations": annotations },
        "kubernetes_config": { "cluster_name": drawing.hub.site.name },
        "clustering": { "clusters": others },
        "external_services": {
            "prometheus": { "url": PROMETHEUS.url() },
            "grafana": drawing.spec.grafana().map_or_else(off, |_| grafana_link()),
            "tracing": drawing.spec.tracing().map_or_else(off, |_| jaeger_link()),
        },
    });
    drawing.install(&KIALI, wanted.chart(), values, sources);
}

/// The chart mounts what is named like this, so the value stays out of its ConfigMap.
fn from_secret(name: &str, key: &str) -> String {
    format!("secret:{name}:{key}")
}

fn grafana_link() -> Value {
    let password = from_secret(grafana::ADMIN_SECRET, grafana::PASSWORD_KEY);
    json!({
        "enabled": true,
        "internal_url": GRAFANA.url(),
        "external_url": GRAFANA.forwarded_url(),
        "auth": { "type": "basic", "username": grafana::ADMIN, "password": password },
        "dashboards": [
            { "name": "Istio Service Dashboard", "variables": { "service": "var-service" } },
            {
                "name": "Istio Workload Dashboard",
                "variables": { "namespace": "var-namespace", "workload": "var-workload" },
            },
        ],
    })
}

fn jaeger_link() -> Value {
    json!({
        "enabled": true,
        "provider": "jaeger",
        "use_grpc": true,
        "internal_url": url(JAEGER.name, tracing::QUERY_GRPC_PORT),
        "external_url": JAEGER.forwarded_url(),
        // It would ask the external address, which only a browser can reach.
        "disable_version_check": true,
    })
}
