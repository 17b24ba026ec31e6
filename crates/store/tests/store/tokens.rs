//! Which bearer tokens are accepted.

use std::time::Duration;

use meshwright_core::caller::Role;
use meshwright_spec::HumanDuration;
use meshwright_store::tokens::{NewToken, Token, TokenState};
use meshwright_store::{keys, restores, tokens};
use meshwright_testing::Database;

use crate::worker::{DAY, HOUR};

/// With the configured token `admin`.
async fn installed() -> Database {
    let db = Database::new().await;
    keys::take_over(db.pool(), &db.store.cipher().key_ids()).await.unwrap();
    tokens::ensure_admin(&mut *db.connection().await, &"admin".into()).await.unwrap();
    db
}

/// Its name is its secret too.
async fn insert(db: &Database, name: &str, ttl: Duration) -> Token {
    let (team, ttl) = ("shop".to_owned(), HumanDuration(ttl));
    let new = NewToken { name: name.to_owned(), team, role: Role::Viewer, trusted: false, ttl };
    tokens::insert(db.pool(), &new, &name.into(), "admin").await.unwrap()
}

async fn state(db: &Database, secret: &str) -> Option<TokenState> {
    tokens::authenticate(db.pool(), secret).await.unwrap().map(|found| found.token.state)
}

#[tokio::test]
async fn a_token_is_active_until_it_expires_is_revoked_or_is_replaced_in_the_configuration() {
    let db = installed().await;
    let (brief, revoked) = (insert(&db, "brief", HOUR).await, insert(&db, "revoked", DAY).await);
    assert_eq!((brief.state, state(&db, "unknown").await), (TokenState::Active, None));
    let before = tokens::authenticate(db.pool(), "admin").await.unwrap().unwrap();
    assert_eq!((before.token.role, before.token.created_by, before.token.expires_at), (Role::Admin, None, None));

    tokens::revoke(&mut *db.connection().await, revoked.id).await.unwrap();
    db.advance(HOUR).await;
    let listed = tokens::list(db.pool(), None, None, None, 10).await.unwrap();
    let states: Vec<_> = listed.iter().map(|token| token.state).collect();
    assert_eq!(states, [TokenState::Active, TokenState::Expired, TokenState::Revoked]);
    assert!(restores::history(db.pool()).await.unwrap().tokens_revoked_at > before.tokens_revoked_at);

    tokens::ensure_admin(&mut *db.connection().await, &"next".into()).await.unwrap();
    assert_eq!((state(&db, "admin").await, state(&db, "next").await), (None, Some(TokenState::Active)));
}

#[tokio::test]
async fn a_new_epoch_suspends_every_token_until_it_is_confirmed() {
    let db = installed().await;
    let history = restores::history(db.pool()).await.unwrap();
    assert_eq!((history.is_original, history.epoch, history.timeline), (Some(true), None, None));
    assert_eq!(history.has_restarted, None);
    let (one, other) = (insert(&db, "one", DAY).await, insert(&db, "other", DAY).await);

    assert_eq!(restores::begin_epoch(&mut *db.connection().await, None).await.unwrap(), 2);
    assert_eq!(insert(&db, "later", DAY).await.state, TokenState::Active);
    assert_eq!(tokens::confirm(db.pool(), Some(one.id)).await.unwrap()[0].state, TokenState::Active);
    assert_eq!(state(&db, "other").await, Some(TokenState::Unconfirmed));
    assert_eq!(Vec::from_iter(tokens::confirm(db.pool(), None).await.unwrap().iter().map(|it| it.id)), [other.id]);

    assert_eq!(state(&db, "admin").await, Some(TokenState::Unconfirmed));
    tokens::ensure_admin(&mut *db.connection().await, &"admin".into()).await.unwrap();
    assert_eq!(state(&db, "admin").await, Some(TokenState::Active));
}
