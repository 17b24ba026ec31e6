//! Wake-ups through `NOTIFY`. They can be lost, so whoever waits on one also polls.
//!
//! Everything that makes a step due also appends an event, so one channel serves workers and watchers.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use meshwright_core::id::JobId;
use meshwright_runtime::supervisor::supervise;
use sqlx::Executor;
use sqlx::postgres::PgListener;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::Store;

/// A connection that only listens cannot tell silence from a lack of news, so it asks something this often.
const HEARTBEAT: Duration = Duration::from_secs(5);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Signals {
    /// Some step may have become due.
    pub work: Notify,
    watchers: Mutex<HashMap<JobId, watch::Sender<()>>>,
}

impl Signals {
    /// Listens until the handle is dropped, on a connection of its own.
    pub fn listen(store: &Store) -> (Arc<Self>, AbortOnDropHandle<()>) {
        let signals = Arc::new(Self::default());
        let listening =
            supervise("notifications", (Arc::clone(&signals), store.clone()), |(signals, store)| async move {
                loop {
                    let mut retirements = store.connector.retirements();
                    tokio::select! {
                        Err(error) = signals.forward(&store) => {
                            tracing::warn!(%error, "not listening for notifications; polling meanwhile");
                        }
                        _ = retirements.changed() => {}
                    }
                    sleep(RECONNECT_PAUSE).await;
                }
            });
        (signals, listening)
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

    /// Ends only with an error.
    async fn forward(&self, store: &Store) -> sqlx::Result<()> {
        // A new pool, as the last one's connection may still be waiting for an answer.
        let mut listener = PgListener::connect_with(&store.connector.pool(1, &[])).await?;
        listener.eager_reconnect(false);
        listener.listen("meshwright").await?;
        // Whatever was sent until now is lost.
        self.work.notify_one();
        self.watchers().values().for_each(|watcher| watcher.send_replace(()));
        loop {
            let Ok(received) = timeout(HEARTBEAT, listener.try_recv()).await else {
                listener.execute("SELECT").await?;
                continue;
            };
            let notification = received?.ok_or_else(|| io::Error::other("the connection was closed"))?;
            self.work.notify_one();
            let watcher = notification.payload().parse().ok().and_then(|job| self.watchers().get(&job).cloned());
            if let Some(watcher) = watcher {
                watcher.send_replace(());
            }
        }
    }
}
