//! The limits on one request and on one token, and CORS.

use std::convert::Infallible;

use http::Method;
use meshwright_testing::eventually;
use reqwest::Body;
use serde_json::{Value, json};

use super::helpers::{assert_contains, case, list, put_secret};
use crate::tests::app::TestApp;
use crate::tests::client::{Answer, Client, Sending};
use crate::tests::specs::{eks_cluster, gke_cluster, merged};

async fn send(api: &Client, body: impl Into<Body>) -> Answer {
    // The server closes a connection whose body it has not read to the end, so none is kept for the next request.
    api.request(Method::POST, "/v1/apply").header("connection", "close").body(body).answer().await
}

/// The errors of a body that must be invalid, as JSON.
async fn refusal(api: &Client, body: String) -> String {
    let problem = send(api, body).await.problem(422);
    assert!(!list(&problem["errors"]).is_empty(), "{problem}");
    problem["errors"].to_string()
}

#[tokio::test]
async fn a_body_holds_two_mebibytes() {
    let app = TestApp::start().await;
    let api = &app.admin;
    let mut full = serde_saphyr::to_string(&eks_cluster("large", json!({}))).unwrap().into_bytes();
    full.resize(2 << 20, b'#');
    send(api, full.clone()).await.expect(202);

    let too_much = [full, b"#".to_vec()];
    send(api, too_much.concat()).await.problem(413);
    // In chunks, it has no length to be judged by beforehand.
    let chunks = futures::stream::iter(too_much.map(Ok::<Vec<u8>, Infallible>));
    send(api, Body::wrap_stream(chunks)).await.problem(413);
}

#[tokio::test]
async fn nesting_is_limited() {
    let app = TestApp::start().await;
    for (opening, closing) in [("[", "]"), ("{\"a\":", "}"), ("- ", "")] {
        let nested = |depth: usize| format!("{}1{}", opening.repeat(depth), closing.repeat(depth));
        case(opening, async {
            let at_the_limit = refusal(&app.admin, nested(32)).await;
            assert!(!at_the_limit.contains("nested"), "{at_the_limit}");
            assert_contains(&refusal(&app.admin, nested(33)).await, "nested more than 32 deep");
            refusal(&app.admin, nested(100_000)).await;
        })
        .await;
    }
}

#[tokio::test]
async fn nesting_is_limited_in_other_bodies() {
    let app = TestApp::start().await;
    app.admin.submit(&eks_cluster("deep", json!({}))).await;
    for (method, path) in [
        (Method::PATCH, "/v1/clusters/deep"),
        (Method::POST, "/v1/clusters/deep/credentials"),
        (Method::POST, "/v1/tokens"),
        (Method::POST, "/v1/meshes/deep/rotate"),
    ] {
        let answer = app.admin.request(method, path).body("{\"role\":".repeat(100_000)).answer().await;
        assert_eq!(answer.status, 422, "{path}: {}", answer.text);
        answer.problem(422);
    }
}

#[tokio::test]
async fn aliases_count_as_what_they_expand_to() {
    let app = TestApp::start().await;
    let mut levels = vec!["l0: &l0 x".to_owned()];
    for level in 1..12 {
        let aliases = vec![format!("*l{}", level - 1); 10].join(", ");
        levels.push(format!("l{level}: &l{level} [{aliases}]"));
    }
    assert_contains(&refusal(&app.admin, levels.join("\n")).await, "100000");

    let copies = format!("text: &text {}\ncopies: [*text, *text, *text, *text]", "x".repeat(1 << 20));
    assert_contains(&refusal(&app.admin, copies).await, "4 MiB");
}

#[tokio::test]
async fn a_request_holds_a_hundred_documents() {
    let app = TestApp::start().await;
    let documents = Vec::from_iter((0..101).map(|number| gke_cluster(&format!("many-{number}"), json!({}))));
    let yaml = serde_saphyr::to_string_multiple(documents.as_slice()).unwrap();
    assert_contains(&refusal(&app.admin, yaml).await, "more than 100 documents");
    assert_contains(&refusal(&app.admin, Value::Array(documents).to_string()).await, "more than 100 documents");
}

