//! Opens connections and pools, sets their sessions up, and retires them when the server may have changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, PgConnection, PgPool, Row};
use tokio::sync::watch;

use crate::relay;
use crate::relay::Relay;

pub const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
/// The relay closes a connection a little after this.
const LONGEST_IDLE: Duration = relay::IDLE_LIMIT.saturating_sub(Duration::from_secs(15));

/// A replica that is frozen or cut off must not keep its locks or its sessions for good.
pub const CLEANUP: &[&str] = &[
    "idle_in_transaction_session_timeout = '5s'",
    "tcp_keepalives_idle = 30",
    "tcp_keepalives_interval = 10",
    "tcp_keepalives_count = 3",
];
/// A live server answers within the relay's limit on silence, if only with this timeout. Every query here is a short one
/// by index, and plans are cached, so one made while a table was still tiny must not scan it for ever after.
const SESSION: &[&str] = &["statement_timeout = '12s'", "enable_seqscan = off", "jit = off"];

pub struct Connector {
    relay: Relay,
    /// No connection that was opened before this time is used again.
    retired_at: watch::Sender<Instant>,
    opened_read_only: AtomicBool,
}

impl Connector {
    pub fn new(options: PgConnectOptions) -> sqlx::Result<Arc<Self>> {
        // The watchdog ends sessions by this name, so it must differ from that of other programs that are given the URL.
        let given = options.get_application_name().map(|name| format!(": {name}")).unwrap_or_default();
        let options = options.application_name(&format!("meshwright serve{given}"));
        let retired_at = watch::Sender::new(Instant::now());
        let retire = retired_at.clone();
        let relay = Relay::start(options, move || retire.send_modify(|at| *at = Instant::now()))?;
        Ok(Arc::new(Self { relay, retired_at, opened_read_only: AtomicBool::new(false) }))
    }

    pub fn pool(self: &Arc<Self>, connections: u32, further_settings: &'static [&'static str]) -> PgPool {
        let (connector, retired_at) = (Arc::clone(self), self.retirements());
        PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .test_before_acquire(false)
            .before_acquire(move |_, connection| {
                let is_fit = connection.age < retired_at.borrow().elapsed() && connection.idle_for < LONGEST_IDLE;
                Box::pin(async move { Ok(is_fit) })
            })
            .after_connect(move |db, _| {
                let connector = Arc::clone(&connector);
                Box::pin(async move { connector.set_up(db, further_settings).await })
            })
            .connect_lazy_with(self.relay.options().clone())
    }

    /// A connection outside any pool.
    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        let mut db = self.relay.options().connect().await?;
        self.set_up(&mut db, &[]).await?;
        Ok(db)
    }

    /// Has the pools replace the connections that they have now. Those in use finish their work first.
    pub fn retire_all(&self) {
        self.retired_at.send_replace(Instant::now());
    }

    /// Changes whenever connections are retired.
    pub fn retirements(&self) -> watch::Receiver<Instant> {
        self.retired_at.subscribe()
    }

    /// Whether a connection that was opened since the last call cannot write. It may stay so after the server can again.
    pub fn take_opened_read_only(&self) -> bool {
        self.opened_read_only.swap(false, Ordering::Relaxed)
    }

    async fn set_up(&self, db: &mut PgConnection, further_settings: &[&str]) -> sqlx::Result<()> {
        let script = set_all(&[CLEANUP, SESSION, further_settings].concat()) + "SHOW transaction_read_only";
        for row in db.fetch_all(AssertSqlSafe(script)).await? {
            self.opened_read_only.fetch_or(row.try_get::<&str, _>(0)? == "on", Ordering::Relaxed);
        }
        Ok(())
    }
}

/// Settings go by `SET`, as poolers refuse most of them in the startup message.
pub fn set_all(settings: &[&str]) -> String {
    settings.iter().flat_map(|it| ["SET ", *it, ";"]).collect()
}
