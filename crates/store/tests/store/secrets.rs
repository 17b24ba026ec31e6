//! Teams' secrets, objects' copies of them, and resources' own.

use meshwright_core::inventory::Event;
use meshwright_store::secrets::SecretInfo;
use meshwright_store::{inventory, keys, objects, secret_copies, secrets};
use meshwright_testing::Database;
use secrecy::ExposeSecret;

use crate::worker::{add, claim, claim_all, entry};

async fn put(db: &Database, name: &str, value: &str) -> SecretInfo {
    secrets::put(&mut *db.connection().await, db.store.cipher(), "default", name, &value.into()).await.unwrap()
}

#[tokio::test]
async fn a_secret_is_its_teams_alone_and_gets_a_new_date_only_with_a_new_value() {
    let db = Database::new().await;
    let first = put(&db, "kubeconfig", "one").await;
    assert_eq!(put(&db, "kubeconfig", "one").await.updated_at, first.updated_at);
    assert!(put(&db, "kubeconfig", "two").await.updated_at > first.updated_at);
    let value = async |team| secrets::value(db.pool(), db.store.cipher(), team, "kubeconfig").await.unwrap();
    assert_eq!(value("default").await.unwrap().expose_secret(), "two");
    assert!(value("other").await.is_none());

    add(&db, "shop").await;
    let mut connection = db.connection().await;
    assert_eq!(secrets::users(&mut connection, "default", "kubeconfig").await.unwrap()[0].name, "shop");
    assert_eq!(secrets::credentials(&mut connection, "default").await.unwrap()["kubeconfig"], "Cluster shop");
    assert!(secrets::delete(&mut connection, "other", "kubeconfig").await.unwrap().is_none());
    secrets::delete(&mut connection, "default", "kubeconfig").await.unwrap();
    assert!(value("default").await.is_none());
}

#[tokio::test]
async fn an_object_keeps_the_values_that_its_writes_found_and_its_claims_say_so() {
    let db = Database::new().await;
    let (uid, mut connection) = (add(&db, "with").await.object_uid, db.connection().await);
    add(&db, "without").await;
    let copies = async || {
        let mut copies = secret_copies::open(&db.store, uid, "default").await.unwrap();
        copies.sort_by_key(|(_, written_at, _)| *written_at);
        Vec::from_iter(copies.iter().map(|(_, _, value)| value.expose_secret().to_owned()))
    };
    put(&db, "password", "one").await;
    for is_new in [true, false] {
        assert_eq!(secret_copies::take(&mut connection, uid, &["password"]).await.unwrap(), is_new);
    }
    let mut claims = Vec::from_iter(claim_all(&db).await.iter().map(|it| (it.object_name.clone(), it.has_secrets)));
    claims.sort();
    assert_eq!(claims, [("with".to_owned(), true), ("without".to_owned(), false)]);

    put(&db, "password", "two").await;
    assert_eq!(copies().await, ["one"]);
    secret_copies::take(&mut connection, uid, &["password"]).await.unwrap();
    assert_eq!(copies().await, ["one", "two"]);
    secret_copies::keep_only(&mut connection, uid, &["password"]).await.unwrap();
    assert_eq!(copies().await, ["two"]);
    objects::remove(&mut connection, uid, None).await.unwrap();
    assert!(copies().await.is_empty());
}

#[tokio::test]
async fn a_resources_secret_is_stored_encrypted_and_erased_with_the_resource() {
    let db = Database::new().await;
    let (uid, root) = (add(&db, "shop").await.object_uid, entry("root"));
    let held = claim(&db).await;
    let secret = async || inventory::secret(&db.store, uid, &root.id).await.unwrap();
    inventory::save(db.pool(), &held, &root).await.unwrap();
    assert!(secret().await.is_none());

    inventory::save_secret(&db.store, &held, &root.id, Some(&"key".into())).await.unwrap();
    inventory::save(db.pool(), &held, &root.after(Event::Unwanted)).await.unwrap();
    assert_eq!(secret().await.unwrap().expose_secret(), "key");
    assert_eq!(keys::in_use(db.pool()).await.unwrap(), [(db.store.cipher().key_id().to_owned(), 1)]);
    inventory::save(db.pool(), &held, &root.after(Event::Deleted)).await.unwrap();
    assert!(secret().await.is_none());
}
