//! The audit log. `tests/e2e/test_access_walk.py` shows that every write and every read of a secret leaves a record.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::support::{assert_contains, assert_lacks, exactly, put_text, text, texts_at, with_query};
use crate::tests::app::TestApp;
use crate::tests::client::{Answer, Client};
use crate::tests::specs::{eks_cluster, mesh};

async fn with_new_token(admin: &Client, wanted: &Value) -> Client {
    let made = admin.post("/v1/tokens", wanted).await.expect(201);
    admin.with_token(Some(text(&made["token"])))
}

/// One of the team desk.
async fn operator_named(admin: &Client, name: &str) -> Client {
    with_new_token(admin, &json!({ "name": name, "team": "desk", "role": "operator" })).await
}

async fn record_of(admin: &Client, answer: &Answer) -> Value {
    let mut records = admin.items("/v1/audit").await;
    records.retain(|record| record["requestId"] == answer.header("x-request-id"));
    let [record] = exactly(records);
    record
}

fn time(value: &Value) -> DateTime<Utc> {
    text(value).parse().unwrap()
}

#[tokio::test]
async fn a_write_is_recorded_with_who_what_when_and_its_result() {
    let app = TestApp::start().await;
    let operator = operator_named(&app.admin, "ci").await;
    let documents = json!([eks_cluster("shop", json!({})), mesh("shop", "shop", json!({}))]);
    let answer = operator.post("/v1/apply?set=all", &documents).await;
    let jobs = texts_at(answer.expect(202)["items"].as_array().unwrap(), "/job/id");
    assert_eq!(jobs.len(), 2);

    let record = record_of(&app.admin, &answer).await;
    let job = app.admin.read(&format!("/v1/jobs/{}", jobs[0])).await;
    assert!(time(&record["at"]) <= time(&job["createdAt"]), "{record} is later than {job}");
    let caller = operator.read("/v1/whoami").await;
    let expected = json!({
        "id": record["id"],
        "at": record["at"],
        "actor": "ci",
        "credential": caller["credential"],
        "team": "desk",
        "role": "operator",
        "onBehalfOf": null,
        "operation": "apply",
        "request": "POST /v1/apply?set=all",
        "requestId": answer.header("x-request-id"),
        "objects": [
            { "kind": "Cluster", "name": "shop", "outcome": "created", "generation": 1, "job": jobs[0] },
            { "kind": "Mesh", "name": "shop", "outcome": "created", "generation": 1, "job": jobs[1] },
        ],
        "notes": {},
        "result": "accepted",
        "status": 202,
        "code": null,
        "detail": null,
    });
    assert_eq!(record, expected);
}

#[tokio::test]
async fn a_refusal_is_recorded_with_its_reason_and_a_plan_is_not() {
    let app = TestApp::start().await;
    let operator = app.admin.as_role("operator", "desk").await;
    let lonely = mesh("lonely", "nowhere", json!({}));
    operator.post("/v1/apply?dryRun=true", &lonely).await.problem(422);
    operator.post("/v1/apply", &lonely).await.problem(422);

    let [record] = exactly(app.admin.items("/v1/audit?team=desk").await);
    assert_eq!(record["result"], "refused");
    assert_eq!(record["code"], "invalid");
    assert_eq!(record["objects"][0]["name"], "lonely");
    assert_contains(text(&record["detail"]), "there is no cluster named nowhere");
}

#[tokio::test]
async fn the_use_of_a_revoked_token_is_recorded_under_its_name() {
    let app = TestApp::start().await;
    let holder = operator_named(&app.admin, "leaked").await;
    let [token] = exactly(app.admin.items("/v1/tokens?team=desk").await);
    let id = text(&token["id"]);
    app.admin.delete(&format!("/v1/tokens/{id}")).await.expect(200);
    let record = record_of(&app.admin, &holder.delete("/v1/clusters/shop").await).await;
    assert_eq!(record["actor"], "leaked");
    assert_eq!(record["status"], 401);

    let [revoked, made] = exactly(app.admin.items(&format!("/v1/audit?kind=Token&name={id}")).await);
    assert_eq!(revoked["operation"], "revokeToken");
    assert_eq!(made["operation"], "createToken");
    for (field, value) in [("name", "leaked"), ("team", "desk"), ("role", "operator")] {
        assert_eq!(made["notes"]["token"][field], value, "{field}");
    }
}

#[tokio::test]
async fn a_secrets_value_is_not_recorded_and_the_rights_asked_for_are() {
    let app = TestApp::start().await;
    let operator = app.admin.as_role("operator", "desk").await;
    operator.put("/v1/secrets/key", &json!({ "value": "hunter2" })).await.expect(200);
    let rights = json!({ "role": "edit", "namespaces": ["web"], "ttl": "30m" });
    operator.post("/v1/clusters/shop/credentials", &rights).await;

    let [asked, written] = exactly(app.admin.items("/v1/audit?team=desk").await);
    assert_eq!(asked["notes"]["credentials"], rights);
    let objects = written["objects"].as_array().unwrap();
    assert_eq!(texts_at(objects, "/kind"), ["Secret"]);
    assert_eq!(texts_at(objects, "/name"), ["key"]);
    assert_lacks(&app.admin.get("/v1/audit").await.text, "hunter2");
}

