//! Writes that arrive at the same time.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::{Value, json};

use super::helpers::{patch, text};
use crate::tests::app::TestApp;
use crate::tests::client::Answer;
use crate::tests::specs::{eks_cluster, mesh};

fn sorted_statuses(answers: &[Answer]) -> Vec<u16> {
    let mut statuses = Vec::from_iter(answers.iter().map(|answer| answer.status));
    statuses.sort_unstable();
    statuses
}

#[tokio::test]
async fn racing_writers_of_one_document_share_one_job() {
    let app = TestApp::start().await;
    let (api, cluster) = (&app.admin, eks_cluster("raced", json!({})));
    let answers = join_all((0..8).map(|_| api.put("/v1/clusters/raced", &cluster))).await;
    assert_eq!(sorted_statuses(&answers), [200, 200, 200, 200, 200, 200, 200, 202], "{answers:?}");
    assert_eq!(api.items("/v1/jobs?name=raced").await.len(), 1);
}

#[tokio::test]
async fn of_racing_claims_one_wins() {
    let app = TestApp::start().await;
    let api = &app.admin;
    api.submit(&eks_cluster("wanted", json!({}))).await;
    let meshes = Vec::from_iter((0..6).map(|number| mesh(&format!("suitor-{number}"), "wanted", json!({}))));
    let clusters =
        Vec::from_iter((0..6).map(|number| eks_cluster(&format!("alias-{number}"), json!({ "cloudName": "coveted" }))));
    for (claim, rivals) in [("a member", meshes), ("a name in the cloud", clusters)] {
        let answers = join_all(rivals.iter().map(|rival| api.post("/v1/apply", rival))).await;
        assert_eq!(sorted_statuses(&answers), [202, 422, 422, 422, 422, 422], "{claim}: {answers:?}");
    }
}

#[tokio::test]
async fn racing_patches_lose_nothing() {
    let app = TestApp::start().await;
    let (api, path) = (&app.admin, "/v1/clusters/shared");
    api.submit(&eks_cluster("shared", json!({ "tags": null }))).await;
    let tags = Vec::from_iter((0..8).map(|number| format!("tag-{number}")));

    let patches = tags.iter().map(|tag| patch(api, path, json!({ "spec": { "tags": { tag: "set" } } })));
    for answer in join_all(patches).await {
        answer.expect(202);
    }
    let all = Value::from_iter(tags.iter().map(|tag| (tag.as_str(), "set")));
    assert_eq!(api.read(path).await["spec"]["tags"], all);
    assert_eq!(api.items("/v1/jobs?name=shared&state=queued").await.len(), 1);
}

#[tokio::test]
async fn applies_in_opposite_orders_do_not_deadlock() {
    let app = TestApp::start().await;
    let (api, mut names) = (&app.admin, ["crossed-a", "crossed-b", "crossed-c"]);
    let mut batches = Vec::new();
    for round in ["0", "1", "2", "3", "4", "5"] {
        names.reverse();
        let clusters = names.map(|name| eks_cluster(name, json!({ "tags": { "round": round } })));
        batches.push(json!(clusters));
    }
    for answer in join_all(batches.iter().map(|batch| api.post("/v1/apply", batch))).await {
        answer.expect(202);
    }

    let mut rounds = BTreeSet::new();
    for name in names {
        let stored = api.read(&format!("/v1/clusters/{name}")).await;
        rounds.insert(text(&stored["spec"]["tags"]["round"]).to_owned());
    }
    assert_eq!(rounds.len(), 1, "{rounds:?}");
}
