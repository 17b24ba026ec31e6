//! Helm ignores a mistyped key. These run where `$MESHWRIGHT_SHARED/istio-1.31` holds the charts' default values.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::topologies::Topology;

/// Keys that the charts hand on unread. They are fields of Istio's `MeshConfig`, and variables of istiod and its agent.
const HANDED_ON: [&str; 6] = [
    "meshConfig/accessLogFile",
    "meshConfig/trustDomain",
    "meshConfig/enableTracing",
    "meshConfig/extensionProviders",
    "meshConfig/defaultConfig/proxyMetadata/PROXY_CONFIG_XDS_AGENT",
    "env/ISTIO_MULTIROOT_MESH",
];

#[test]
fn every_value_that_we_set_is_one_that_the_charts_know() {
    let shared = std::env::var_os("MESHWRIGHT_SHARED").map_or_else(|| PathBuf::from("../shared"), PathBuf::from);
    let directory = shared.join("istio-1.31");
    if !directory.is_dir() {
        eprintln!("skipped: there are no upstream values in {}", directory.display());
        return;
    }
    let allowed = json!({ "allowCidrs": ["192.0.2.0/24"] });
    let member = json!({ "gateways": { "istio-ingress": allowed }, "eastWest": allowed });
    let everything = json!({ "accessLogs": true, "members": { "hub": member, "edge": member } });
    let blueprint = Topology::example(everything).drawn();

    let mut charts = BTreeSet::new();
    for (key, node) in blueprint.stages[0].graph.iter() {
        let Some(chart @ ("base" | "istiod" | "gateway")) = node.config["chart"]["name"].as_str() else { continue };
        let known = defaults(&directory, chart);
        assert_eq!(unknown_keys(&node.config["values"], &known, ""), [""; 0], "in {key}");
        let mistyped = json!({ "global": { "meshId": "" } });
        assert_eq!(unknown_keys(&mistyped, &known, "").len(), 1);
        charts.insert(chart);
    }
    assert_eq!(charts, ["base", "gateway", "istiod"].into());
}

fn defaults(directory: &Path, chart: &str) -> Value {
    let text = std::fs::read_to_string(directory.join(format!("{chart}.values.yaml"))).unwrap();
    // The file shows this key only in a comment.
    let text = text.replace("# validationFailurePolicy:", "validationFailurePolicy:");
    let mut defaults = serde_saphyr::from_str::<Value>(&text).unwrap()["_internal_defaults_do_not_set"].take();
    // It chooses the defaults, so it is not among them.
    defaults["profile"] = json!("");
    for path in HANDED_ON.into_iter().filter(|_| chart == "istiod") {
        *path.split('/').fold(&mut defaults, |value, key| &mut value[key]) = json!("");
    }
    defaults
}

fn unknown_keys(values: &Value, known: &Value, path: &str) -> Vec<String> {
    let takes_any_key = path.ends_with("/labels") || path.ends_with("/annotations");
    let fields = values.as_object().filter(|_| !takes_any_key && !crate::graph::is_reference(values));
    let check = |(name, value): (&String, &Value)| match known.get(name) {
        Some(known) => unknown_keys(value, known, &format!("{path}/{name}")),
        None => vec![format!("{path}/{name}")],
    };
    fields.into_iter().flatten().flat_map(check).collect()
}
