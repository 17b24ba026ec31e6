//! Metrics: a Prometheus server in the hub, and in each other member an agent that writes to it.

use meshwright_core::graph::Key;
use meshwright_kube::charts::overlay;
use meshwright_spec::observability::Prometheus;
use serde_json::{Value, json};

use super::addon::{AGENT, Addon, Drawing, PROMETHEUS, url};
use super::storage::METRICS;
use super::traffic::{Intake, pod_annotations, pod_labels};

pub const SCRAPE_INTERVAL: &str = "15s";
const INTAKE: Intake = Intake { name: "mesh-metrics", receiver: &PROMETHEUS, protocol: "http", port: PROMETHEUS.port };
const WRITE_PATH: &str = "/api/v1/write";

/// The chart's jobs that Istio's dashboards and Kiali do not read.
const UNUSED_JOBS: [&str; 7] = [
    "kubernetes-api-servers",
    "kubernetes-nodes",
    "kubernetes-pods-slow",
    "kubernetes-service-endpoints",
    "kubernetes-service-endpoints-slow",
    "kubernetes-services",
    "prometheus-pushgateway",
];

/// Returns the server's release.
pub fn draw(drawing: &mut Drawing, wanted: &Prometheus) -> Key {
    let hub = drawing.hub;
    let rules = [
        drawing.rule(&[&AGENT], json!({ "methods": ["POST"], "paths": [WRITE_PATH] })),
        drawing.viewers_rule(json!({ "paths": ["/api/v1/*", "/-/healthy", "/-/ready"], "notPaths": [WRITE_PATH] })),
    ];
    let policy = drawing.authorization_policy(hub, &PROMETHEUS, &rules);
    let (mut values, mut after) = (server_values(hub.site.name), vec![policy]);
    if let Some((claim, made)) = drawing.volume(&METRICS, &wanted.values) {
        values["server"]["persistentVolume"] = json!({ "enabled": true, "existingClaim": claim });
        after.push(made);
    }
    let server = drawing.install(&PROMETHEUS, wanted.chart(), values, after);
    let intake = drawing.intake(hub, &INTAKE);

    for sender in drawing.senders() {
        let mut after = vec![
            server.clone(),
            intake.clone(),
            drawing.intake(sender, &INTAKE),
            drawing.authorization_policy(sender, &AGENT, &[]),
        ];
        after.extend(sender.linked.iter().cloned());
        drawing.release(sender, &AGENT, wanted.agent_chart(), agent_values(sender.site.name), after);
    }
    server
}

fn server_values(cluster: &str) -> Value {
    let own = json!({
        "server": {
            "podAnnotations": pod_annotations(&[]),
            // On in a mesh of one too, so that it can grow without a restart.
            "extraArgs": { "web.enable-remote-write-receiver": "" },
            // It fits the volume, or else the node's disk, with room for compactions.
            "retentionSize": "4GB",
        },
    });
    overlay(shared_values(&PROMETHEUS, cluster), own.as_object())
}

fn agent_values(cluster: &str) -> Value {
    let own = json!({
        "server": {
            "podAnnotations": pod_annotations(&[INTAKE.port]),
            // An agent refuses the chart's usual flags, and its rule files.
            "defaultFlagsOverride": [
                "--agent",
                "--config.file=/etc/config/prometheus.yml",
                "--storage.agent.path=/data",
                "--web.enable-lifecycle",
            ],
            // For the jobs that users add.
            "global": { "external_labels": { "cluster": cluster } },
            "remoteWrite": [{ "url": url(INTAKE.name, INTAKE.port) + WRITE_PATH }],
        },
        "serverFiles": { "prometheus.yml": { "rule_files": [] } },
    });
    overlay(shared_values(&AGENT, cluster), own.as_object())
}

fn shared_values(addon: &Addon, cluster: &str) -> Value {
    let off = json!({ "enabled": false });
    json!({
        "alertmanager": off,
        "kube-state-metrics": off,
        "prometheus-node-exporter": off,
        "prometheus-pushgateway": off,
        "server": {
            "fullnameOverride": addon.name,
            "global": { "scrape_interval": SCRAPE_INTERVAL },
            // An agent holds only what it has not sent yet, and the server's claim is the mesh's own.
            "persistentVolume": off,
            "podLabels": pod_labels(addon),
            "service": { "servicePort": addon.port },
        },
        "scrapeConfigs": jobs(cluster),
    })
}

/// Each job names the cluster itself, because a server's external labels do not show in its own queries.
fn jobs(cluster: &str) -> Value {
    let name_cluster = json!({ "target_label": "cluster", "replacement": cluster });
    let meta = |name: &str| format!("__meta_kubernetes_{name}");
    let hint = |name: &str| meta(&format!("pod_annotation_prometheus_io_{name}"));
    let copy = |from: String, to: &str| json!({ "source_labels": [from], "regex": "(.+)", "target_label": to });
    let address = |pattern: &str, replacement: &str| {
        let sources = [meta("pod_ip"), hint("port")];
        json!({ "source_labels": sources, "regex": pattern, "replacement": replacement, "target_label": "__address__" })
    };
    let mut jobs = json!({
        "prometheus": { "relabel_configs": [name_cluster] },
        "kubernetes-nodes-cadvisor": { "relabel_configs": [name_cluster] },
        // Istio annotates istiod, the gateways and every pod with a sidecar.
        "kubernetes-pods": {
            // Or a workload could name another cluster.
            "honor_labels": false,
            "relabel_configs": [
                { "action": "keep", "source_labels": [hint("scrape")], "regex": "true" },
                { "action": "keep", "source_labels": [meta("pod_phase")], "regex": "Running" },
                copy(hint("scheme"), "__scheme__"),
                copy(hint("path"), "__metrics_path__"),
                address(r"([^:]+);(\d+)", "$1:$2"),
                address(r"(.*:.*);(\d+)", "[$1]:$2"),
                { "action": "labelmap", "regex": meta("pod_label_(.+)") },
                copy(meta("namespace"), "namespace"),
                copy(meta("pod_name"), "pod"),
                name_cluster,
            ],
        },
    });
    for job in UNUSED_JOBS {
        jobs[job] = json!({ "enabled": false });
    }
    jobs
}
