//! The API in this process, on a database of its own. It has no workers and no cloud's clients, so jobs stay queued, and
//! a request that would call a cloud gets 500.

use std::sync::Arc;
use std::time::Duration;

use http::Extensions;
use meshwright_core::settings::Settings;
use meshwright_provider::Services;
use meshwright_store::keys;
use meshwright_store::signals::Signals;
use meshwright_testing::Database;
use tempfile::TempDir;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::client::Client;
use crate::api;
use crate::platform::{AllPlatforms, CATALOG};
use crate::restore::RestoreDetector;
use crate::server::listener::Listener;

pub const ADMIN_TOKEN: &str = "the-admin-token-of-a-test";

pub struct TestApp {
    pub admin: Client,
    pub services: Arc<Services>,
    database: Database,
    _running: (DropGuard, AbortOnDropHandle<()>, TempDir),
}

impl TestApp {
    pub async fn start() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(configure: impl FnOnce(&mut Settings)) -> Self {
        let (database, data_dir) = (Database::new().await, TempDir::new().unwrap());
        let mut settings = Settings {
            data_dir: data_dir.path().to_owned(),
            default_account_teams: vec!["*".to_owned()],
            egress_cidrs: vec!["192.0.2.1/32".parse().unwrap()],
            ..Settings::for_tests()
        };
        configure(&mut settings);
        let store = database.store.clone();
        keys::take_over(store.pool(), &store.cipher().key_ids()).await.unwrap();
        let restores = RestoreDetector::start(store.clone(), &settings, Some(ADMIN_TOKEN.into())).await.unwrap();
        let listener = Listener::bind("127.0.0.1:0", None, &settings).await.unwrap();
        let (signals, listening) = Signals::listen(&store);
        let services = Services::new(settings, store, &CATALOG, Box::new(AllPlatforms), Extensions::new());

        let (admin, shutdown) = (Client::new(&listener.url(), ADMIN_TOKEN), CancellationToken::new());
        let router = api::router(Arc::clone(&services), signals, restores, shutdown.clone());
        tokio::spawn(listener.serve(router, shutdown.clone()));
        Self { admin, services, database, _running: (shutdown.drop_guard(), listening, data_dir) }
    }

    /// Puts the database's clock forward.
    pub async fn advance(&self, time: Duration) {
        self.database.advance(time).await;
    }

    /// For what no request can show or bring about.
    pub fn db(&self) -> &sqlx::PgPool {
        self.services.store.pool()
    }
}
