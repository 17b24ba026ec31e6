//! Events on their way to webhook endpoints.

use std::collections::BTreeMap;

use chrono::Utc;
use meshwright_core::config_file::webhooks::Endpoint;
use meshwright_core::notification::EventType;
use meshwright_store::listing::Selection;
use meshwright_store::outbox::{self, Attempt, Delivery, DeliveryState, Verdict};
use meshwright_testing::Database;
use serde_json::json;

use crate::worker::{DAY, HOUR, LEASE, add, fail, succeed};

async fn subscribe(db: &Database, name: &str, team: Option<&str>, types: &[EventType]) {
    let endpoint = Endpoint {
        url: "https://example.com".parse().unwrap(),
        keys: Vec::new(),
        team: team.map(str::to_owned),
        types: types.to_vec(),
        retries: Vec::new(),
        allow_networks: Vec::new(),
    };
    outbox::subscribe(db.pool(), &BTreeMap::from([(name.to_owned(), endpoint)])).await.unwrap();
}

async fn deliveries(db: &Database, endpoint: &str) -> Vec<Delivery> {
    let all = Selection { team: None, labels: BTreeMap::new(), limit: 10 };
    outbox::list(db.pool(), endpoint, None, None, &all).await.unwrap()
}

#[tokio::test]
async fn the_end_of_a_job_is_queued_for_the_endpoints_that_want_its_type_and_team() {
    let db = Database::new().await;
    subscribe(&db, "all", None, &EventType::ALL).await;
    subscribe(&db, "failures", Some("default"), &[EventType::JobFailed]).await;
    subscribe(&db, "other-team", Some("other"), &EventType::ALL).await;
    succeed(&db, &add(&db, "good").await).await;
    let bad = add(&db, "bad").await;
    fail(&db, &bad).await;

    let all = deliveries(&db, "all").await;
    assert_eq!(Vec::from_iter(all.iter().map(|it| &it.event_type)), ["job.failed", "job.succeeded"]);
    assert_eq!(all[0].payload["data"], json!(db.job(&bad).await));
    assert_eq!(Vec::from_iter(deliveries(&db, "failures").await.iter().map(|it| it.id)), [all[0].id]);
    assert!(deliveries(&db, "other-team").await.is_empty());
}

#[tokio::test]
async fn a_delivery_is_retried_taken_over_sent_again_on_request_and_pruned() {
    let db = Database::new().await;
    subscribe(&db, "all", None, &EventType::ALL).await;
    fail(&db, &add(&db, "shop").await).await;
    let due = async || outbox::claim(db.pool(), "all", None, 10, LEASE).await.unwrap().pop();
    let answer = |status| Attempt { at: Utc::now(), duration_ms: 1, status: Some(status), error: None };

    outbox::record(db.pool(), &due().await.unwrap(), &answer(503), Verdict::Retry(HOUR)).await.unwrap();
    assert!(due().await.is_none());
    db.advance(HOUR).await;
    let stale = due().await.unwrap();
    db.advance(LEASE).await;
    let held = due().await.unwrap();
    assert_eq!((held.failures, &held.body), (1, &stale.body));
    outbox::record(db.pool(), &stale, &answer(410), Verdict::Failed).await.unwrap();
    outbox::record(db.pool(), &held, &answer(200), Verdict::Delivered).await.unwrap();
    let sent = deliveries(&db, "all").await.remove(0);
    assert!(matches!(sent.state, DeliveryState::Delivered) && sent.next_attempt_at.is_none());
    assert_eq!(Vec::from_iter(sent.attempts.iter().map(|it| it.status)), [Some(503), Some(200)]);

    assert!(outbox::resend(db.pool(), "all", sent.id, Some("other")).await.unwrap().is_none());
    assert_eq!(outbox::resend(db.pool(), "all", sent.id, None).await.unwrap().unwrap().finished_at, None);
    outbox::record(db.pool(), &due().await.unwrap(), &answer(410), Verdict::Failed).await.unwrap();
    for (time, left) in [(HOUR, 1), (DAY, 0)] {
        db.advance(time).await;
        outbox::prune(db.pool(), DAY).await.unwrap();
        assert_eq!(deliveries(&db, "all").await.len(), left);
    }
}
