//! All SQL. Replicas share nothing but this database.
//!
//! Locks are taken in one order: objects, then jobs, then steps; several of a sort in the order of their ids.
//!
//! Queries are checked at compile time against their descriptions in `.sqlx/`, which `./dev sql` writes. The compiler
//! takes three things on trust: a column named `"x!"` is never null, one named `"x: T"` holds a `T`, and an argument
//! `as _` fits its parameter. The last two are for JSON and for enums that are stored as text.

pub mod accounts;
pub mod adoptions;
pub mod audit;
pub mod budget;
pub mod census;
pub mod certificates;
mod connector;
pub mod definitions;
pub mod documents;
mod enqueue;
pub mod environments;
pub mod events;
pub mod footprint;
pub mod inventory;
pub mod jobs;
pub mod keys;
pub mod leftovers;
pub mod lifetimes;
pub mod listing;
pub mod locks;
pub mod members;
pub mod monitors;
pub mod objects;
pub mod outages;
pub mod outbox;
pub mod paging;
mod parameters;
mod relay;
pub mod restores;
pub mod retention;
pub mod retries;
pub mod schedule;
pub mod secret_copies;
pub mod secrets;
pub mod shared_tags;
pub mod signals;
mod startup;
pub mod steps;
pub mod sweeps;
pub mod tokens;
pub mod transitions;
pub mod unasked;
mod uncached;
mod watchdog;

use std::sync::Arc;

use meshwright_core::crypto::{Cipher, CryptoError};
use meshwright_core::object::UnreadableSpec;
use sqlx::PgPool;
use sqlx::postgres::PgConnectOptions;

use self::connector::Connector;
use self::watchdog::Watchdog;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("database error: {0}")]
    Database(#[from] sqlx::Error),
    #[error("cannot migrate the database: {0}")]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error("stored data cannot be read: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    Crypto(#[from] CryptoError),
    #[error("the step was taken over, or its job has ended")]
    ClaimLost,
    #[error(
        "a connection does not keep its session, as behind a pooler in transaction or statement mode. Put the pooler in \
         session mode (in PgBouncer, add pool_mode=session to this database's line under [databases]), or point \
         DATABASE_URL at PostgreSQL itself"
    )]
    SharedSessions,
    #[error(
        "it accepts connections but runs no query. If it is a pooler, check that it reaches PostgreSQL and that its pool \
         is not full (in PgBouncer, raise pool_size)"
    )]
    NoFreeSession,
}

impl From<UnreadableSpec> for StoreError {
    fn from(error: UnreadableSpec) -> Self {
        Self::Malformed(error.0)
    }
}

impl StoreError {
    /// Whether the same request may well work in a moment.
    pub fn is_transient(&self) -> bool {
        use sqlx::Error;
        match self {
            // A replica that has the key is on its way, as none starts without every key that is in use.
            Self::ClaimLost | Self::Crypto(CryptoError::WrongKey) => true,
            Self::Database(Error::Database(error)) => {
                // The SQLSTATE classes for connections, rolled-back transactions, resources and shutdowns,
                // a server that has become a standby, and a transaction that sat idle.
                let classes = ["08", "40", "53", "57", "25006", "25P03"];
                error.code().is_some_and(|code| classes.iter().any(|class| code.starts_with(class)))
            }
            Self::Database(error) => {
                matches!(
                    error,
                    Error::Io(_) | Error::Tls(_) | Error::Protocol(_) | Error::PoolTimedOut | Error::PoolClosed
                )
            }
            _ => false,
        }
    }
}

/// Planning a claim costs more than running it, and PostgreSQL would plan it anew for each limit. A bitmap scan would
/// read the whole backlog to sort it.
const QUEUE_SESSION: &[&str] = &["plan_cache_mode = force_generic_plan", "enable_bitmapscan = off"];
/// One each for the claims, the heartbeat, the reader and the recorder.
const QUEUE_CONNECTIONS: u32 = 4;

#[derive(Clone)]
pub struct Store {
    pool: PgPool,
    queue: PgPool,
    connector: Arc<Connector>,
    watchdog: Arc<Watchdog>,
    cipher: Arc<Cipher>,
}

impl Store {
    /// Connects and migrates.
    pub async fn open(options: PgConnectOptions, connections: u32, cipher: Cipher) -> Result<Self> {
        // PgBouncer refuses this parameter, and since PostgreSQL 12 its default loses no digits.
        let options = options.extra_float_digits(None);
        startup::prepare(options.clone()).await?;
        let connector = Connector::new(options)?;
        Ok(Self {
            pool: connector.pool(connections, &[]),
            queue: connector.pool(QUEUE_CONNECTIONS, QUEUE_SESSION),
            watchdog: Arc::new(Watchdog::start(Arc::clone(&connector))),
            connector,
            cipher: Arc::new(cipher),
        })
    }

    pub fn pool(&self) -> &PgPool {
        &self.pool
    }

    /// For claiming, renewing, reading and recording steps, so that a busy [`Self::pool`] costs no lease.
    pub fn queue(&self) -> &PgPool {
        &self.queue
    }

    pub fn watchdog(&self) -> &Watchdog {
        &self.watchdog
    }

    pub fn cipher(&self) -> &Cipher {
        &self.cipher
    }
}
