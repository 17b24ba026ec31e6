//! What a replica does with the database before it uses it: checks for a pooler that cannot work, and migrates.

use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, Executor, PgConnection, Row};
use tokio::time::timeout;
use uuid::Uuid;

use crate::connector::{ACQUIRE_TIMEOUT, CLEANUP, set_all};
use crate::{Result, StoreError};

/// A pooler whose pool is full lets a client log in, and then keeps its first query waiting.
const SESSION_WAIT: Duration = Duration::from_secs(20);
/// A pooler that hands out its server connections in turn may give the right one by chance, but not this often.
const READS: usize = 4;

/// Its connections have neither the relay nor a statement timeout, as a migration, or the wait for one, may take long.
pub async fn prepare(options: PgConnectOptions) -> Result<()> {
    let pool = PgPoolOptions::new().max_connections(2).acquire_timeout(ACQUIRE_TIMEOUT).connect_lazy_with(options);
    let (mut db, mut other) = (pool.acquire().await?.detach(), pool.acquire().await?.detach());
    let checked = timeout(SESSION_WAIT, check_sessions([&mut db, &mut other])).await;
    checked.map_err(|_| StoreError::NoFreeSession)??;
    close(other).await;

    db.execute(AssertSqlSafe(set_all(CLEANUP))).await?;
    // An advisory lock lets replicas start together. A rolling update runs the previous release beside a newer schema.
    sqlx::migrate!().set_ignore_missing(true).run(&mut db).await?;
    close(db).await;
    Ok(())
}

/// Settings, prepared statements, `LISTEN` and the migrations' lock all need a connection to keep its session. This marks
/// each session and reads the marks back. It prepares nothing, so that it leaves no harm in a session that others share.
async fn check_sessions(mut connections: [&mut PgConnection; 2]) -> Result<()> {
    let marks = [Uuid::new_v4().to_string(), Uuid::new_v4().to_string()];
    for (db, mark) in connections.iter_mut().zip(&marks) {
        db.execute(AssertSqlSafe(format!("SET meshwright.session = '{mark}'"))).await?;
    }
    for (db, mark) in connections.iter_mut().zip(&marks) {
        for _ in 0..READS {
            let row = db.fetch_one("SELECT current_setting('meshwright.session', true)").await?;
            if row.try_get::<Option<&str>, _>(0)? != Some(mark.as_str()) {
                return Err(StoreError::SharedSessions);
            }
        }
    }
    Ok(())
}

/// Saying goodbye only keeps a complaint out of the server's log.
async fn close(db: PgConnection) {
    let _ = sqlx::Connection::close(db).await;
}
