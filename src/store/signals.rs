//! Wake-ups through `NOTIFY`. They can be lost, so whoever waits on one also polls.
//!
//! Everything that makes a step due also appends an event, so one channel serves workers and watchers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use sqlx::PgPool;
use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::sync::{Notify, watch};

use super::Store;
use crate::id::JobId;

#[derive(Default)]
pub struct Signals {
    /// Some step may have become due.
    pub work: Notify,
    watchers: Mutex<HashMap<JobId, watch::Sender<()>>>,
}

impl Signals {
    /// Listens until the runtime stops, on a connection of its own.
    pub fn listen(store: &Store) -> Arc<Self> {
        let signals = Arc::new(Self::default());
        let pool = PgPoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
        let pool = pool.connect_lazy_with(store.pool().connect_options().as_ref().clone());
        let listening = Arc::clone(&signals);
        tokio::spawn(async move {
            loop {
                if let Err(error) = listening.relay(&pool).await {
                    tracing::warn!(%error, "not listening for notifications; polling meanwhile");
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
        signals
    }

    /// Changes whenever `job` has a new event. Subscribe first, then read.
    pub fn watch(&self, job: JobId) -> watch::Receiver<()> {
        let mut watchers = self.watchers();
        watchers.retain(|_, sender| !sender.is_closed());
        watchers.entry(job).or_default().subscribe()
    }

    fn watchers(&self) -> MutexGuard<'_, HashMap<JobId, watch::Sender<()>>> {
        self.watchers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn relay(&self, pool: &PgPool) -> sqlx::Result<()> {
        let mut listener = PgListener::connect_with(pool).await?;
        listener.listen("meshwright").await?;
        loop {
            let notification = listener.recv().await?;
            self.work.notify_one();
            let watcher = notification.payload().parse().ok().and_then(|job| self.watchers().get(&job).cloned());
            if let Some(watcher) = watcher {
                watcher.send_replace(());
            }
        }
    }
}
