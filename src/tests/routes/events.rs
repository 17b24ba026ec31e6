//! A job's server-sent events.

use http::Method;
use serde_json::{Value, json};

use super::support::text;
use crate::tests::app::TestApp;
use crate::tests::client::{Client, Sending};
use crate::tests::specs::gke_cluster;

/// The data of the events in the whole lines of `received`. The service writes each event's data on one line.
fn event_data(received: &[u8]) -> Vec<Value> {
    let lines = received.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
    lines.filter_map(|line| line.strip_prefix(b"data:")).map(|data| serde_json::from_slice(data).unwrap()).collect()
}

/// Hangs up once it has them, as the stream of a queued job never ends.
async fn first_events(client: &Client, job: &str, count: usize) -> Vec<Value> {
    let mut response = client.request(Method::GET, &format!("/v1/jobs/{job}/events")).send().await.unwrap();
    assert_eq!(response.status().as_u16(), 200);
    assert!(response.headers()["content-type"].to_str().unwrap().starts_with("text/event-stream"));
    let mut received: Vec<u8> = Vec::new();
    while event_data(&received).len() < count {
        received.extend_from_slice(&response.chunk().await.unwrap().expect("the stream goes on"));
    }
    event_data(&received).into_iter().take(count).collect()
}

#[tokio::test]
async fn a_jobs_first_events_are_the_job_and_its_steps_as_they_were_queued() {
    let app = TestApp::start().await;
    let (path, drift_check) = ("/v1/clusters/shop", "/v1/clusters/shop/drift-check");
    for (case, request) in [
        ("a write", app.admin.request(Method::PUT, path).json(&gke_cluster("shop", json!({})))),
        ("a drift check", app.admin.request(Method::POST, drift_check)),
        ("a delete", app.admin.request(Method::DELETE, path)),
    ] {
        let receipt = request.answer().await.expect(202);
        let job = text(&receipt["job"]["id"]);
        let mut queued = vec![app.admin.read(&format!("/v1/jobs/{job}")).await];
        queued.extend(app.admin.items(&format!("/v1/jobs/{job}/steps")).await);
        assert_eq!(first_events(&app.admin, job, queued.len()).await, queued, "{case}");
    }
    assert_eq!(app.admin.act(drift_check).await.problem(409)["code"], "deleting");
}
