//! `/v1/apply?set=NAME&prune=true` and deletion protection. No worker runs, so a delete stays `Deleting`.

use http::Method;
use serde_json::{Value, json};

use super::helpers::{apply, assert_contains, list, patch, text};
use crate::tests::app::TestApp;
use crate::tests::client::{Answer, Client};
use crate::tests::specs::{eks_cluster, mesh, team};

fn cluster(name: &str) -> Value {
    eks_cluster(name, json!({}))
}

async fn send(api: &Client, query: &str, documents: &[&Value]) -> Answer {
    let yaml = serde_saphyr::to_string_multiple(documents).unwrap();
    api.send_yaml(Method::POST, &format!("/v1/apply?{query}"), yaml).await
}

/// The kind, name and outcome of each item.
fn outcomes(applied: &Value) -> Vec<[String; 3]> {
    let fields = ["kind", "name", "outcome"];
    list(&applied["items"]).iter().map(|item| fields.map(|field| text(&item[field]).to_owned())).collect()
}

/// The objects that are being deleted, clusters first.
async fn deleting(api: &Client) -> Vec<String> {
    let listed = [api.items("/v1/clusters").await, api.items("/v1/meshes").await].concat();
    let found = listed.iter().filter(|it| it["status"]["phase"] == "Deleting");
    found.map(|it| format!("{} {}", text(&it["kind"]), text(&it["metadata"]["name"]))).collect()
}

#[tokio::test]
async fn pruning_deletes_what_the_set_dropped_and_nothing_else() {
    let app = TestApp::start().await;
    let (api, kept) = (&app.admin, cluster("kept"));
    send(api, "set=infra", &[&kept, &cluster("shop"), &mesh("shop", "shop", json!({}))]).await.expect(202);
    send(api, "set=other", &[&cluster("elsewhere")]).await.expect(202);
    api.submit(&cluster("loose")).await;
    let pruned = [["Cluster", "kept", "unchanged"], ["Mesh", "shop", "deleted"], ["Cluster", "shop", "deleted"]];

    assert_eq!(outcomes(&send(api, "set=infra", &[&kept]).await.expect(200)), [pruned[0]]);
    let planned = send(api, "set=infra&prune=true&dryRun=true", &[&kept]).await.expect(200);
    assert_eq!(outcomes(&planned), pruned);
    let needs_consent = list(&planned["items"]).iter().map(|item| item["plan"]["needsAllowDestructive"].clone());
    assert_eq!(Value::from_iter(needs_consent), json!([false, true, true]));
    assert!(deleting(api).await.is_empty());

    let reviewed = format!("set=infra&prune=true&expectPlan={}", text(&planned["digest"]));
    let refusal = send(api, &reviewed, &[&kept]).await.problem(409);
    assert_eq!(refusal["code"], "destructive");
    assert_contains(text(&refusal["detail"]), "Mesh shop, Cluster shop");
    assert!(deleting(api).await.is_empty());

    let applied = send(api, &format!("{reviewed}&allowDestructive=true"), &[&kept]).await.expect(202);
    assert_eq!(outcomes(&applied), pruned);
    assert_eq!(deleting(api).await, ["Cluster shop", "Mesh shop"]);

    // A delete that runs needs no second consent. One that someone has cancelled does.
    send(api, "set=infra&prune=true", &[&kept]).await.expect(200);
    let stored = api.read("/v1/clusters/shop").await;
    api.act(&format!("{}/cancel", text(&stored["status"]["job"]["url"]))).await.expect(202);
    assert_eq!(send(api, "set=infra&prune=true", &[&kept]).await.problem(409)["code"], "destructive");
}

#[tokio::test]
async fn pruning_a_definition_needs_consent_too() {
    let app = TestApp::start().await;
    let (api, one) = (&app.admin, team("one", json!({})));
    send(api, "set=rules", &[&one, &team("two", json!({ "maxNodes": 5 }))]).await.expect(200);
    let refusal = send(api, "set=rules&prune=true", &[&one]).await.problem(409);
    assert_contains(text(&refusal["detail"]), "destroy Team two");
    send(api, "set=rules&prune=true&allowDestructive=true", &[&one]).await.expect(200);
    api.get("/v1/teams/two").await.problem(404);
}

#[tokio::test]
async fn a_reviewed_plan_does_not_cover_an_object_that_joined_the_set_since() {
    let app = TestApp::start().await;
    let (api, one) = (&app.admin, cluster("one"));
    send(api, "set=infra", &[&one]).await.expect(202);
    let planned = send(api, "set=infra&prune=true&dryRun=true", &[&one]).await.expect(200);
    send(api, "set=infra", &[&cluster("two")]).await.expect(202);
    let reviewed = format!("set=infra&prune=true&expectPlan={}", text(&planned["digest"]));
    assert_eq!(send(api, &reviewed, &[&one]).await.problem(409)["code"], "plan-changed");
}

#[tokio::test]
async fn an_object_belongs_to_the_set_that_last_applied_it() {
    let app = TestApp::start().await;
    let (api, moved, stays) = (&app.admin, cluster("moved"), cluster("stays"));
    send(api, "set=old", &[&moved, &stays]).await.expect(202);
    send(api, "set=new", &[&moved]).await.expect(200);
    let applied = send(api, "set=old&prune=true", &[&stays]).await.expect(200);
    assert_eq!(outcomes(&applied), [["Cluster", "stays", "unchanged"]]);
}

#[tokio::test]
async fn a_prune_that_may_not_delete_changes_nothing() {
    let app = TestApp::start().await;
    let (api, prune) = (&app.admin, "set=infra&prune=true");
    let guarded = eks_cluster("guarded", json!({ "deletionProtection": true }));
    let (member, holder, new) = (cluster("shop"), mesh("shop", "shop", json!({})), cluster("new"));
    send(api, "set=infra", &[&guarded, &member, &holder]).await.expect(202);

    assert_eq!(send(api, prune, &[&member, &holder, &new]).await.problem(409)["code"], "protected");
    assert_eq!(send(api, prune, &[&guarded, &holder, &new]).await.problem(409)["code"], "mesh-member");
    let without_set = send(api, "prune=true", &[&new]).await.problem(400);
    assert_contains(text(&without_set["detail"]), "set=NAME");
    send(api, prune, &[]).await.problem(422);
    assert!(deleting(api).await.is_empty());
    api.get("/v1/clusters/new").await.problem(404);
}

#[tokio::test]
async fn protection_refuses_every_delete_until_it_is_lifted() {
    let app = TestApp::start().await;
    let (api, path) = (&app.admin, "/v1/meshes/shop");
    apply(api, &[cluster("shop"), mesh("shop", "shop", json!({ "deletionProtection": true }))]).await;
    for route in [path, "/v1/meshes/shop?orphan=true"] {
        assert_eq!(api.delete(route).await.problem(409)["code"], "protected", "{route}");
    }
    patch(api, path, json!({ "spec": { "deletionProtection": null } })).await.expect(202);
    api.delete(path).await.expect(202);
}
