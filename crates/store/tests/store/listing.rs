//! Lists and their pages, and reads of rows whose optional columns are empty.

use std::collections::BTreeMap;

use meshwright_core::job::{JobAction, JobState};
use meshwright_core::object::{Object, Phase};
use meshwright_spec::{Document, DocumentKind, Kind};
use meshwright_store::footprint::Scope;
use meshwright_store::listing::{JobFilter, Selection};
use meshwright_store::transitions::Transition;
use meshwright_store::{accounts, adoptions, census, documents, inventory, jobs, listing, members, objects};
use meshwright_testing::{Database, cluster, mesh};
use serde_json::json;

use crate::worker::{add, claim, claim_all, fail, plan, record, step};

fn first(limit: u16) -> Selection<'static> {
    Selection { team: None, labels: BTreeMap::new(), limit }
}

fn names(objects: impl IntoIterator<Item = Object>) -> Vec<String> {
    objects.into_iter().map(|object| object.name).collect()
}

#[tokio::test]
async fn a_page_of_objects_ends_at_its_limit_or_its_weight() {
    let db = Database::new().await;
    for name in ["a", "b", "c"] {
        // Each weighs over half of a page.
        db.add(&Document { raw_spec: json!(vec![json!({}); 6000]), ..cluster(name, json!({})) }).await;
    }
    for (after, limit, expected, is_cut) in [("", 1, "a", false), ("", 10, "ab", true), ("a", 10, "bc", false)] {
        let page = listing::objects(db.pool(), Kind::Cluster, after, &first(limit)).await.unwrap();
        assert_eq!((names(page.items).concat().as_str(), page.is_cut), (expected, is_cut));
    }
}

#[tokio::test]
async fn a_page_of_steps_ends_at_its_size_in_bytes() {
    let db = Database::new().await;
    let job = add(&db, "shop").await;
    plan(&db, &job, &[step("a", &[]), step("b", &[])]).await;
    record(&db, &claim_all(&db).await[0], Transition::Succeeded(Some("x".repeat(1 << 20)))).await;
    let page = async |after| {
        let page = listing::steps(db.pool(), job.id, after, 10).await.unwrap()?;
        Some((Vec::from_iter(page.items.into_iter().map(|step| step.name)).join(" "), page.is_cut))
    };
    assert_eq!(page(None).await, Some(("plan a".to_owned(), true)));
    assert_eq!(page(Some("a")).await, Some(("b".to_owned(), false)));
    assert_eq!(page(Some("unknown")).await, None);
}

#[tokio::test]
async fn jobs_are_listed_newest_first_under_each_filter() {
    let db = Database::new().await;
    let failed = add(&db, "shop").await;
    fail(&db, &failed).await;
    let mut document = mesh("web", "shop");
    let labels = BTreeMap::from([("tier".to_owned(), "gold".to_owned())]);
    (document.metadata.team, document.metadata.labels) = (Some("other".to_owned()), labels.clone());
    let queued = db.add(&document).await;

    let any = || JobFilter { kind: None, name: None, state: None, older_than: None };
    for (filter, selection, expected) in [
        (any(), first(10), vec![&queued, &failed]),
        (any(), first(1), vec![&queued]),
        (any(), Selection { team: Some("default"), ..first(10) }, vec![&failed]),
        (any(), Selection { labels, ..first(10) }, vec![&queued]),
        (JobFilter { kind: Some(Kind::Mesh), ..any() }, first(10), vec![&queued]),
        (JobFilter { name: Some("shop"), ..any() }, first(10), vec![&failed]),
        (JobFilter { state: Some(JobState::Failed), ..any() }, first(10), vec![&failed]),
        (JobFilter { older_than: Some(queued.id), ..any() }, first(10), vec![&failed]),
    ] {
        let page = listing::jobs(db.pool(), &filter, &selection).await.unwrap();
        assert_eq!(
            Vec::from_iter(page.items.iter().map(|job| job.id)),
            Vec::from_iter(expected.iter().map(|it| it.id))
        );
    }
}

#[tokio::test]
async fn an_empty_database_and_an_object_that_has_nothing_yet_can_be_read() {
    let db = Database::new().await;
    let (pool, mut connection) = (db.pool(), db.connection().await);
    let scope = Scope { named: &[(DocumentKind::Cluster, "shop")], pruned_set: None, team: None };
    let queue = census::queue(pool).await.unwrap();
    assert_eq!((queue.due, queue.running, queue.waiting, queue.oldest_due_seconds), (0, 0, 0, 0.0));
    assert_eq!(census::first_expiry(pool, "istio/root-ca").await.unwrap(), None);
    assert_eq!(scope.weight(&mut connection, &[]).await.unwrap(), 0);

    let uid = add(&db, "shop").await.object_uid;
    let object = objects::find(pool, Kind::Cluster, "shop").await.unwrap().unwrap();
    assert_eq!((object.observed_generation, object.deleted_at, object.expires_at), (None, None, None));
    assert_eq!(jobs::removals(pool, &object).await.unwrap(), []);
    let around = listing::surroundings(pool, &[object]).await.unwrap().remove(0);
    assert_eq!((around.job_error, around.mesh, around.drifted, around.obstacles), (None, None, vec![], vec![]));
    assert!(around.outage.is_none());
    assert_eq!(census::objects(pool).await.unwrap()[0].phase(), Phase::Provisioning);
    assert_eq!(census::live_jobs(pool).await.unwrap(), [(JobState::Queued, 1)]);
    let place = census::places(pool).await.unwrap().remove(0);
    assert_eq!((place.account.as_str(), place.region, place.project), ("default", None, None));
    assert_eq!(accounts::pinned(pool, uid, "aws/default").await.unwrap(), None);
    assert_eq!(inventory::versions_in_flux(pool, &[uid]).await.unwrap()[&uid], "");
    assert!(adoptions::setback(pool, &*claim(&db).await).await.unwrap().is_none());
    assert!(!documents::is_in_set(pool, uid, "default/all").await.unwrap());
    assert_eq!(scope.with_neighbours(&mut connection).await.unwrap(), [uid]);
}

#[tokio::test]
async fn an_object_is_found_by_its_mesh_team_and_set_until_it_is_removed() {
    let db = Database::new().await;
    let (pool, mut connection) = (db.pool(), db.connection().await);
    let (shop, web) = (add(&db, "shop").await.object_uid, db.add(&mesh("web", "shop")).await.object_uid);
    members::join(&mut connection, web, shop).await.unwrap();
    documents::put_in_set(&mut connection, shop, "default/all").await.unwrap();
    let found = async || {
        let check = jobs::enqueue_by_name(pool, (Kind::Cluster, "shop"), None, JobAction::DriftCheck).await.unwrap();
        [
            names(members::of_mesh(pool, web).await.unwrap()),
            names(members::mesh_of(pool, shop).await.unwrap()),
            names(documents::of_team(pool, "default").await.unwrap()),
            names(documents::in_set(pool, "default/all").await.unwrap()),
            names(documents::in_sets(pool, "default/").await.unwrap()),
            names(documents::clusters_named_in_cloud(pool, "shop").await.unwrap()),
            Vec::from_iter(check.map(|job| job.name)),
        ]
        .map(|names| names.join(" "))
    };
    assert_eq!(found().await, ["shop", "web", "shop web", "shop", "shop", "shop", "shop"]);
    objects::remove(&mut connection, shop, None).await.unwrap();
    assert_eq!(found().await, ["", "", "web", "", "", "", ""]);
}
