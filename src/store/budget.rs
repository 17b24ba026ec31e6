//! The shared clock behind the rate budgets.

use std::time::Duration;

use sqlx::PgExecutor;

use super::Result;

/// Books one call, and says how long to hold it back. A place that was idle may burst two seconds' worth.
pub async fn book(db: impl PgExecutor<'_>, place: &str, calls_per_second: u32) -> Result<Duration> {
    let query = "INSERT INTO budgets VALUES ($1, clock_timestamp() - interval '2s' + make_interval(secs => $2))
                 ON CONFLICT (place) DO UPDATE
                 SET booked_until = greatest(budgets.booked_until + make_interval(secs => $2), excluded.booked_until)
                 RETURNING extract(epoch FROM booked_until - clock_timestamp())::float8";
    let seconds = sqlx::query_scalar(query).bind(place).bind(1.0 / f64::from(calls_per_second)).fetch_one(db).await?;
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}
