//! Outages: which steps are waiting one out, and which objects' have been announced.

use std::time::Duration;

use meshwright_core::id::{JobId, ObjectUid};
use meshwright_core::job::{JobState, Outage};
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor, PgPool};

use crate::parameters::uuids;
use crate::{Result, jobs, objects};

pub struct Unannounced {
    pub object_uid: ObjectUid,
    pub job_id: JobId,
    pub outage: Outage,
}

/// Whether a step of one of `objects` is waiting out an outage, however young.
pub async fn holds_up(db: impl PgExecutor<'_>, objects: &[ObjectUid]) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM steps WHERE object_uid = ANY($1) AND outage IS NOT NULL AND finished_at IS NULL)
               AS "exists!""#,
        &uuids(objects)
    );
    Ok(query.fetch_one(db).await?)
}

/// Forgets the outages that are seen to be over, so that the next one is announced. A job that is cancelled or gives
/// up is no such sign; a step that gets an answer is, and so is a later job that succeeds.
pub async fn forget_ended(db: impl PgExecutor<'_>) -> Result<()> {
    let query = sqlx::query!(
        "DELETE FROM outages WHERE object_uid = ANY(ARRAY(
             SELECT object_uid FROM outages
             WHERE NOT EXISTS (SELECT FROM steps WHERE object_uid = outages.object_uid
                                 AND outage IS NOT NULL AND finished_at IS NULL AND outage->'isLasting' = 'true')
               AND coalesce((
                 SELECT (witness.outage IS NULL AND witness.state IN ('waiting', 'succeeded', 'failed'))
                        OR EXISTS (SELECT FROM jobs WHERE name = j.name AND position >= j.position
                                                      AND object_uid = j.object_uid AND state = 'succeeded')
                 FROM steps witness JOIN jobs j ON j.id = witness.job_id WHERE witness.id = step_id), true)
             FOR UPDATE SKIP LOCKED))"
    );
    query.execute(db).await?;
    Ok(())
}

/// Moves each announced outage on to the latest step that meets it, which may be of a later job.
pub async fn follow(db: impl PgExecutor<'_>) -> Result<()> {
    let query = sqlx::query!(
        "UPDATE outages SET step_id = moved.latest FROM (
             SELECT object_uid, latest FROM outages, LATERAL (
                 SELECT max(id) AS latest FROM steps WHERE object_uid = outages.object_uid
                   AND outage IS NOT NULL AND finished_at IS NULL AND outage->'isLasting' = 'true') found
             WHERE latest <> step_id FOR UPDATE OF outages SKIP LOCKED) moved
         WHERE outages.object_uid = moved.object_uid"
    );
    query.execute(db).await?;
    Ok(())
}

/// Notes up to `limit` outages as announced, and returns them. Of two replicas, only one gets each.
pub async fn take_unannounced(db: &mut PgConnection, limit: u16) -> Result<Vec<Unannounced>> {
    let query = sqlx::query!(
        r#"WITH found AS (
               SELECT DISTINCT ON (object_uid) object_uid, id, job_id, outage FROM steps
               WHERE outage IS NOT NULL AND finished_at IS NULL AND outage->'isLasting' = 'true'
                 AND NOT EXISTS (SELECT FROM outages WHERE object_uid = steps.object_uid)
               ORDER BY object_uid, id LIMIT $1),
           noted AS (INSERT INTO outages SELECT object_uid, id FROM found ON CONFLICT DO NOTHING RETURNING object_uid)
           SELECT object_uid, job_id, outage AS "outage!: Json<Outage>" FROM found JOIN noted USING (object_uid)"#,
        i64::from(limit)
    );
    let query = query.map(|row| Unannounced {
        object_uid: ObjectUid(row.object_uid),
        job_id: JobId(row.job_id),
        outage: row.outage.0,
    });
    Ok(query.fetch_all(db).await?)
}

/// Cancels the drift checks that wait out an outage while their object has other work, or a failed job that may be
/// retried. That work may well not need what is down. The next check is due after `next_check`.
pub async fn cancel_checks_in_the_way(pool: &PgPool, next_check: Option<Duration>) -> Result<()> {
    let query = sqlx::query!(
        "SELECT j.id, o.uid FROM jobs j JOIN objects o ON o.uid = j.object_uid
         WHERE j.id = ANY(ARRAY(SELECT DISTINCT job_id FROM steps
                                WHERE outage IS NOT NULL AND finished_at IS NULL AND outage->'isLasting' = 'true'))
           AND j.action = 'drift-check'
           AND (o.revisit_at <= now()
                OR (SELECT state FROM jobs WHERE id = o.job_id) IN ('queued', 'running', 'failed'))
         LIMIT 50"
    );
    for (check, object) in query.map(|row| (JobId(row.id), ObjectUid(row.uid))).fetch_all(pool).await? {
        let mut tx = pool.begin().await?;
        objects::lock(&mut tx, &[object]).await?;
        if !jobs::lock(&mut tx, &[check]).await?.is_empty() {
            jobs::end(&mut tx, check, JobState::Cancelled, "cancelled in an outage, to make way for other work")
                .await?;
            let query = sqlx::query!(
                "UPDATE objects SET drift_check_at = now() + make_interval(secs => $2) WHERE uid = $1",
                object.0,
                next_check.map(|it| it.as_secs_f64())
            );
            query.execute(&mut *tx).await?;
        }
        tx.commit().await?;
    }
    Ok(())
}
