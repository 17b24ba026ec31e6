//! What holds for every route: authentication, problem+json, request ids and the OpenAPI document.

use std::collections::BTreeSet;

use http::Method;
use regex_lite::Regex;
use serde_json::Value;

use super::support::text;
use crate::tests::app::TestApp;
use crate::tests::client::Sending;

const UNKNOWN_ID: &str = "00000000-0000-0000-0000-000000000001";

/// The method and path of each operation under `/v1`, with an id for each name and id in the path.
async fn operations(app: &TestApp) -> Vec<(Method, String)> {
    let document = app.admin.read("/openapi.json").await;
    let placeholder = Regex::new(r"\{[^}]+\}").unwrap();
    let mut found = Vec::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for method in [Method::GET, Method::PUT, Method::POST, Method::PATCH, Method::DELETE] {
            if path.starts_with("/v1/") && item.get(method.as_str().to_lowercase()).is_some() {
                found.push((method, placeholder.replace_all(path, UNKNOWN_ID).into_owned()));
            }
        }
    }
    assert!(found.contains(&(Method::POST, "/v1/apply".to_owned())), "{found:?}");
    found
}

#[tokio::test]
async fn the_committed_openapi_document_is_the_one_served() {
    let app = TestApp::start().await;
    let committed: Value = serde_json::from_str(include_str!("../../../openapi/openapi.json")).unwrap();
    let served = app.admin.read("/openapi.json").await;
    assert!(served == committed, "run ./dev docs; the difference is {:?}", json_patch::diff(&committed, &served));
}

#[tokio::test]
async fn every_operation_refuses_an_unknown_parameter() {
    let app = TestApp::start().await;
    for (method, path) in operations(&app).await {
        let answer = app.admin.request(method, &format!("{path}?dryrun=true")).answer().await;
        assert!(text(&answer.problem(400)["detail"]).contains("dryrun"), "{answer:?}");
    }
}

#[tokio::test]
async fn every_operation_needs_a_valid_token() {
    let app = TestApp::with(|settings| settings.anonymous_rate = 0).await;
    for (method, path) in operations(&app).await {
        for token in [None, Some("not-a-token")] {
            let answer = app.admin.with_token(token).request(method.clone(), &path).answer().await;
            assert_eq!(answer.status, 401, "with {token:?}: {answer:?}");
            answer.problem(401);
            assert!(answer.header("www-authenticate").starts_with("Bearer"), "with {token:?}: {answer:?}");
        }
    }
}

#[tokio::test]
async fn probes_need_no_token() {
    let app = TestApp::start().await;
    let stranger = app.admin.with_token(None);
    for path in ["/healthz", "/readyz", "/openapi.json", "/schema.json"] {
        let answer = stranger.get(path).await;
        assert_eq!(answer.status, 200, "{path}: {}", answer.text);
    }
}

#[tokio::test]
async fn errors_are_problems() {
    let app = TestApp::start().await;
    let (job, events) = (format!("/v1/jobs/{UNKNOWN_ID}"), format!("/v1/jobs/{UNKNOWN_ID}/events"));
    for (method, path, status) in [
        (Method::GET, "/v1/clusters/nowhere", 404),
        (Method::DELETE, "/v1/meshes/nowhere", 404),
        (Method::GET, "/v1/clusters/nowhere/kubeconfig", 404),
        (Method::GET, job.as_str(), 404),
        (Method::GET, events.as_str(), 404),
        (Method::GET, "/v1/nothing", 404),
        (Method::DELETE, "/v1/apply", 405),
        (Method::GET, "/v1/clusters?limit=many", 400),
        (Method::GET, "/v1/jobs?state=sleepy", 400),
        (Method::GET, "/v1/jobs/not-an-id", 404),
        (Method::GET, "/v1/clusters/a%00b", 404),
        (Method::GET, "/v1/jobs?name=a%00b", 400),
        (Method::PUT, "/v1/meshes", 405),
        (Method::GET, "/v1/clusters?limit=0", 400),
        (Method::GET, "/v1/clusters?label=tier", 400),
    ] {
        app.admin.request(method, path).answer().await.problem(status);
    }
}

#[tokio::test]
async fn a_body_that_is_too_large_is_a_problem() {
    let app = TestApp::start().await;
    let answer = app.admin.request(Method::POST, "/v1/apply").body("#".repeat(2 * 1024 * 1024 + 1)).answer().await;
    assert_eq!(answer.problem(413)["code"], "too-large");
}

#[tokio::test]
async fn every_answer_has_a_request_id() {
    let app = TestApp::start().await;
    let mut ids = BTreeSet::new();
    for path in ["/healthz", "/v1/jobs", "/nothing"] {
        ids.insert(app.admin.get(path).await.header("x-request-id").to_owned());
    }
    assert_eq!(ids.len(), 3, "{ids:?}");
}
