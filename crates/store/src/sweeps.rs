//! Sweeps that did not finish. Nobody asked for them, so nobody would retry them.

use std::time::Duration;

use sqlx::PgPool;

use crate::Result;

/// Less than the day for which sweep jobs are kept, since their number is what lengthens the pause.
const LONGEST_PAUSE: Duration = Duration::from_hours(12);

/// Makes a sweep due for each object whose last one failed or was superseded. The pause starts at `delay` and doubles
/// with each failure. A tombstone is given up once it is older than `retention`.
pub async fn reschedule(pool: &PgPool, delay: Duration, retention: Duration) -> Result<()> {
    let query = sqlx::query!(
        "WITH unswept AS (
             SELECT o.uid, j.finished_at,
                    (SELECT count(*) FROM jobs WHERE name = j.name AND object_uid = j.object_uid
                                                 AND action = 'sweep' AND state = 'failed' AND id <> j.id) AS failures
             FROM jobs j JOIN objects o ON o.uid = j.object_uid
             WHERE j.action = 'sweep' AND (j.state = 'failed' OR j.superseded_by IS NOT NULL)
               AND j.finished_at IS NOT NULL AND o.sweep_at IS NULL
               AND (o.removed_at IS NULL OR o.removed_at > now() - make_interval(secs => $3))
               AND NOT EXISTS (SELECT FROM jobs WHERE name = j.name AND position > j.position
                                                  AND object_uid = j.object_uid AND action = 'sweep')
             FOR NO KEY UPDATE OF o SKIP LOCKED)
         UPDATE objects SET sweep_at = finished_at + make_interval(secs => least($1 * 2 ^ least(failures, 20), $2))
         FROM unswept WHERE objects.uid = unswept.uid",
        delay.as_secs_f64(),
        LONGEST_PAUSE.as_secs_f64(),
        retention.as_secs_f64()
    );
    query.execute(pool).await?;
    Ok(())
}
