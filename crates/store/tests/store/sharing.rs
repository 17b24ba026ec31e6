//! What objects share in a cloud: tags on other people's resources, and the rate budget.

use std::time::Instant;

use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::{Entry, Event};
use meshwright_store::shared_tags::{self, SharedTag};
use meshwright_store::{accounts, budget, inventory};
use meshwright_testing::Database;
use serde_json::json;

use crate::worker::{DAY, HOUR, add, claim, entry};

fn tag_of(object: ObjectUid) -> SharedTag<'static> {
    SharedTag { object, account_id: "111111111111", region: "us-west-2", resource: "subnet-1", key: "elb" }
}

#[tokio::test]
async fn a_shared_tag_is_surplus_only_if_we_added_it_and_no_other_object_relies_on_it() {
    let db = Database::new().await;
    let (user, tag) = (add(&db, "user").await.object_uid, tag_of(ObjectUid::generate()));
    let held = claim(&db).await;
    let is_surplus = async |tag| shared_tags::is_surplus(db.pool(), tag).await.unwrap();
    assert!(!is_surplus(tag).await);
    shared_tags::claim(db.pool(), tag).await.unwrap();
    assert!(is_surplus(tag).await);

    let scope = json!({ "account": "default", "region": tag.region });
    let config = json!({ "scope": scope, "key": tag.key, "resources": [tag.resource] });
    let reliance = Entry { kind: "aws/lent-tag".to_owned(), config, ..entry("tag") };
    inventory::save(db.pool(), &held, &reliance).await.unwrap();
    assert_eq!((is_surplus(tag).await, is_surplus(tag_of(user)).await), (false, true));
    inventory::save(db.pool(), &held, &reliance.after(Event::Unwanted)).await.unwrap();
    assert!(is_surplus(tag).await);

    // The user is orphaned, so nobody will ever say that it is done with the tag.
    inventory::save(db.pool(), &held, &reliance).await.unwrap();
    accounts::pin(db.pool(), user, "aws/default", tag.account_id).await.unwrap();
    shared_tags::leave_to(&mut *db.connection().await, user).await.unwrap();
    inventory::forget_all_but(&mut *db.connection().await, user, &[]).await.unwrap();
    shared_tags::claim_if_unknown(db.pool(), tag).await.unwrap();
    assert!(!is_surplus(tag).await);
}

#[tokio::test]
async fn one_object_at_a_time_removes_a_shared_tag_and_reads_are_doubted_until_that_has_settled() {
    let db = Database::new().await;
    let (first, second) = (tag_of(ObjectUid::generate()), tag_of(ObjectUid::generate()));
    let begin = async |tag| shared_tags::begin_removal(db.pool(), tag, DAY).await.unwrap();
    let is_doubted = async || shared_tags::is_being_removed(db.pool(), first).await.unwrap();
    shared_tags::claim(db.pool(), first).await.unwrap();
    assert!(!is_doubted().await);
    assert_eq!([begin(first).await, begin(second).await, begin(first).await], [true, false, true]);

    db.advance(DAY).await;
    assert!(begin(second).await, "the first never finished");
    shared_tags::end_removal(db.pool(), first, true, HOUR).await.unwrap();
    assert!(shared_tags::is_surplus(db.pool(), second).await.unwrap());
    shared_tags::end_removal(db.pool(), second, true, HOUR).await.unwrap();
    assert!(is_doubted().await && !shared_tags::is_surplus(db.pool(), second).await.unwrap());
    db.advance(HOUR).await;
    assert!(!is_doubted().await);
}

#[tokio::test]
async fn a_budget_allows_a_burst_of_two_seconds_and_spaces_the_calls_after_it() {
    let db = Database::new().await;
    let began = Instant::now();
    let expect_pause = async |place, seconds: f64| {
        let pause = budget::book(db.pool(), place, 1).await.unwrap();
        // The clock runs on during the test.
        assert!((pause - seconds).abs() <= began.elapsed().as_secs_f64(), "{pause} in place of {seconds}");
    };
    for seconds in -1..10 {
        expect_pause("here", seconds.into()).await;
    }
    expect_pause("there", -1.0).await;
    db.advance(HOUR).await;
    expect_pause("here", -1.0).await;
}
