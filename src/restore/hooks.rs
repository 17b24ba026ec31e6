//! After a restore, hooks wait with what they had left to do: an environment may have been kept since the backup.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::{DateTime, Utc};
use meshwright_core::id::ObjectUid;
use meshwright_core::notification::Event;
use meshwright_store::{Result, environments, lifetimes, objects, outbox};
use sqlx::PgConnection;

const REASON: &str = "the database was restored, so this event may be out of date; redeliver it to carry it out now";

/// It is taken in two parts, as environments are locked before objects, and jobs after them.
pub struct Hold {
    until: DateTime<Utc>,
    objects: BTreeSet<ObjectUid>,
}

impl Hold {
    /// Holds the waiting events.
    pub async fn begin(db: &mut PgConnection, time: Duration) -> Result<Self> {
        let until = lifetimes::now(&mut *db).await? + time;
        Ok(Self { until, objects: environments::hold_events(db, until, REASON).await?.into_iter().collect() })
    }

    /// Holds the failed deletes too.
    pub async fn complete(mut self, db: &mut PgConnection) -> Result<Self> {
        self.objects.extend(environments::hold_deletes(db, self.until).await?);
        Ok(self)
    }

    /// Completes it, and sends an event for each object.
    pub async fn announce(self, db: &mut PgConnection) -> Result<()> {
        let Self { until, objects } = self.complete(db).await?;
        for uid in objects {
            let object = objects::get(&mut *db, uid).await?;
            outbox::add(db, &Event::hook_held(&object, until)).await?;
        }
        Ok(())
    }
}
