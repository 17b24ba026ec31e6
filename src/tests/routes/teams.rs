//! What keeps teams apart, beyond the routes that `tests/e2e/test_access_walk.py` tries one by one.

use http::Method;
use serde_json::{Value, json};

use super::support::{assert_contains, assert_lacks, error_at, patch, put_text, texts_at, yaml};
use crate::tests::app::TestApp;
use crate::tests::client::{Client, Sending};
use crate::tests::specs::{document, eks_cluster, merged, mesh};

/// Those of the teams shop and bank.
async fn operators(app: &TestApp) -> (Client, Client) {
    (app.admin.as_role("operator", "shop").await, app.admin.as_role("operator", "bank").await)
}

fn of_team(team: &str, document: &Value) -> Value {
    merged(document, json!({ "metadata": { "team": team } }))
}

async fn cluster_names(client: &Client) -> Vec<String> {
    texts_at(&client.items("/v1/clusters").await, "/metadata/name")
}

/// Why a mesh of the team bank cannot have this member.
async fn member_error(client: &Client, member: &str) -> String {
    let answer = client.put("/v1/meshes/grab", &of_team("bank", &mesh("grab", member, json!({})))).await;
    error_at(&answer, &format!("spec.members.{member}"))
}

#[tokio::test]
async fn an_object_belongs_to_its_makers_team_and_only_an_admin_chooses_another() {
    let app = TestApp::start().await;
    let (shop, bank) = operators(&app).await;
    let job = shop.submit(&eks_cluster("own", json!({}))).await;
    assert_eq!(shop.read("/v1/clusters/own").await["metadata"]["team"], "shop");

    let gift = of_team("bank", &eks_cluster("gift", json!({})));
    shop.put("/v1/clusters/gift", &gift).await.problem(403);
    shop.put("/v1/clusters/gift?dryRun=true", &gift).await.problem(403);
    patch(&shop, "/v1/clusters/own", &json!({ "metadata": { "team": "bank" } })).await.problem(403);
    app.admin.submit(&gift).await;

    assert_eq!(cluster_names(&shop).await, ["own"]);
    assert_eq!(cluster_names(&bank).await, ["gift"]);
    assert_eq!(cluster_names(&app.admin).await, ["gift", "own"]);
    assert_eq!(texts_at(&app.admin.items("/v1/jobs?name=own").await, "/id"), [job]);
    assert!(bank.items("/v1/jobs?name=own").await.is_empty());
}

#[tokio::test]
async fn a_precondition_tells_nothing_of_another_teams_object() {
    let app = TestApp::start().await;
    let (shop, bank) = operators(&app).await;
    let (path, cluster) = ("/v1/clusters/guarded", eks_cluster("guarded", json!({})));
    shop.submit(&cluster).await;
    let read = shop.get(path).await;

    let put_if = |tag: &str| bank.request(Method::PUT, path).header("if-match", tag).json(&cluster);
    let matching = put_if(read.header("etag")).answer().await;
    let other = put_if("\"other\"").answer().await;
    assert_eq!(matching.text, other.text);
    assert_eq!(matching.problem(409)["code"], "already-exists");
    assert_lacks(&matching.text, "shop");
}

#[tokio::test]
async fn a_mesh_takes_only_its_own_teams_clusters() {
    let app = TestApp::start().await;
    let (shop, bank) = operators(&app).await;
    shop.submit(&eks_cluster("payments", json!({}))).await;

    let of_unknown = member_error(&bank, "unheard").await;
    assert_eq!(member_error(&bank, "payments").await, of_unknown.replace("unheard", "payments"));
    assert_lacks(&member_error(&bank, "paymenst").await, "payments");
    assert_contains(&member_error(&app.admin, "payments").await, "belongs to team shop");
    shop.submit(&mesh("payments", "payments", json!({}))).await;
    assert_lacks(&member_error(&bank, "payments").await, "mesh");
}

#[tokio::test]
async fn a_clash_of_cloud_names_does_not_name_another_teams_cluster() {
    let app = TestApp::start().await;
    let (shop, bank) = operators(&app).await;
    shop.submit(&eks_cluster("takeover-plan", json!({ "cloudName": "prod" }))).await;
    let second = eks_cluster("second", json!({ "cloudName": "prod" }));
    assert_contains(&error_at(&shop.put("/v1/clusters/second", &second).await, "spec.cloudName"), "takeover-plan");
    assert_lacks(&error_at(&bank.put("/v1/clusters/second", &second).await, "spec.cloudName"), "takeover-plan");
}

#[tokio::test]
async fn a_team_refers_only_to_its_own_secrets() {
    let app = TestApp::start().await;
    let (shop, bank) = operators(&app).await;
    put_text(&shop, "/v1/secrets/lab", "not a kubeconfig").await.expect(200);
    let lab = document("Cluster", "lab", json!({ "external": { "secretRef": "lab" } }));

    // Only a secret that was found can be refused for what it holds.
    for (case, client, cluster, start) in [
        ("shop", &shop, lab.clone(), "the secret lab "),
        ("an admin for shop", &app.admin, of_team("shop", &lab), "the secret lab "),
        ("bank", &bank, lab.clone(), "the team bank has no secret"),
        ("an admin for bank", &app.admin, of_team("bank", &lab), "the team bank has no secret"),
    ] {
        let answer = client.put("/v1/clusters/lab", &cluster).await;
        assert_eq!(answer.status, 422, "{case}: {}", answer.text);
        let message = error_at(&answer, "spec.external.secretRef");
        assert!(message.starts_with(start), "{case}: {message}");
    }
}

#[tokio::test]
async fn a_set_is_one_teams() {
    let app = TestApp::start().await;
    let (shop, bank) = operators(&app).await;
    for (client, name, touched) in
        [(&shop, "first", vec!["first"]), (&bank, "second", vec!["second"]), (&shop, "third", vec!["third", "first"])]
    {
        let request = client.request(Method::POST, "/v1/apply?set=infra&prune=true&allowDestructive=true");
        let applied = request.body(yaml(&eks_cluster(name, json!({})))).answer().await.expect(202);
        assert_eq!(texts_at(applied["items"].as_array().unwrap(), "/name"), touched, "applying {name}");
    }
}

#[tokio::test]
async fn an_admin_acts_as_one_teams_operator_and_nobody_else_changes_team() {
    let app = TestApp::start().await;
    let (shop, bank) = operators(&app).await;
    put_text(&app.admin, "/v1/secrets/handed?asTeam=bank", "value").await.expect(200);
    assert_eq!(bank.read("/v1/secrets/handed").await["name"], "handed");
    shop.submit(&eks_cluster("hidden", json!({}))).await;
    app.admin.get("/v1/clusters/hidden?asTeam=bank").await.problem(404);
    app.admin.get("/v1/tokens?asTeam=bank").await.problem(403);

    bank.get("/v1/clusters?asTeam=shop").await.problem(403);
    let viewer = app.admin.as_role("viewer", "bank").await;
    assert_eq!(viewer.read("/v1/whoami?asTeam=bank").await["role"], "viewer");
    for query in ["asTeam=shop&asTeam=bank", "asTeam=", "asTeam=a/b"] {
        app.admin.get(&format!("/v1/clusters?{query}")).await.problem(400);
    }
}
