//! No object expires without a notice.

use meshwright_core::id::ObjectUid;
use meshwright_core::object::ExpiryStage;
use meshwright_store::{documents, keys, lifetimes};
use meshwright_testing::{Database, cluster};
use serde_json::json;

use crate::worker::{DAY, HOUR, add_ready};

async fn installed() -> Database {
    let db = Database::new().await;
    keys::take_over(db.pool(), &db.store.cipher().key_ids()).await.unwrap();
    db
}

async fn notices(db: &Database) -> Vec<ObjectUid> {
    lifetimes::take_due_notices(&mut *db.connection().await, HOUR).await.unwrap()
}

async fn expired(db: &Database) -> Vec<ObjectUid> {
    lifetimes::expired(db.pool()).await.unwrap().into_iter().map(|object| object.uid).collect()
}

#[tokio::test]
async fn an_object_is_announced_once_then_expires_and_is_left_alone_while_it_is_protected() {
    let db = installed().await;
    let uid = add_ready(&db, "brief", json!({ "ttl": "8h", "deletionProtection": true })).await;
    add_ready(&db, "lasting", json!({})).await;
    db.advance(HOUR * 6).await;
    assert_eq!(notices(&db).await, []);
    db.advance(HOUR).await;
    assert_eq!((notices(&db).await, notices(&db).await, expired(&db).await), (vec![uid], vec![], vec![]));
    db.advance(HOUR).await;
    assert_eq!(expired(&db).await, [uid]);

    let mut connection = db.connection().await;
    lifetimes::set_stage(&mut connection, uid, ExpiryStage::Protected).await.unwrap();
    assert_eq!(expired(&db).await, []);
    documents::replace(&mut connection, uid, &cluster("brief", json!({ "ttl": "8h" }))).await.unwrap();
    assert_eq!(expired(&db).await, [uid]);
    documents::replace(&mut connection, uid, &cluster("brief", json!({}))).await.unwrap();
    let object = db.object(uid).await;
    assert_eq!((object.expires_at, object.expiry_stage, object.generation), (None, None, 3));
}

#[tokio::test]
async fn an_expiry_that_passed_unannounced_or_whose_notice_was_withdrawn_gets_a_whole_notice() {
    let db = installed().await;
    let uid = add_ready(&db, "brief", json!({ "ttl": "8h" })).await;
    db.advance(DAY).await;
    for _ in 0..2 {
        assert_eq!((expired(&db).await, notices(&db).await), (vec![], vec![uid]));
        db.advance(HOUR / 2).await;
        assert_eq!(expired(&db).await, []);
        db.advance(HOUR / 2).await;
        assert_eq!(expired(&db).await, [uid]);
        lifetimes::withdraw_notices(db.pool()).await.unwrap();
    }
}
