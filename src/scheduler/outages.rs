//! Tells of the outages that last.

use meshwright_core::notification::Event;
use meshwright_provider::Services;
use meshwright_store::{Result, objects, outages, outbox};

const ANNOUNCED_AT_ONCE: u16 = 200;

/// Sends one event for each object whose outage has become a lasting one, however many steps and jobs meet it.
pub async fn announce(services: &Services) -> Result<()> {
    let pool = services.store.pool();
    outages::forget_ended(pool).await?;
    outages::follow(pool).await?;
    let mut tx = pool.begin().await?;
    for found in outages::take_unannounced(&mut tx, ANNOUNCED_AT_ONCE).await? {
        let object = objects::get(&mut *tx, found.object_uid).await?;
        outbox::add(&mut tx, &Event::cloud_unavailable(&object, found.job_id, &found.outage)).await?;
    }
    Ok(tx.commit().await?)
}