#[tokio::test]
async fn odd_names_do_not_keep_a_record_from_being_stored_or_found() {
    let app = TestApp::start().await;
    let operator = app.admin.as_role("operator", "desk").await;
    let long = "x".repeat(5000);
    for name in ["%73hop", "a%00b", long.as_str()] {
        operator.delete(&format!("/v1/clusters/{name}")).await.problem(404);
    }
    let records = app.admin.items("/v1/audit?team=desk&result=refused").await;
    assert_eq!(texts_at(&records, "/objects/0/name"), [&long[..600], "a\u{fffd}b", "shop"]);
}

#[tokio::test]
async fn only_a_trusted_token_names_the_person_that_it_acts_for() {
    let app = TestApp::start().await;
    let (path, jane) = ("/v1/clusters/shop", "user:desk/jane doe");
    let trusted = json!({ "name": "portal", "team": "platform", "role": "admin", "trusted": true });
    let portal = with_new_token(&app.admin, &trusted).await;
    let for_jane = with_query(path, &[("onBehalfOf", jane), ("asTeam", "desk")]);
    portal.put(&for_jane, &eks_cluster("shop", json!({}))).await.expect(202);
    let operator = app.admin.as_role("operator", "desk").await;
    operator.delete(&with_query(path, &[("onBehalfOf", jane)])).await.problem(403);

    let [record] = exactly(operator.items(&with_query("/v1/audit", &[("person", jane)])).await);
    assert_eq!(record["actor"], "portal");
    assert_eq!(record["team"], "desk");
    assert_eq!(record["operation"], "putCluster");
    assert_eq!(operator.read(path).await["status"]["phase"], "Provisioning");
    let long = "x".repeat(257);
    for person in ["", "two\nlines", long.as_str()] {
        portal.get(&with_query("/v1/whoami", &[("onBehalfOf", person)])).await.problem(400);
    }
}

#[tokio::test]
async fn a_team_reads_only_what_its_own_callers_did() {
    let app = TestApp::start().await;
    let operator = app.admin.as_role("operator", "desk").await;
    let admin_in_team = app.admin.as_role("admin", "desk").await;
    let outsider = app.admin.as_role("operator", "elsewhere").await;
    for client in [&operator, &admin_in_team, &outsider] {
        client.delete("/v1/clusters/nowhere").await;
    }
    assert_eq!(texts_at(&operator.items("/v1/audit").await, "/actor"), ["desk-operator"]);
    assert!(operator.items("/v1/audit?team=elsewhere").await.is_empty());
    assert_eq!(app.admin.items("/v1/audit?team=desk").await.len(), 2);
}

#[tokio::test]
async fn records_are_filtered_and_paged() {
    let app = TestApp::start().await;
    let ann = operator_named(&app.admin, "ann").await;
    let bob = operator_named(&app.admin, "bob").await;
    put_text(&ann, "/v1/secrets/one", "value").await;
    bob.delete("/v1/clusters/one").await;
    ann.delete("/v1/meshes/two").await;

    let records = ann.items("/v1/audit?limit=1").await;
    assert_eq!(texts_at(&records, "/operation"), ["deleteMesh", "deleteCluster", "putSecret"]);
    let [third, second, first] = exactly(records);
    for (query, expected) in [
        (vec![("actor", "ann")], json!([third, first])),
        (vec![("operation", "deleteCluster")], json!([second])),
        (vec![("result", "accepted")], json!([first])),
        (vec![("name", "one")], json!([second, first])),
        (vec![("kind", "Mesh")], json!([third])),
        (vec![("kind", "Secret"), ("name", "two")], json!([])),
        (vec![("since", text(&second["at"]))], json!([third, second])),
        (vec![("until", text(&second["at"]))], json!([first])),
    ] {
        let found = ann.items(&with_query("/v1/audit", &query)).await;
        assert_eq!(Value::Array(found), expected, "{query:?}");
    }
}

#[tokio::test]
async fn nothing_is_written_that_cannot_be_recorded() {
    let app = TestApp::start().await;
    sqlx::query("ALTER TABLE audit ADD CONSTRAINT closed CHECK (false) NOT VALID").execute(app.db()).await.unwrap();
    put_text(&app.admin, "/v1/secrets/unrecorded", "value").await.problem(500);
    app.admin.get("/v1/secrets/unrecorded").await.problem(404);
}

#[tokio::test]
async fn requests_without_a_token_cannot_fill_the_log() {
    let app = TestApp::with(|settings| settings.anonymous_rate = 0).await;
    let stranger = app.admin.with_token(None);
    let mut sent = 0;
    while app.admin.items("/v1/audit?name=target&limit=1000").await.len() == sent {
        assert!(sent < 1000, "all {sent} requests were recorded");
        for _ in 0..100 {
            stranger.delete("/v1/clusters/target").await.problem(401);
        }
        sent += 100;
    }
    let viewer = app.admin.as_role("viewer", "desk").await;
    assert_eq!(record_of(&app.admin, &viewer.delete("/v1/clusters/shop").await).await["status"], 403);
}
