//! Which writes to one object start a job, and which are refused.

use serde_json::json;

use super::helpers::{case, job_id, patch};
use crate::tests::app::TestApp;
use crate::tests::specs::eks_cluster;

const SHOP: &str = "/v1/clusters/shop";

#[tokio::test]
async fn a_mistyped_dry_run_applies_nothing() {
    let app = TestApp::start().await;
    let (api, cluster) = (&app.admin, eks_cluster("shop", json!({})));
    for query in ["dryrun=true", "dry_run=true", "dryRun", "dryRun=yes", "dryRun=true&dryRun=false"] {
        case(query, async {
            api.post(&format!("/v1/apply?{query}"), &cluster).await.problem(400);
            api.get(SHOP).await.problem(404);
        })
        .await;
    }
}

#[tokio::test]
async fn labels_alone_start_no_job() {
    let app = TestApp::start().await;
    let api = &app.admin;
    let job = api.submit(&eks_cluster("shop", json!({}))).await;
    let before = api.get(SHOP).await;

    let labels = json!({ "metadata": { "labels": { "colour": "teal", "size": "s" } } });
    let receipt = patch(api, SHOP, labels).await.expect(200);
    assert_eq!(receipt["outcome"], "relabelled");
    assert_eq!(receipt["generation"], 1);
    assert_eq!(job_id(&receipt), job);
    let after = api.get(SHOP).await;
    assert_ne!(after.header("etag"), before.header("etag"));

    assert_eq!(api.items("/v1/clusters?label=colour=teal&label=size=s").await.len(), 1);
    assert!(api.items("/v1/clusters?label=colour=teal,size=l").await.is_empty());
    let jobs = api.items("/v1/jobs?label=colour=teal").await;
    assert_eq!(jobs.len(), 1);
    assert_eq!(jobs[0]["id"], job);
}

#[tokio::test]
async fn a_repeated_write_restarts_only_a_stopped_job() {
    let app = TestApp::start().await;
    let (api, cluster) = (&app.admin, eks_cluster("shop", json!({})));
    for method in ["PUT", "DELETE"] {
        let repeat = async || if method == "PUT" { api.put(SHOP, &cluster).await } else { api.delete(SHOP).await };
        case(method, async {
            let job = job_id(&repeat().await.expect(202));
            assert_eq!(job_id(&repeat().await.expect(200)), job);
            api.act(&format!("/v1/jobs/{job}/cancel")).await.expect(202);
            assert_eq!(api.read(SHOP).await["status"]["phase"], "Failed");

            let again = repeat().await.expect(202);
            assert_eq!(again["outcome"], "restarted");
            assert_eq!(again["generation"], 1);
            assert_eq!(api.act(&format!("/v1/jobs/{job}/retry")).await.problem(409)["code"], "job-outdated");
        })
        .await;
    }
}

#[tokio::test]
async fn a_delete_can_name_the_generation_it_means() {
    let app = TestApp::start().await;
    let api = &app.admin;
    api.submit(&eks_cluster("shop", json!({}))).await;
    assert_eq!(api.delete("/v1/clusters/shop?generation=2").await.problem(409)["code"], "stale");
    api.delete("/v1/clusters/shop?generation=1").await.expect(202);
}

#[tokio::test]
async fn an_action_queues_unless_the_object_is_being_deleted() {
    let app = TestApp::start().await;
    let api = &app.admin;
    for action in ["drift-check", "repair", "refresh"] {
        case(action, async {
            let (path, route) = (format!("/v1/clusters/{action}"), format!("/v1/clusters/{action}/{action}"));
            let first = api.submit(&eks_cluster(action, json!({}))).await;
            let job = job_id(&api.act(&route).await.expect(202));
            assert_eq!(api.read(&format!("/v1/jobs/{job}")).await["action"], action);
            assert_eq!(api.read(&format!("/v1/jobs/{first}")).await["state"], "queued");

            api.delete(&path).await.expect(202);
            assert_eq!(api.act(&route).await.problem(409)["code"], "deleting");
        })
        .await;
    }
}

#[tokio::test]
async fn the_team_cannot_change() {
    let app = TestApp::start().await;
    app.admin.submit(&eks_cluster("shop", json!({}))).await;
    let errors = patch(&app.admin, SHOP, json!({ "metadata": { "team": "other" } })).await.errors();
    assert!(errors.contains_key("metadata.team"), "{errors:?}");
}
