//! `spec.ttl`, extending it, and what happens when it runs out. The tests move the clock and act as the scheduler.

use std::time::Duration;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use meshwright_core::config_file::webhooks::Endpoint;
use meshwright_core::notification::EventType;
use meshwright_store::{lifetimes, outbox};
use serde_json::{Value, json};

use super::helpers::{apply, case, job_id, list, patch, small_cluster, text, time};
use crate::admission::lifetime::enforce;
use crate::tests::app::TestApp;
use crate::tests::specs::document;

const CLUSTER: &str = "/v1/clusters/shop";
const EXTEND: &str = "/v1/clusters/shop/extend";
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);

const NEAR: &str = "Cluster expiry.near";
const BLOCKED: &str = "Cluster expiry.blocked";
const REACHED: &str = "Cluster expiry.reached";

/// With the default notice of an hour, and an endpoint whose deliveries stay in the outbox, as nothing sends them.
async fn start() -> TestApp {
    let endpoint = Endpoint {
        url: "https://hooks.example.org".parse().unwrap(),
        keys: Vec::new(),
        team: None,
        types: vec![EventType::ExpiryNear, EventType::ExpiryBlocked, EventType::ExpiryReached],
        retries: Vec::new(),
        allow_networks: Vec::new(),
    };
    let app = TestApp::with(|settings| settings.config.webhooks = [("all".to_owned(), endpoint)].into()).await;
    outbox::subscribe(app.db(), &app.services.settings.config.webhooks).await.unwrap();
    app
}

/// Lets time pass, and then takes one turn of the scheduler.
async fn pass(app: &TestApp, duration: Duration) {
    app.advance(duration).await;
    enforce(&app.services.store, app.services.settings.expiry_notice).await.unwrap();
}

/// Passes the notice of a lifetime of one day that has just begun, and then its end.
async fn pass_a_day(app: &TestApp) {
    pass(app, 23 * HOUR + 30 * MINUTE).await;
    pass(app, HOUR).await;
}

async fn now(app: &TestApp) -> DateTime<Utc> {
    lifetimes::now(app.db()).await.unwrap()
}

async fn status(app: &TestApp) -> Value {
    app.admin.read(CLUSTER).await["status"].clone()
}

async fn expiry(app: &TestApp) -> DateTime<Utc> {
    time(&status(app).await["expiresAt"])
}

/// Null if the cluster does not have it.
async fn condition(app: &TestApp, name: &str) -> Value {
    let status = status(app).await;
    list(&status["conditions"]).iter().find(|it| it["type"] == name).cloned().unwrap_or_default()
}

async fn assert_condition(app: &TestApp, name: &str, reason: &str) {
    let found = condition(app, name).await;
    assert!(found["status"] == "True" && found["reason"] == reason, "{name} is {found}");
}

/// The payloads of the events, oldest first.
async fn events(app: &TestApp) -> Vec<Value> {
    let deliveries = app.admin.items("/v1/webhooks/all/deliveries").await;
    deliveries.iter().rev().map(|delivery| delivery["payload"].clone()).collect()
}

async fn last_event(app: &TestApp) -> Value {
    events(app).await.pop().unwrap()["data"].clone()
}

/// The kind of object and the type of each event, oldest first.
async fn history(app: &TestApp) -> Vec<String> {
    events(app).await.iter().map(|event| format!("{} {}", text(&event["data"]["kind"]), text(&event["type"]))).collect()
}

/// The cluster has just been given a notice. It must have all of `notice`, and be deleted after that.
async fn outlive_a_whole_notice(app: &TestApp, notice: Duration) {
    assert_condition(app, "Expiring", "ExpiryNear").await;
    let announced = time(&condition(app, "Expiring").await["lastTransitionTime"]);
    assert_eq!(expiry(app).await, announced + notice);
    assert_eq!(time(&last_event(app).await["expiresAt"]), announced + notice);

    pass(app, notice - 5 * MINUTE).await;
    assert_eq!(status(app).await["deletedAt"], Value::Null);
    pass(app, 5 * MINUTE).await;
    assert_eq!(status(app).await["phase"], "Deleting");
}

/// Gives the new expiry, on which the answer and the status must agree.
async fn extend(app: &TestApp, body: Option<Value>) -> DateTime<Utc> {
    let answer = match &body {
        Some(body) => app.admin.post(EXTEND, body).await,
        None => app.admin.act(EXTEND).await,
    };
    let end = time(&answer.expect(200)["expiresAt"]);
    assert_eq!(expiry(app).await, end);
    end
}

