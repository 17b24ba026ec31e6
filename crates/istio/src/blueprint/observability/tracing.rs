//! Traces: Jaeger in the hub, and every member's proxies sending their spans to it.

use meshwright_core::graph::Key;
use meshwright_spec::Values;
use meshwright_spec::observability::Tracing;
use serde_json::{Value, json};

use super::addon::{Drawing, JAEGER};
use super::storage::TRACES;
use super::traffic::{Intake, UNTRACED, pod_labels};
use crate::blueprint::NAMESPACE;
use crate::blueprint::site::Site;

pub const QUERY_GRPC_PORT: u16 = 16685;
const INTAKE: Intake = Intake { name: "mesh-traces", receiver: &JAEGER, protocol: "grpc", port: 4317 };
const DATA: &str = "/data";
const RETENTION: &str = "48h";
const PROVIDER: &str = "mesh-traces";
const TELEMETRY: (&str, &str) = ("telemetry.istio.io/v1", "Telemetry");

pub fn mesh_config(site: &Site) -> Value {
    json!({ "enableTracing": true, "extensionProviders": [provider(site)] })
}

fn provider(site: &Site) -> Value {
    let service = format!("{}.{NAMESPACE}.svc.{}", INTAKE.name, site.cluster_domain());
    json!({ "name": PROVIDER, "opentelemetry": { "service": service, "port": INTAKE.port } })
}

/// Returns Jaeger's release.
pub fn draw(drawing: &mut Drawing, wanted: &Tracing) -> Key {
    let any_workload = json!({
        "from": [{ "source": { "principals": ["*"] } }],
        "to": [{ "operation": { "ports": [INTAKE.port.to_string()] } }],
    });
    let viewers = drawing.viewers_rule(json!({ "ports": [QUERY_GRPC_PORT.to_string(), JAEGER.port.to_string()] }));
    let policy = drawing.authorization_policy(drawing.hub, &JAEGER, &[any_workload, viewers]);
    let mut values = json!({ "fullnameOverride": JAEGER.name, "jaeger": { "podLabels": pod_labels(&JAEGER) } });
    let mut after = vec![policy];
    if let Some((claim, made)) = drawing.volume(&TRACES, &wanted.values) {
        values["jaeger"]["extraVolumes"] = json!([{ "name": "data", "persistentVolumeClaim": { "claimName": claim } }]);
        values["jaeger"]["extraVolumeMounts"] = json!([{ "name": "data", "mountPath": DATA }]);
        values["userconfig"] = config_with_disk();
        after.push(made);
    }
    let jaeger = drawing.install(&JAEGER, wanted.chart(), values, after);

    let mut receiving = vec![jaeger.clone()];
    for member in drawing.members.values() {
        receiving.push(drawing.intake(member, &INTAKE));
    }
    for primary in drawing.primaries() {
        // Or each span that Jaeger receives could make another.
        let selector = json!({ "matchLabels": { UNTRACED.0: UNTRACED.1 } });
        let silence = json!({ "selector": selector, "tracing": [{ "disableSpanReporting": true }] });
        let silence = drawing.object(primary, TELEMETRY, "untraced-addons", silence, &[]);

        let tracing = json!({ "providers": [{ "name": PROVIDER }], "randomSamplingPercentage": sampling(wanted) });
        let after = [receiving.as_slice(), &primary.linked, &[silence]].concat();
        drawing.object(primary, TELEMETRY, "mesh-tracing", json!({ "tracing": [tracing] }), &after);
        drawing.blueprint.warnings.extend(lost_provider(&primary.site));
    }
    jaeger
}

/// Jaeger's built-in configuration keeps traces in memory, and can only be replaced whole. The chart's probes call
/// port 13133, and its annotations name 8888.
fn config_with_disk() -> Value {
    let at = |port: u16| json!({ "endpoint": format!("0.0.0.0:{port}") });
    let directories = json!({ "keys": format!("{DATA}/keys"), "values": format!("{DATA}/values") });
    let badger = json!({ "ephemeral": false, "directories": directories, "ttl": { "spans": RETENTION } });
    let pipeline = json!({ "receivers": ["otlp"], "processors": ["batch"], "exporters": ["jaeger_storage_exporter"] });
    let metrics = json!({ "pull": { "exporter": { "prometheus": { "host": "0.0.0.0", "port": 8888 } } } });
    json!({
        "receivers": { "otlp": { "protocols": { "grpc": at(INTAKE.port), "http": at(4318) } } },
        "processors": { "batch": { "timeout": "1s" } },
        "exporters": { "jaeger_storage_exporter": { "trace_storage": "disk" } },
        "extensions": {
            "healthcheckv2": { "use_v2": true, "http": at(13133) },
            "jaeger_query": { "storage": { "traces": "disk" } },
            "jaeger_storage": { "backends": { "disk": { "badger": badger } } },
        },
        "service": {
            "extensions": ["jaeger_storage", "jaeger_query", "healthcheckv2"],
            "pipelines": { "traces": pipeline },
            "telemetry": { "metrics": { "readers": [metrics] } },
        },
    })
}

/// A whole number is written as one, which is how the API server gives it back.
fn sampling(wanted: &Tracing) -> Value {
    let percent = wanted.sampling_percent;
    if percent.fract() == 0.0 { json!(percent as u8) } else { json!(percent) }
}

/// Helm replaces lists, so a user's own providers take the place of ours.
fn lost_provider(site: &Site) -> Option<String> {
    let providers = |values: &Values| values.get("meshConfig")?.get("extensionProviders").cloned();
    let theirs = providers(&site.member.values.istiod).or_else(|| providers(&site.mesh.spec.values.istiod))?;
    let is_kept = theirs.as_array().is_some_and(|list| list.iter().any(|it| it["name"] == PROVIDER));
    (!is_kept).then(|| {
        let (member, ours) = (site.name, provider(site));
        format!("{member} will send no traces: its istiod values replace meshConfig.extensionProviders; add {ours}")
    })
}
