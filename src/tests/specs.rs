//! Documents for tests, built from `examples/` where one fits.

use serde_json::{Value, json};

pub fn document(kind: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": "meshwright/v1", "kind": kind, "metadata": { "name": name }, "spec": spec })
}

/// By a JSON merge patch: maps merge, null removes and anything else replaces.
pub fn merged(document: &Value, patch: Value) -> Value {
    let mut merged = document.clone();
    json_patch::merge(&mut merged, &patch);
    merged
}

pub const EKS_ISTIO: &str = include_str!("../../examples/eks-istio.yaml");

fn eks_istio() -> Vec<Value> {
    serde_saphyr::from_str_multiple(EKS_ISTIO).unwrap()
}

/// The example's cluster, with `spec` merged over its own.
pub fn eks_cluster(name: &str, spec: Value) -> Value {
    merged(&eks_istio()[0], json!({ "metadata": { "name": name }, "spec": spec }))
}

/// The example's mesh on the cluster `member`, with `spec` merged over its own.
pub fn mesh(name: &str, member: &str, spec: Value) -> Value {
    let mut mesh = eks_istio().swap_remove(1);
    mesh["spec"]["members"] = json!({ member: mesh["spec"]["members"]["shop"] });
    merged(&mesh, json!({ "metadata": { "name": name }, "spec": spec }))
}

/// With `gke` merged over its settings.
pub fn gke_cluster(name: &str, gke: Value) -> Value {
    let pools = json!({ "main": { "machineType": "e2-standard-4", "sizePerZone": { "min": 1, "max": 3 } } });
    let settings = json!({ "project": "example-project", "location": "europe-west1", "nodePools": pools });
    document("Cluster", name, json!({ "version": "1.35", "gke": merged(&settings, gke) }))
}

pub fn team(name: &str, guardrails: Value) -> Value {
    document("Team", name, json!({ "guardrails": guardrails }))
}