#[tokio::test]
async fn a_ttl_sets_the_expiry_and_only_an_extension_or_another_ttl_moves_it() {
    let app = start().await;
    let api = &app.admin;
    api.submit(&small_cluster("shop", json!({ "ttl": "8h" }))).await;
    let first = expiry(&app).await;
    assert_eq!(first - time(&status(&app).await["createdAt"]), TimeDelta::hours(8));
    pass(&app, HOUR).await;
    api.put(CLUSTER, &api.read(CLUSTER).await).await.expect(200);
    api.submit(&small_cluster("shop", json!({ "ttl": "8h", "driftPolicy": "repair" }))).await;
    assert_eq!(expiry(&app).await, first);

    let before = now(&app).await;
    for (body, length) in [(None, TimeDelta::hours(8)), (Some(json!({ "ttl": "2d" })), TimeDelta::days(2))] {
        let counted_from = extend(&app, body).await - length;
        let after = now(&app).await;
        assert!((before..=after).contains(&counted_from), "{length} from {counted_from}");
    }
    let date = (before + TimeDelta::days(5)).trunc_subsecs(0);
    assert_eq!(extend(&app, Some(json!({ "expiresAt": date }))).await, date);
    assert_eq!(extend(&app, Some(json!({ "ttl": "1h" }))).await, date);
    assert_eq!(api.read(CLUSTER).await["metadata"]["generation"], 2);
    for wrong in [
        json!({ "ttl": "0s" }),
        json!({ "ttl": "400000000y" }),
        json!({ "by": "1h" }),
        json!({ "expiresAt": "2001-01-01T00:00:00Z" }),
        json!({ "ttl": "1h", "expiresAt": date }),
    ] {
        case(&wrong, async {
            api.post(EXTEND, &wrong).await.problem(422);
        })
        .await;
    }

    api.submit(&small_cluster("shop", json!({ "ttl": "3h" }))).await;
    assert_eq!(expiry(&app).await - time(&status(&app).await["updatedAt"]), TimeDelta::hours(3));
    api.submit(&small_cluster("shop", json!({}))).await;
    assert!(status(&app).await.get("expiresAt").is_none());
    assert_eq!(api.act(EXTEND).await.problem(409)["code"], "no-lifetime");
    for ttl in ["0s", "11y"] {
        let refusal = api.put(CLUSTER, &small_cluster("shop", json!({ "ttl": ttl }))).await.problem(422);
        let paths = Vec::from_iter(list(&refusal["errors"]).iter().map(|error| text(&error["path"])));
        assert_eq!(paths, ["spec.ttl"], "{ttl}");
    }
    pass(&app, 7 * 24 * HOUR).await;
    assert!(history(&app).await.is_empty());
    api.delete(CLUSTER).await.expect(202);
}

#[tokio::test]
async fn the_notice_comes_once_an_hour_before_the_end_or_at_half_of_a_short_lifetime() {
    for (ttl, until_notice, notice) in [("1d", 23 * HOUR, HOUR), ("1h", 30 * MINUTE, 30 * MINUTE)] {
        case(ttl, async {
            let app = start().await;
            app.admin.submit(&small_cluster("shop", json!({ "ttl": ttl }))).await;
            let end = expiry(&app).await;
            pass(&app, until_notice - 5 * MINUTE).await;
            assert!(history(&app).await.is_empty());
            assert_eq!(condition(&app, "Expiring").await, Value::Null);

            pass(&app, 5 * MINUTE).await;
            assert_eq!(history(&app).await, [NEAR]);
            assert_condition(&app, "Expiring", "ExpiryNear").await;
            assert_eq!(time(&last_event(&app).await["expiresAt"]), end);
            pass(&app, notice - 5 * MINUTE).await;
            assert_eq!(history(&app).await, [NEAR]);

            pass(&app, 5 * MINUTE).await;
            assert_eq!(history(&app).await, [NEAR, REACHED]);
            let job = job_id(&status(&app).await);
            assert_eq!(last_event(&app).await["jobId"], job);
            assert_eq!(app.admin.read(&format!("/v1/jobs/{job}")).await["action"], "delete");
            let records = app.admin.items("/v1/audit?actor=expiry").await;
            assert_eq!(Vec::from_iter(records.iter().map(|record| text(&record["operation"]))), ["expire"]);
        })
        .await;
    }
}

#[tokio::test]
async fn an_extension_takes_the_notice_back_and_the_new_lifetime_has_its_own() {
    let app = start().await;
    app.admin.submit(&small_cluster("shop", json!({ "ttl": "1d" }))).await;
    pass(&app, 23 * HOUR + 30 * MINUTE).await;
    assert_condition(&app, "Expiring", "ExpiryNear").await;

    extend(&app, None).await;
    assert_eq!(condition(&app, "Expiring").await, Value::Null);
    pass(&app, 22 * HOUR).await;
    assert_eq!(history(&app).await, [NEAR]);
    pass(&app, HOUR).await;
    assert_eq!(history(&app).await, [NEAR, NEAR]);
    pass(&app, HOUR).await;
    assert_eq!(history(&app).await, [NEAR, NEAR, REACHED]);
    assert_eq!(app.admin.act(EXTEND).await.problem(409)["code"], "deleting");
}

