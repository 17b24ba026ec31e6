//! Writing, reading and listing documents.

use http::Method;
use serde_json::{Value, json};

use super::support::{apply, assert_contains, text, texts_at, yaml};
use crate::tests::app::TestApp;
use crate::tests::client::{Sending, path_of};
use crate::tests::specs::{eks_cluster, merged, mesh};

fn labelled_cluster(name: &str, labels: Value) -> Value {
    merged(&eks_cluster(name, json!({})), json!({ "metadata": { "labels": labels } }))
}

fn tagged_by(cluster: &Value, writer: &str) -> Value {
    merged(cluster, json!({ "spec": { "tags": { "by": writer } } }))
}

#[tokio::test]
async fn a_write_answers_with_its_job() {
    let app = TestApp::start().await;
    let receipt = app.admin.put("/v1/clusters/first", &eks_cluster("first", json!({}))).await.expect(202);
    assert_eq!(receipt["kind"], "Cluster");
    assert_eq!(receipt["name"], "first");
    assert_eq!(receipt["generation"], 1);
    assert_eq!(receipt["job"]["state"], "queued");
    let job = format!("/v1/jobs/{}", text(&receipt["job"]["id"]));
    assert_eq!(receipt["job"]["url"], job);
    assert_eq!(app.admin.read(&job).await["name"], "first");
}

#[tokio::test]
async fn get_gives_the_spec_as_sent_and_can_be_sent_back() {
    let app = TestApp::start().await;
    let documents = [labelled_cluster("round", json!({ "tier": "gold" })), mesh("round", "round", json!({}))];
    let applied = apply(&app.admin, &documents).await.expect(202);
    let jobs = texts_at(applied["items"].as_array().unwrap(), "/job/id");
    assert_eq!(jobs.len(), documents.len());

    for (sent, job) in documents.iter().zip(jobs) {
        let path = path_of(sent);
        let stored = app.admin.read(&path).await;
        assert_eq!(stored["spec"], sent["spec"], "{path}");
        for (field, value) in sent["metadata"].as_object().unwrap() {
            assert_eq!(stored["metadata"].get(field), Some(value), "{path}: {field}");
        }
        assert_eq!(stored["status"]["phase"], "Provisioning", "{path}");

        let as_json = app.admin.put(&path, &stored).await.expect(200);
        let as_yaml = app.admin.send_yaml(Method::PUT, &path, yaml(&stored)).await.expect(200);
        assert_eq!(as_json["job"]["id"], job, "{path}");
        assert_eq!(as_yaml["job"]["id"], job, "{path}");
        assert_eq!(app.admin.read(&path).await["metadata"], stored["metadata"], "{path}");
    }
}

#[tokio::test]
async fn put_replaces_and_supersedes() {
    let app = TestApp::start().await;
    let first = app.admin.submit(&eks_cluster("replaced", json!({}))).await;
    let untagged = eks_cluster("replaced", json!({ "tags": null }));
    assert_ne!(app.admin.submit(&untagged).await, first);

    let stored = app.admin.read("/v1/clusters/replaced").await;
    assert_eq!(stored["spec"], untagged["spec"]);
    assert_eq!(stored["metadata"]["generation"], 2);
    assert_eq!(app.admin.read(&format!("/v1/jobs/{first}")).await["state"], "cancelled");
}

#[tokio::test]
async fn patch_merges() {
    let app = TestApp::start().await;
    let cluster = eks_cluster("patched", json!({}));
    app.admin.submit(&cluster).await;
    let spec = json!({ "tags": { "purpose": null, "owner": "web" }, "eks": { "addons": { "coredns": null } } });
    let change = json!({ "spec": spec });
    let patch = |path: &str| {
        app.admin.request(Method::PATCH, path).header("content-type", "application/merge-patch+json").json(&change)
    };

    assert_eq!(patch("/v1/clusters/patched").answer().await.expect(202)["generation"], 2);
    assert_eq!(app.admin.read("/v1/clusters/patched").await["spec"], merged(&cluster["spec"], spec));
    patch("/v1/clusters/nowhere").answer().await.problem(404);
}

