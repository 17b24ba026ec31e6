//! Bad input gets one answer that lists every error, and stores nothing.

use http::Method;
use serde_json::json;

use super::support::{apply, assert_contains, error_at, error_paths, patch, with_query, yaml};
use crate::tests::app::TestApp;
use crate::tests::specs::{eks_cluster, merged, mesh};

async fn assert_nothing_is_stored(app: &TestApp) {
    for list in ["/v1/clusters", "/v1/meshes", "/v1/jobs"] {
        let found = app.admin.items(list).await;
        assert!(found.is_empty(), "{list} has {found:?}");
    }
}

#[tokio::test]
async fn every_error_is_listed_at_once() {
    let app = TestApp::start().await;
    let eks = json!({
        "adons": {},
        "network": { "create": { "cidr": "10.0.0.0/33", "zones": "three" } },
        "managedNodeGroups": { "initial": { "size": { "min": 9 } } },
    });
    let errors = app.admin.put("/v1/clusters/shop", &eks_cluster("shop", json!({ "eks": eks }))).await.errors();
    for path in ["spec.eks.adons", "spec.eks.network.create.cidr", "spec.eks.network.create.zones"] {
        assert!(errors.contains_key(path), "no error at {path}: {errors:?}");
    }
    assert!(errors.keys().any(|path| path.starts_with("spec.eks.managedNodeGroups.initial.size")), "{errors:?}");
    assert_nothing_is_stored(&app).await;
}

#[tokio::test]
async fn a_mistyped_field_gets_a_suggestion() {
    let app = TestApp::start().await;
    let cluster = eks_cluster("shop", json!({ "eks": { "region": null, "regoin": "us-west-2" } }));
    let message = error_at(&app.admin.put("/v1/clusters/shop", &cluster).await, "spec.eks.regoin");
    assert_contains(&message, "did you mean \"region\"");
    assert_nothing_is_stored(&app).await;
}

#[tokio::test]
async fn a_wrong_choice_lists_the_right_ones() {
    let app = TestApp::start().await;
    let spec = json!({ "members": { "shop": { "gateways": { "istio-ingress": { "scheme": "public" } } } } });
    let answer = apply(&app.admin, &[eks_cluster("shop", json!({})), mesh("shop", "shop", spec)]).await;
    let message = error_at(&answer, "spec.members.shop.gateways.istio-ingress.scheme");
    assert_contains(&message, "internet-facing");
    assert_contains(&message, "internal");
    assert_nothing_is_stored(&app).await;
}

#[tokio::test]
async fn apply_takes_all_documents_or_none() {
    let app = TestApp::start().await;
    let answer = apply(&app.admin, &[eks_cluster("shop", json!({})), mesh("shop", "nowhere", json!({}))]).await;
    assert_eq!(error_paths(&answer), ["spec.members.nowhere"]);
    assert_nothing_is_stored(&app).await;
}

#[tokio::test]
async fn errors_of_several_documents_come_together() {
    let app = TestApp::start().await;
    let cluster = eks_cluster("shop", json!({ "verison": "1.35" }));
    let answer = apply(&app.admin, &[cluster, mesh("shop", "shop", json!({ "accessLogs": "loud" }))]).await;
    assert_eq!(error_paths(&answer), ["spec.accessLogs", "spec.verison"]);
    assert_nothing_is_stored(&app).await;
}

#[tokio::test]
async fn an_error_has_its_path() {
    let app = TestApp::start().await;
    for (change, path) in [
        (json!({ "apiVersion": "meshwright/v9" }), "apiVersion"),
        (json!({ "kind": "Mesh" }), "kind"),
        (json!({ "metadata": { "name": "other" } }), "metadata.name"),
        (json!({ "spec": { "version": null } }), "spec.version"),
        (json!({ "spec": { "eks": { "region": null } } }), "spec.eks.region"),
    ] {
        let answer = app.admin.put("/v1/clusters/shop", &merged(&eks_cluster("shop", json!({})), change)).await;
        assert_eq!(answer.status, 422, "{path}: {}", answer.text);
        error_at(&answer, path);
        assert_nothing_is_stored(&app).await;
    }
}

#[tokio::test]
async fn a_name_must_be_a_dns_label() {
    let app = TestApp::start().await;
    error_at(&app.admin.post("/v1/clusters", &eks_cluster("My Shop", json!({}))).await, "metadata.name");
    assert_nothing_is_stored(&app).await;
}

