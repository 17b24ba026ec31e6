use meshwright_core::blueprint::{Blueprint, Inputs};
use meshwright_core::graph::Key;
use meshwright_core::settings::Settings;
use meshwright_spec::{Expect, MeshSpec, parse};
use serde_json::{Value, json};

use crate::blueprint as istio;

/// A primary and its remote with every add-on, and `patch` merged in.
fn spec(patch: Value) -> Value {
    let mut spec = json!({
        "version": "1.31.4",
        "members": { "hub": {}, "edge": { "controlPlane": "hub" } },
        "observability": { "member": "hub", "prometheus": {}, "grafana": {}, "kiali": {}, "tracing": {} },
    });
    json_patch::merge(&mut spec, &patch);
    spec
}

fn drawn_with(patch: Value, pins: Value, settings: &Settings) -> Blueprint {
    let mesh: MeshSpec = serde_json::from_value(spec(patch)).unwrap();
    let cluster = |name| serde_json::from_value(json!({ "external": { "secretRef": name } })).unwrap();
    let members = mesh.members.keys().map(|name| (name.clone(), cluster(name))).collect();
    let pins = serde_json::from_value(pins).unwrap();
    istio::draw(&mesh, &Inputs { name: "global".into(), members, pins, ..Inputs::default() }, settings).unwrap()
}

fn drawn(patch: Value) -> Blueprint {
    drawn_with(patch, json!({}), &Settings::for_tests())
}

fn config<'a>(blueprint: &'a Blueprint, key: &str) -> &'a Value {
    blueprint.stages[0].graph.get(&key.into()).map_or(&Value::Null, |node| &node.config)
}

fn is_ours(key: &Key) -> bool {
    key.as_str().contains("/observability/")
}

fn keys<'a>(blueprint: &'a Blueprint, part: &str) -> Vec<&'a str> {
    let keys = blueprint.stages[0].graph.iter().map(|(key, _)| key);
    keys.filter(|key| is_ours(key)).map(Key::as_str).filter(|key| key.contains(part)).collect()
}

#[test]
fn every_addon() {
    let blueprint = drawn(json!({}));
    let nodes = blueprint.stages[0].graph.iter().filter(|(key, _)| is_ours(key)).map(|(key, node)| {
        let after: Vec<_> = node.depends_on.iter().filter(|key| is_ours(key)).collect();
        json!({ "key": key, "after": after, "config": node.config })
    });
    insta::assert_yaml_snapshot!((&blueprint.outputs["observability"], nodes.collect::<Vec<_>>()));
}

#[test]
fn spans_go_to_a_service_in_the_clusters_own_domain() {
    let blueprint =
        drawn(json!({ "values": { "istiod": { "global": { "proxy": { "clusterDomain": "corp.example" } } } } }));
    let provider = &config(&blueprint, "hub/istiod")["values"]["meshConfig"]["extensionProviders"][0];
    assert_eq!(provider["opentelemetry"]["service"], "mesh-traces.istio-system.svc.corp.example");
}

#[test]
fn istio_objects_go_to_the_primaries_that_read_them() {
    let blueprint = drawn(json!({ "members": { "far": {} }, "observability": { "member": "edge", "kiali": null } }));
    assert_eq!(
        keys(&blueprint, "/authorizationpolicy/"),
        [
            "far/observability/authorizationpolicy/prometheus-agent",
            "hub/observability/authorizationpolicy/jaeger",
            "hub/observability/authorizationpolicy/prometheus",
            "hub/observability/authorizationpolicy/prometheus-agent",
        ]
    );
    let traced = ["far/observability/telemetry/mesh-tracing", "hub/observability/telemetry/mesh-tracing"];
    assert_eq!(keys(&blueprint, "mesh-tracing"), traced);
    let provider = |member| &config(&blueprint, member)["values"]["meshConfig"]["extensionProviders"][0]["name"];
    assert_eq!([provider("far/istiod"), provider("hub/istiod")], ["mesh-traces"; 2]);
}

#[test]
fn nothing_points_at_an_addon_that_is_off() {
    let blueprint = drawn(json!({ "observability": { "tracing": { "enabled": false }, "grafana": null } }));
    let services = &config(&blueprint, "hub/observability/kiali")["values"]["external_services"];
    assert_eq!([&services["tracing"], &services["grafana"]], [&json!({ "enabled": false }); 2]);
    assert_eq!(keys(&blueprint, "trac"), [""; 0]);
    assert_eq!(config(&blueprint, "hub/istiod")["values"]["meshConfig"].get("extensionProviders"), None);
}

#[test]
fn charts_come_from_the_spec_then_from_pins_and_the_mirror() {
    let own = json!({ "version": "13.0.0", "repository": "oci://own", "values": { "replicas": 2 } });
    let patch = json!({ "observability": { "grafana": own, "prometheus": { "agentValues": { "x": 1 } } } });
    let settings = Settings { chart_mirror: "oci://mirror/charts".parse().ok(), ..Settings::for_tests() };
    let blueprint = drawn_with(patch, json!({ "observability.prometheus.version": "28.13.0" }), &settings);

    let grafana = config(&blueprint, "hub/observability/grafana");
    assert_eq!(grafana["chart"], json!({ "name": "grafana", "version": "13.0.0", "repository": "oci://own" }));
    assert_eq!(grafana["values"]["replicas"], 2);
    let agent = config(&blueprint, "edge/observability/prometheus-agent");
    let pinned = json!({ "name": "prometheus", "version": "28.13.0", "repository": "oci://mirror/charts" });
    assert_eq!((&agent["chart"], &agent["values"]["x"]), (&pinned, &json!(1)));
    assert_eq!(config(&blueprint, "hub/observability/prometheus")["values"].get("x"), None);
}

#[test]
fn replacing_the_tracing_provider_is_warned_of() {
    let warned = |name| {
        let values = json!({ "istiod": { "meshConfig": { "extensionProviders": [{ "name": name }] } } });
        drawn(json!({ "values": values })).warnings.iter().any(|it| it.starts_with("hub will send no traces"))
    };
    assert_eq!([warned("authz"), warned("mesh-traces")], [true, false]);
}

#[test]
fn addons_that_cannot_work_are_refused() {
    let faults = |observability: Value| {
        let spec = spec(json!({ "observability": observability }));
        let mesh = json!({ "apiVersion": "meshwright/v1", "kind": "Mesh", "metadata": { "name": "m" }, "spec": spec });
        let invalid = parse(mesh.to_string().as_bytes(), Expect::default()).unwrap_err();
        let mut paths: Vec<_> = invalid.faults.iter().map(|it| it.path.replace("spec.observability.", "")).collect();
        paths.sort();
        paths
    };
    assert_eq!(faults(json!({ "prometheus": { "enabled": false } })), ["grafana", "kiali"]);
    assert_eq!(faults(json!({ "member": "edge" })), ["kiali"]);
    assert_eq!(faults(json!({ "member": "nobody" })), ["member"]);
    let tracing = json!({ "samplingPercent": 100.5, "version": "latest" });
    assert_eq!(faults(json!({ "tracing": tracing })), ["tracing.samplingPercent", "tracing.version"]);
}