#[tokio::test]
async fn a_cluster_has_thirty_groups_of_a_sort() {
    let app = TestApp::start().await;
    let example: Value = serde_saphyr::from_str(include_str!("../../../examples/eks-self-managed.yaml")).unwrap();
    for (cluster, platform, field) in [
        (eks_cluster("managed", json!({})), "eks", "managedNodeGroups"),
        (merged(&example, json!({ "metadata": { "name": "self-managed" } })), "eks", "selfManagedNodeGroups"),
        (gke_cluster("pools", json!({})), "gke", "nodePools"),
    ] {
        let group = cluster["spec"][platform][field].as_object().unwrap().values().next().unwrap();
        let with_groups = |count: usize| {
            let mut changed = cluster.clone();
            changed["spec"][platform][field] =
                Value::from_iter((0..count).map(|number| (format!("group-{number}"), group.clone())));
            changed
        };
        case(field, async {
            assert_contains(&refusal(&app.admin, with_groups(31).to_string()).await, "at most 30");
            app.admin.submit(&with_groups(30)).await;
        })
        .await;
    }
}

#[tokio::test]
async fn each_token_has_its_own_request_rate() {
    let app = TestApp::with(|settings| settings.request_rate = 1).await;
    let (hasty, calm) = (app.admin.as_role("operator", "shop").await, app.admin.as_role("viewer", "shop").await);
    let mut answers = Vec::new();
    for number in 0..40 {
        answers.push(put_secret(&hasty, &format!("number-{number}"), "value").await);
    }
    for answer in &answers[..10] {
        answer.expect(200);
    }
    let refused = Vec::from_iter(answers.iter().filter(|answer| answer.status != 200));
    assert!(!refused.is_empty());
    for answer in &refused {
        assert_eq!(answer.problem(429)["code"], "too-many-requests");
        assert_eq!(answer.header("retry-after"), "1");
    }

    assert_eq!(calm.items("/v1/secrets").await.len(), 40 - refused.len());
    assert_eq!(app.admin.items("/v1/audit?actor=shop-operator&result=refused").await.len(), refused.len());
    wait_until_let_in(&hasty, "/v1/whoami").await;
}

#[tokio::test]
async fn each_token_holds_only_so_many_streams_open() {
    let app = TestApp::with(|settings| settings.max_streams = 2).await;
    let (watcher, other) = (app.admin.as_role("viewer", "default").await, app.admin.as_role("viewer", "default").await);
    let job = format!("/v1/jobs/{}", app.admin.submit(&eks_cluster("followed", json!({}))).await);
    let (events, wait) = (format!("{job}/events"), format!("{job}?wait=1ms"));

    let mut streams = Vec::new();
    for api in [&watcher, &watcher, &watcher, &other] {
        streams.push(api.request(Method::GET, &events).send().await.unwrap());
    }
    assert_eq!(Vec::from_iter(streams.iter().map(|stream| stream.status().as_u16())), [200, 200, 429, 200]);
    watcher.get(&wait).await.problem(429);
    watcher.get(&job).await.expect(200);

    drop(streams);
    wait_until_let_in(&watcher, &wait).await;
}

async fn wait_until_let_in(api: &Client, path: &str) {
    eventually("the token to be let in again", async || (api.get(path).await.status == 200).then_some(())).await;
}

#[tokio::test]
async fn cors_is_off_unless_configured() {
    let app = TestApp::start().await;
    let asking_first = (app.admin.with_token(None).request(Method::OPTIONS, "/v1/clusters/shop"))
        .header("access-control-request-method", "PUT")
        .header("access-control-request-headers", "authorization");
    for request in [asking_first, app.admin.request(Method::GET, "/v1/clusters")] {
        let answer = request.header("origin", "https://portal.example.com").answer().await;
        assert!(!answer.headers.keys().any(|name| name.as_str().starts_with("access-control-")), "{answer:?}");
    }
}
