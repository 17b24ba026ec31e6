//! What the tests of admission share.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;

use chrono::{DateTime, Utc};
use futures::FutureExt;
use http::Method;
use serde_json::{Value, json};

use crate::tests::client::{Answer, Client, Sending};
use crate::tests::specs::{document, gke_cluster, merged};

/// Runs one row of a table, and names it if any of its checks fails.
pub async fn case(name: impl Display, checks: impl Future<Output = ()>) {
    let outcome = AssertUnwindSafe(checks).catch_unwind().await;
    assert!(outcome.is_ok(), "this case failed: {name}");
}

pub async fn patch(api: &Client, path: &str, body: Value) -> Answer {
    api.request(Method::PATCH, path).json(&body).answer().await
}

pub async fn put_secret(api: &Client, name: &str, value: &str) -> Answer {
    api.request(Method::PUT, &format!("/v1/secrets/{name}")).body(value.to_owned()).answer().await
}

/// Applies documents together, which must start a job.
pub async fn apply(api: &Client, documents: &[Value]) {
    api.post("/v1/apply", &json!(documents)).await.expect(202);
}

/// Applies a team, a template or a hook, and gives its receipt.
pub async fn define(api: &Client, definition: &Value) -> Value {
    let applied = api.post("/v1/apply", &json!([definition])).await.expect(200);
    assert_eq!(list(&applied["items"]).len(), 1, "{applied}");
    applied["items"][0].clone()
}

#[track_caller]
pub fn job_id(receipt: &Value) -> String {
    text(&receipt["job"]["id"]).to_owned()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[track_caller]
pub fn time(value: &Value) -> DateTime<Utc> {
    text(value).parse().unwrap()
}

#[track_caller]
pub fn assert_contains(whole: &str, part: &str) {
    assert!(whole.contains(part), "{part:?} is not in {whole:?}");
}

/// A small GKE cluster, with `spec` merged over its own.
pub fn small_cluster(name: &str, spec: Value) -> Value {
    merged(&gke_cluster(name, json!({})), json!({ "spec": spec }))
}

/// A template of one small cluster, whose parameters are `nodes`, `ttl` and `note`.
pub fn gke_template(name: &str) -> Value {
    let pools = json!({ "main": { "sizePerZone": { "max": "${params.nodes}" } } });
    let cluster = merged(
        &gke_cluster("${instance.name}", json!({ "location": "europe-west1-b", "nodePools": pools })),
        json!({ "metadata": { "annotations": { "note": "${params.note}" } }, "spec": { "ttl": "${params.ttl}" } }),
    );
    let parameters = json!({
        "nodes": { "type": "integer", "default": 2 },
        "ttl": { "type": "string", "default": "1h" },
        "note": { "type": "string", "default": "none" },
    });
    document("Template", name, json!({ "parameters": parameters, "documents": [cluster] }))
}
