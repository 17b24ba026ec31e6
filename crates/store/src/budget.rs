//! The shared clock behind the rate budgets.

use sqlx::PgExecutor;

use crate::Result;

/// Books one call, and says for how many seconds to hold it back. A place that was idle may burst two seconds' worth,
/// and what is left of that shows as a negative number.
pub async fn book(db: impl PgExecutor<'_>, place: &str, calls_per_second: u32) -> Result<f64> {
    let query = sqlx::query_scalar!(
        r#"INSERT INTO budgets VALUES ($1, clock_timestamp() - interval '2s' + make_interval(secs => $2))
           ON CONFLICT (place) DO UPDATE
           SET booked_until = greatest(budgets.booked_until + make_interval(secs => $2), excluded.booked_until)
           RETURNING extract(epoch FROM booked_until - clock_timestamp())::float8 AS "seconds!""#,
        place,
        1.0 / f64::from(calls_per_second)
    );
    Ok(query.fetch_one(db).await?)
}
