//! Keeps trying a write, on a connection of its own. `/readyz` tells the outcome, and a failure retires the pools'
//! connections, which may lead to a server that is gone or no longer the primary.

use std::sync::Arc;
use std::time::{Duration, Instant};

use meshwright_runtime::supervisor::supervise;
use sqlx::PgConnection;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::connector::Connector;
use crate::relay::SILENCE_LIMIT;
use crate::{Result, StoreError};

const INTERVAL: Duration = Duration::from_secs(2);
/// Anyone may ask for a probe, so this bounds what asking costs the database.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// Below the five seconds that the chart's readiness probe waits.
const PROBE_LIMIT: Duration = Duration::from_secs(4);

/// Why a write did not succeed, in words that anyone may read. The log has the server's.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unwritable {
    #[error("the database does not answer")]
    NoAnswer,
    #[error("the database is read-only")]
    ReadOnly,
    #[error("the database refuses writes")]
    Refused,
}

impl From<&StoreError> for Unwritable {
    fn from(error: &StoreError) -> Self {
        let StoreError::Database(sqlx::Error::Database(error)) = error else { return Self::NoAnswer };
        match &*error.code().unwrap_or_default() {
            "25006" => Self::ReadOnly,
            // The SQLSTATE classes for connections and shutdowns.
            code if code.starts_with("08") || code.starts_with("57") => Self::NoAnswer,
            _ => Self::Refused,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Status {
    failure: Option<Unwritable>,
    failed_at: Option<Instant>,
}

struct Shared {
    connector: Arc<Connector>,
    asked: Notify,
    status: watch::Sender<Status>,
}

/// Stops when it is dropped.
pub struct Watchdog {
    shared: Arc<Shared>,
    _probing: AbortOnDropHandle<()>,
}

impl Watchdog {
    pub fn start(connector: Arc<Connector>) -> Self {
        let shared = Arc::new(Shared { connector, asked: Notify::new(), status: watch::Sender::default() });
        Self { _probing: supervise("database watchdog", Arc::clone(&shared), run), shared }
    }

    /// The outcome of the next probe to end, which all who ask meanwhile share.
    pub async fn check_writable(&self) -> Result<(), Unwritable> {
        let mut status = self.shared.status.subscribe();
        self.shared.asked.notify_one();
        if timeout(PROBE_LIMIT + SHORTEST_PAUSE, status.changed()).await.is_err() {
            return Err(Unwritable::NoAnswer);
        }
        status.borrow().failure.map_or(Ok(()), Err)
    }

    /// The last time at which the database was known to take no writes.
    pub fn failed_at(&self) -> Option<Instant> {
        let status = *self.shared.status.borrow();
        status.failure.map(|_| Instant::now()).or(status.failed_at)
    }
}

async fn run(shared: Arc<Shared>) {
    let (connector, mut connection) = (&*shared.connector, None);
    loop {
        if connector.take_opened_read_only() {
            connector.retire_all();
            connection = None;
        }
        let outcome = match timeout(PROBE_LIMIT, probe(connector, connection.take())).await {
            Ok(outcome) => outcome,
            Err(late) => Err(sqlx::Error::Io(late.into()).into()),
        };
        let before = *shared.status.borrow();
        let failure = outcome.as_ref().err().map(Unwritable::from);
        match (&outcome, failure) {
            _ if failure == before.failure => {}
            (Err(error), Some(failure)) => tracing::warn!(%error, "{failure}; replacing this replica's connections"),
            _ => tracing::info!("the database takes writes again"),
        }
        connection = outcome.ok();
        if failure.is_some() {
            connector.retire_all();
        }
        let failed_at = failure.or(before.failure).map(|_| Instant::now()).or(before.failed_at);
        shared.status.send_replace(Status { failure, failed_at });

        sleep(SHORTEST_PAUSE).await;
        let _ = timeout(INTERVAL, shared.asked.notified()).await;
    }
}

/// Gives the connection back if it can write.
async fn probe(connector: &Connector, connection: Option<PgConnection>) -> Result<PgConnection> {
    let mut db = match connection {
        Some(db) => db,
        None => connector.connect().await?,
    };
    match end_abandoned_sessions(&mut db).await {
        Ok(0) => {}
        Ok(count) => tracing::warn!(count, "ended database sessions that a replica had lost in mid-statement"),
        // Writes may work although the role may not do this.
        Err(error @ sqlx::Error::Database(_)) => tracing::debug!(%error, "cannot end abandoned database sessions"),
        Err(error) => return Err(error.into()),
    }
    // A real write also meets a full disk and a missing synchronous standby. This one waits for no other replica's.
    let query = sqlx::query!(
        "WITH old AS (DELETE FROM write_probes
                      WHERE ctid = ANY(ARRAY(SELECT ctid FROM write_probes FOR UPDATE SKIP LOCKED)))
         INSERT INTO write_probes DEFAULT VALUES"
    );
    query.execute(&mut db).await?;
    Ok(db)
}

/// No timeout of PostgreSQL 14 ends a session that waits for the rest of a request, cannot send its answer, or waits for
/// a standby, and it keeps its locks meanwhile. The replica that it belongs to has given it up by now.
async fn end_abandoned_sessions(db: &mut PgConnection) -> sqlx::Result<usize> {
    let query = sqlx::query_scalar!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE datname = current_database() AND usename = session_user
           AND application_name = current_setting('application_name')
           AND state = 'active' AND state_change < now() - make_interval(secs => $1)",
        SILENCE_LIMIT.as_secs_f64()
    );
    Ok(query.fetch_all(db).await?.len())
}
