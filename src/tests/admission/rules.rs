//! The rules that span objects: a mesh's members, and a cluster's name in the cloud.

use serde_json::json;

use super::helpers::{apply, assert_contains, patch};
use crate::tests::app::TestApp;
use crate::tests::specs::{eks_cluster, merged, mesh};

#[tokio::test]
async fn a_mistyped_member_gets_a_suggestion() {
    let app = TestApp::start().await;
    let api = &app.admin;
    api.submit(&eks_cluster("warehouse", json!({}))).await;
    let errors = api.post("/v1/meshes", &mesh("typo", "warehuose", json!({}))).await.errors();
    assert_contains(&errors["spec.members.warehuose"], "did you mean warehouse");
}

#[tokio::test]
async fn a_cluster_that_is_being_deleted_cannot_join() {
    let app = TestApp::start().await;
    let api = &app.admin;
    api.submit(&eks_cluster("going", json!({}))).await;
    api.delete("/v1/clusters/going").await.expect(202);
    let errors = api.post("/v1/meshes", &mesh("late", "going", json!({}))).await.errors();
    assert_contains(&errors["spec.members.going"], "deleted");
}

#[tokio::test]
async fn a_member_cannot_be_edited_out_of_its_meshs_range() {
    let app = TestApp::start().await;
    let api = &app.admin;
    apply(api, &[eks_cluster("ranged", json!({})), mesh("strict", "ranged", json!({}))]).await;
    let errors = patch(api, "/v1/clusters/ranged", json!({ "spec": { "version": "1.30" } })).await.errors();
    assert_contains(&errors["spec.version"], "strict");
}

#[tokio::test]
async fn a_dropped_member_can_be_deleted_but_cannot_join_another_mesh_yet() {
    let app = TestApp::start().await;
    let api = &app.admin;
    let [dropped, successor] = ["dropped", "successor"].map(|name| eks_cluster(name, json!({})));
    apply(api, &[dropped, successor, mesh("moving", "dropped", json!({}))]).await;
    assert_eq!(api.read("/v1/clusters/dropped").await["status"]["mesh"], "moving");

    api.submit(&mesh("moving", "successor", json!({}))).await;
    let errors = api.post("/v1/meshes", &mesh("next", "dropped", json!({}))).await.errors();
    assert_contains(&errors["spec.members.dropped"], "moving");
    api.delete("/v1/clusters/dropped").await.expect(202);
}

#[tokio::test]
async fn a_cloud_name_is_taken_only_in_its_region() {
    let app = TestApp::start().await;
    let api = &app.admin;
    api.submit(&eks_cluster("original", json!({}))).await;
    let duplicate = eks_cluster("duplicate", json!({ "cloudName": "original" }));
    let errors = api.post("/v1/clusters", &duplicate).await.errors();
    assert_contains(&errors["spec.cloudName"], "original");
    api.submit(&merged(&duplicate, json!({ "spec": { "eks": { "region": "eu-west-1" } } }))).await;
}