#[tokio::test]
async fn an_expiry_that_passed_unannounced_gets_its_whole_notice_first() {
    for (ttl, notice) in [("1d", HOUR), ("1h", 30 * MINUTE)] {
        case(ttl, async {
            let app = start().await;
            app.admin.submit(&small_cluster("shop", json!({ "ttl": ttl }))).await;
            pass(&app, 48 * HOUR).await;
            outlive_a_whole_notice(&app, notice).await;
            assert_eq!(history(&app).await, [NEAR, REACHED]);
        })
        .await;
    }
}

#[tokio::test]
async fn protection_keeps_an_expired_object_and_lifting_it_gives_a_new_notice() {
    let app = start().await;
    app.admin.submit(&small_cluster("shop", json!({ "ttl": "1d", "deletionProtection": true }))).await;
    pass_a_day(&app).await;
    assert_eq!(last_event(&app).await["reason"], "DeletionProtection");
    pass(&app, 48 * HOUR).await;
    assert_condition(&app, "Expired", "DeletionProtection").await;
    assert_eq!(history(&app).await, [NEAR, BLOCKED]);

    patch(&app.admin, CLUSTER, json!({ "spec": { "deletionProtection": false } })).await.expect(202);
    outlive_a_whole_notice(&app, HOUR).await;
    assert_eq!(history(&app).await, [NEAR, BLOCKED, NEAR, REACHED]);
}

/// With a cluster that has expired, and that its mesh `both` keeps.
async fn start_with_an_expired_member() -> TestApp {
    let app = start().await;
    let mesh = document("Mesh", "both", json!({ "version": "1.31.4", "members": { "shop": {}, "other": {} } }));
    apply(&app.admin, &[small_cluster("shop", json!({ "ttl": "1d" })), small_cluster("other", json!({})), mesh]).await;
    pass_a_day(&app).await;
    let blocked = last_event(&app).await;
    assert!(blocked["reason"] == "MeshMember" && blocked["mesh"] == "both", "{blocked}");
    pass(&app, 48 * HOUR).await;
    assert_condition(&app, "Expired", "MeshMember").await;
    app
}

#[tokio::test]
async fn an_expired_member_gets_a_new_notice_when_its_mesh_is_deleted() {
    let app = start_with_an_expired_member().await;
    app.admin.delete("/v1/meshes/both").await.expect(202);
    outlive_a_whole_notice(&app, HOUR).await;
    assert_eq!(history(&app).await, [NEAR, BLOCKED, NEAR, REACHED]);
}

#[tokio::test]
async fn an_expired_member_gets_a_new_notice_when_its_mesh_drops_it() {
    let app = start_with_an_expired_member().await;
    let dropped = json!({ "spec": { "members": { "shop": null } } });
    patch(&app.admin, "/v1/meshes/both?allowDestructive=true", dropped).await.expect(202);
    outlive_a_whole_notice(&app, HOUR).await;
    assert_eq!(history(&app).await, [NEAR, BLOCKED, NEAR, REACHED]);
}

#[tokio::test]
async fn an_expired_member_gets_a_new_notice_when_its_mesh_expires() {
    let app = start_with_an_expired_member().await;
    patch(&app.admin, "/v1/meshes/both?allowDestructive=true", json!({ "spec": { "ttl": "1d" } })).await.expect(202);
    pass_a_day(&app).await;
    // The scheduler finds the member free at its next turn.
    pass(&app, MINUTE).await;
    outlive_a_whole_notice(&app, HOUR).await;
    assert_eq!(history(&app).await, [NEAR, BLOCKED, "Mesh expiry.near", "Mesh expiry.reached", NEAR, REACHED]);
}

#[tokio::test]
async fn an_expired_object_whose_delete_is_taken_back_gets_a_new_notice() {
    let app = start().await;
    let cluster = small_cluster("shop", json!({ "ttl": "1d" }));
    app.admin.submit(&cluster).await;
    pass_a_day(&app).await;
    assert_eq!(history(&app).await, [NEAR, REACHED]);

    let job = job_id(&status(&app).await);
    app.admin.act(&format!("/v1/jobs/{job}/cancel")).await.expect(202);
    app.admin.submit(&cluster).await;
    outlive_a_whole_notice(&app, HOUR).await;
    assert_eq!(history(&app).await, [NEAR, REACHED, NEAR, REACHED]);
}
