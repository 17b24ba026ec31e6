//! Documents without jobs, and what a hook's events ask for.

use chrono::DateTime;
use meshwright_core::hook::{Action, Event, Facts};
use meshwright_spec::{AnyDocument, DocumentKind, Expect, parse_any};
use meshwright_store::definitions::Stored;
use meshwright_store::{definitions, environments};
use meshwright_testing::Database;
use serde_json::json;

use crate::worker::HOUR;

async fn put_hook(db: &Database, template: &str, set: Option<&str>) -> Stored {
    let spec = json!({ "source": "github", "repository": "example/shop", "secretRef": "key", "template": template });
    let hook = json!({ "apiVersion": "meshwright/v1", "kind": "Hook", "metadata": { "name": "shop" }, "spec": spec });
    let parsed = parse_any(hook.to_string().as_bytes(), Expect::default()).unwrap().remove(0);
    let AnyDocument::Definition(hook) = parsed else { panic!("a hook is a definition") };
    definitions::put(&mut *db.connection().await, &hook, "default", set).await.unwrap()
}

#[tokio::test]
async fn a_definition_is_its_teams_alone_and_gets_a_new_generation_only_with_a_new_spec() {
    let db = Database::new().await;
    let first = put_hook(&db, "small", Some("default/all")).await;
    let same = put_hook(&db, "small", None).await;
    assert_eq!((same.uid, same.generation, same.updated_at), (first.uid, 1, first.updated_at));
    put_hook(&db, "large", None).await;
    assert_eq!(definitions::in_set(db.pool(), "default/all").await.unwrap()[0].generation, 2);

    for (team, is_seen) in [(None, true), (Some("default"), true), (Some("other"), false)] {
        let found = definitions::find(db.pool(), DocumentKind::Hook, "shop", team).await.unwrap();
        assert_eq!(found.is_some(), is_seen, "{team:?}");
    }
}

#[tokio::test]
async fn a_hooks_latest_event_holds_and_falls_due_unless_it_is_carried_out() {
    let db = Database::new().await;
    let (hook, mut connection) = (put_hook(&db, "small", None).await.uid, db.connection().await);
    let facts = Facts { id: "pr7".to_owned(), branch: None, commit: None };
    for (action, second, digest, holds) in [
        (Action::Move, 2, "opened", true),
        (Action::Move, 2, "opened", false),
        (Action::Close, 1, "overtaken", false),
        (Action::Close, 2, "closed", true),
        (Action::Move, 2, "pushed", false),
        (Action::Reopen, 2, "reopened", true),
    ] {
        let event = Event { action, at: DateTime::from_timestamp(second, 0).unwrap(), facts: facts.clone() };
        assert_eq!(environments::record(&mut connection, hook, &event, digest, HOUR).await.unwrap(), holds, "{digest}");
    }
    assert!(environments::take_pending(&mut connection, hook, "pr7", true).await.unwrap().is_none());
    db.advance(HOUR).await;
    assert_eq!(environments::due(db.pool(), 10).await.unwrap(), [("shop".to_owned(), "pr7".to_owned())]);

    environments::take_pending(&mut connection, hook, "pr7", true).await.unwrap().unwrap();
    let current = environments::current(db.pool(), hook).await.unwrap().remove(0);
    assert_eq!((current.is_open, current.facts, current.due_at, current.obstacle), (true, facts, None, None));
}