#[tokio::test]
async fn what_is_no_document_is_refused() {
    let app = TestApp::start().await;
    let bodies: [&'static [u8]; 5] = [b"", b"just words", b"[1, 2]", b"spec: {unclosed", b"\xff\xfe\x00"];
    for body in bodies {
        let answer = app.admin.send_yaml(Method::POST, "/v1/apply", body).await;
        assert_eq!(answer.status, 422, "'{}': {}", body.escape_ascii(), answer.text);
        assert!(!answer.errors().is_empty(), "'{}' has no errors", body.escape_ascii());
        assert_nothing_is_stored(&app).await;
    }
}

#[tokio::test]
async fn an_unquoted_version_keeps_its_trailing_zero() {
    let app = TestApp::start().await;
    let body = yaml(&eks_cluster("zero", json!({ "version": "VERSION" }))).replace("VERSION", "1.30");
    assert_contains(&body, "version: 1.30");
    // Whether 1.30 is still offered is for the job to find out from the cloud.
    app.admin.send_yaml(Method::PUT, "/v1/clusters/zero", body).await.expect(202);
    assert_eq!(app.admin.read("/v1/clusters/zero").await["spec"]["version"], "1.30");
}

#[tokio::test]
async fn a_bad_patch_leaves_the_object_as_it_was() {
    let app = TestApp::start().await;
    app.admin.submit(&eks_cluster("kept", json!({}))).await;
    let before = app.admin.read("/v1/clusters/kept").await;
    let change = json!({ "spec": { "eks": { "network": { "create": { "zones": 0 } } } } });
    error_at(&patch(&app.admin, "/v1/clusters/kept", &change).await, "spec.eks.network.create.zones");
    assert_eq!(app.admin.read("/v1/clusters/kept").await, before);
}

#[tokio::test]
async fn a_cluster_is_in_one_mesh_at_most() {
    let app = TestApp::start().await;
    apply(&app.admin, &[eks_cluster("taken", json!({})), mesh("earlier", "taken", json!({}))]).await.expect(202);
    let answer = app.admin.put("/v1/meshes/later", &mesh("later", "taken", json!({}))).await;
    assert_contains(&error_at(&answer, "spec.members.taken"), "earlier");
    app.admin.get("/v1/meshes/later").await.problem(404);
}

#[tokio::test]
async fn a_request_for_credentials_gets_all_its_errors() {
    let app = TestApp::start().await;
    let wanted = json!({ "role": "owner", "namespaces": ["web", "../other"], "ttl": "1m" });
    let answer = app.admin.post("/v1/clusters/shop/credentials", &wanted).await;
    assert_eq!(error_paths(&answer), ["namespaces[1]", "role", "ttl"]);
}

#[tokio::test]
async fn a_time_far_away_is_no_fault_of_the_service() {
    let app = TestApp::start().await;
    app.admin.submit(&eks_cluster("brief", json!({ "ttl": "1h" }))).await;
    for time in ["-200000-01-01T00:00:00Z", "0000-01-01T00:00:00Z", "+262142-12-31T23:59:60Z"] {
        for parameter in ["since", "until"] {
            let answer = app.admin.get(&with_query("/v1/audit", &[(parameter, time)])).await;
            assert!(matches!(answer.status, 200 | 400), "{parameter} {time}: {answer:?}");
        }
        let answer = app.admin.post("/v1/clusters/brief/extend", &json!({ "expiresAt": time })).await;
        assert!(matches!(answer.status, 200 | 422), "expiresAt {time}: {answer:?}");
    }
}

#[tokio::test]
async fn a_duration_without_end_is_refused() {
    let app = TestApp::start().await;
    app.admin.submit(&eks_cluster("brief", json!({ "ttl": "1h" }))).await;
    for ttl in ["18446744073709551615s", "300000years"] {
        let extended = app.admin.post("/v1/clusters/brief/extend", &json!({ "ttl": ttl })).await;
        let patched = patch(&app.admin, "/v1/clusters/brief", &json!({ "spec": { "ttl": ttl } })).await;
        for (answer, path) in [(extended, "ttl"), (patched, "spec.ttl")] {
            assert_eq!(answer.status, 422, "{path} {ttl}: {}", answer.text);
            assert!(answer.errors().contains_key(path), "{path} {ttl}: {}", answer.text);
        }
    }
}
