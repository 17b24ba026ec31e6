//! Gives each Rust test a database of its own, whose clock the test can put forward.

mod fixtures;

use std::time::{Duration, Instant};

use meshwright_core::crypto::Cipher;
use meshwright_store::Store;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor};
use uuid::Uuid;

pub use self::fixtures::{cluster, mesh};

/// Names a throwaway server. Its databases go with it.
const SERVER: &str = "MESHWRIGHT_TEST_POSTGRES";
/// It only turns a hang into a failure, so it is generous.
const TIMEOUT: Duration = Duration::from_mins(1);

/// The service takes every time from these two functions. With `pg_catalog` last in the search path, it finds ours.
///
/// PostgreSQL dates its sessions by the real clock, so the store's watchdog would take them all for abandoned once ours
/// is ahead. The last function keeps it from ending them.
const CLOCK: &str = "
    CREATE TABLE test_clock (ahead interval NOT NULL);
    INSERT INTO test_clock VALUES ('0');
    CREATE FUNCTION public.now() RETURNS timestamptz STABLE
        RETURN (SELECT pg_catalog.now() + ahead FROM test_clock);
    CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz
        RETURN (SELECT pg_catalog.clock_timestamp() + ahead FROM test_clock);
    CREATE FUNCTION public.pg_terminate_backend(integer) RETURNS boolean RETURN false;";

pub struct Database {
    /// Migrated.
    pub store: Store,
}

impl Database {
    pub async fn new() -> Self {
        let url =
            std::env::var(SERVER).unwrap_or_else(|_| panic!("{SERVER} is not set; run this test with ./dev unit"));
        let server: PgConnectOptions = url.parse().expect("the server's URL is valid");
        let name = format!("test_{}", Uuid::new_v4().simple());
        run(&server, format!("CREATE DATABASE {name}")).await;
        let options = server.database(&name);
        run(&options, format!("ALTER DATABASE {name} SET search_path = public, pg_catalog; {CLOCK}")).await;
        let cipher = Cipher::generate_key().and_then(|key| Cipher::new(&key)).expect("a new key is valid");
        Self { store: Store::open(options, 4, cipher).await.expect("the migrations apply") }
    }

    /// Puts the database's clock forward. It goes on running.
    pub async fn advance(&self, time: Duration) {
        let query = sqlx::query("UPDATE test_clock SET ahead = ahead + make_interval(secs => $1)");
        query.bind(time.as_secs_f64()).execute(self.store.pool()).await.expect("the clock is there");
    }
}

async fn run(options: &PgConnectOptions, script: String) {
    let mut db = options.connect().await.expect("the test server answers");
    db.execute(AssertSqlSafe(script)).await.expect("the script runs");
    db.close().await.expect("the connection closes");
}

/// Gives the first answer that `probe` has.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(answer) = probe().await {
            return answer;
        }
        assert!(began.elapsed() < TIMEOUT, "timed out waiting for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
