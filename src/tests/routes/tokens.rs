//! Tokens, and what their roles allow.

use std::time::Duration;

use http::Method;
use serde_json::json;

use super::support::{assert_contains, error_at, error_paths, exactly, text};
use crate::tests::app::TestApp;
use crate::tests::client::Sending;
use crate::tests::specs::eks_cluster;

#[tokio::test]
async fn a_token_expires() {
    let app = TestApp::start().await;
    let wanted = json!({ "name": "ci", "team": "shop", "role": "viewer", "ttl": "1s" });
    let made = app.admin.post("/v1/tokens", &wanted).await.expect(201);
    let holder = app.admin.with_token(Some(text(&made["token"])));

    app.advance(Duration::from_secs(1)).await;
    let refusal = holder.get("/v1/clusters").await.problem(401);
    assert_contains(text(&refusal["detail"]), "expired");
    assert_eq!(app.admin.read(&format!("/v1/tokens/{}", text(&made["id"]))).await["state"], "expired");
}

#[tokio::test]
async fn the_configured_token_cannot_be_revoked() {
    let app = TestApp::start().await;
    let mut tokens = app.admin.items("/v1/tokens").await;
    tokens.retain(|token| token["configured"].as_bool().unwrap());
    let [configured] = exactly(tokens);
    let refusal = app.admin.delete(&format!("/v1/tokens/{}", text(&configured["id"]))).await.problem(409);
    assert_eq!(refusal["code"], "protected");
}

#[tokio::test]
async fn a_bad_request_for_a_token_gets_all_its_errors() {
    let app = TestApp::start().await;
    let wanted = json!({ "name": "github:someone", "team": "a/b", "role": "viewer", "ttl": "20years" });
    assert_eq!(error_paths(&app.admin.post("/v1/tokens", &wanted).await), ["name", "team", "ttl"]);

    let message = error_at(&app.admin.post("/v1/tokens", &json!({ "name": "ci", "role": "owner" })).await, "");
    for role in ["viewer", "developer", "operator", "admin"] {
        assert_contains(&message, role);
    }
}

#[tokio::test]
async fn head_needs_what_get_needs() {
    let app = TestApp::start().await;
    let stranger = app.admin.with_token(None);
    let viewer = app.admin.as_role("viewer", "shop").await;
    for (who, client, path, status) in [
        ("a stranger", &stranger, "/v1/clusters", 401),
        ("a viewer", &viewer, "/v1/clusters", 200),
        ("a viewer", &viewer, "/v1/tokens", 403),
    ] {
        assert_eq!(client.request(Method::HEAD, path).answer().await.status, status, "{who} at {path}");
    }
}

#[tokio::test]
async fn admin_credentials_need_an_operator() {
    let app = TestApp::start().await;
    let operator = app.admin.as_role("operator", "shop").await;
    let developer = app.admin.as_role("developer", "shop").await;
    operator.submit(&eks_cluster("entered", json!({}))).await;

    // A request that is allowed gets as far as the cluster, which is never ready here.
    for (who, client, role, status, code) in [
        ("a developer", &developer, "view", 409, "not-ready"),
        ("a developer", &developer, "edit", 409, "not-ready"),
        ("a developer", &developer, "admin", 403, "forbidden"),
        ("an operator", &operator, "admin", 409, "not-ready"),
    ] {
        let answer = client.post("/v1/clusters/entered/credentials", &json!({ "role": role })).await;
        assert_eq!(answer.status, status, "{who} asks for {role}: {}", answer.text);
        assert_eq!(answer.problem(status)["code"], code, "{who} asks for {role}");
    }
}