#[tokio::test]
async fn post_creates_but_never_overwrites() {
    let app = TestApp::start().await;
    let cluster = eks_cluster("posted", json!({}));
    app.admin.post("/v1/clusters", &cluster).await.expect(202);
    app.admin.post("/v1/clusters", &eks_cluster("posted", json!({ "tags": null }))).await.problem(409);
    assert_eq!(app.admin.read("/v1/clusters/posted").await["spec"], cluster["spec"]);
}

#[tokio::test]
async fn a_stale_generation_or_uid_is_refused() {
    let app = TestApp::start().await;
    let path = "/v1/clusters/guarded";
    app.admin.submit(&eks_cluster("guarded", json!({}))).await;
    app.admin.submit(&eks_cluster("other", json!({}))).await;
    let read = app.admin.read(path).await;
    app.admin.put(path, &tagged_by(&read, "first")).await.expect(202);
    app.admin.put(path, &tagged_by(&read, "second")).await.problem(409);

    let (current, other) = (app.admin.read(path).await, app.admin.read("/v1/clusters/other").await);
    let with_other_uid = merged(&current, json!({ "metadata": { "uid": other["metadata"]["uid"] } }));
    app.admin.put(path, &with_other_uid).await.problem(409);
    assert_eq!(app.admin.read(path).await["spec"]["tags"]["by"], "first");
}

#[tokio::test]
async fn a_stale_etag_is_refused() {
    let app = TestApp::start().await;
    let (path, cluster) = ("/v1/clusters/tagged", eks_cluster("tagged", json!({})));
    app.admin.submit(&cluster).await;
    let read = app.admin.get(path).await;
    let if_unchanged = |method: Method| app.admin.request(method, path).header("if-match", read.header("etag"));

    if_unchanged(Method::PUT).json(&tagged_by(&cluster, "first")).answer().await.expect(202);
    if_unchanged(Method::PUT).json(&tagged_by(&cluster, "second")).answer().await.problem(412);
    if_unchanged(Method::DELETE).answer().await.problem(412);
    assert_eq!(app.admin.read(path).await["spec"]["tags"]["by"], "first");
}

#[tokio::test]
async fn lists_page_and_filter_by_label() {
    let app = TestApp::start().await;
    let names = ["page-0", "page-1", "page-2", "page-3", "page-4"];
    apply(&app.admin, &names.map(|name| labelled_cluster(name, json!({ "batch": "paged" })))).await.expect(202);
    app.admin.submit(&labelled_cluster("page-other", json!({ "batch": "other" }))).await;

    let paged = "/v1/clusters?label=batch%3Dpaged&limit=2";
    let first = app.admin.read(paged).await;
    assert_eq!(first["items"].as_array().unwrap().len(), 2);
    assert!(!text(&first["nextCursor"]).is_empty());
    assert_eq!(texts_at(&app.admin.items(paged).await, "/metadata/name"), names);
    assert!(app.admin.items("/v1/clusters?label=batch%3Dnone").await.is_empty());
    assert_eq!(app.admin.items("/v1/jobs?limit=2").await, app.admin.items("/v1/jobs").await);
}

#[tokio::test]
async fn a_member_can_be_deleted_only_after_its_mesh() {
    let app = TestApp::start().await;
    apply(&app.admin, &[eks_cluster("member", json!({})), mesh("holder", "member", json!({}))]).await.expect(202);
    let refusal = app.admin.delete("/v1/clusters/member").await.problem(409);
    assert_contains(text(&refusal["detail"]), "holder");

    app.admin.delete("/v1/meshes/holder").await.expect(202);
    app.admin.delete("/v1/clusters/member").await.expect(202);
    assert_eq!(app.admin.read("/v1/clusters/member").await["status"]["phase"], "Deleting");
}

#[tokio::test]
async fn an_object_that_is_being_deleted_takes_no_write() {
    let app = TestApp::start().await;
    let cluster = eks_cluster("leaving", json!({}));
    app.admin.submit(&cluster).await;
    app.admin.delete("/v1/clusters/leaving").await.expect(202);
    app.admin.put("/v1/clusters/leaving", &cluster).await.problem(409);
}

#[tokio::test]
async fn a_cluster_that_is_not_there_yet_gives_no_access() {
    let app = TestApp::start().await;
    app.admin.submit(&eks_cluster("early", json!({}))).await;
    app.admin.get("/v1/clusters/early/kubeconfig").await.problem(409);
    app.admin.post("/v1/clusters/early/credentials", &json!({ "role": "view" })).await.problem(409);
}
