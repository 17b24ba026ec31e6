//! What a provider knows when it looks at a resource between jobs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::Entry;
use meshwright_core::settings::Settings;
use meshwright_store::monitors::Claim;
pub use meshwright_store::monitors::Status as MonitorStatus;
use meshwright_store::{certificates, monitors};
use serde_json::Value;

use crate::{Context, Result, Services};

/// When a monitored resource is to be checked again. After a wait it is `Soon`, and after another failure `Later`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextCheck {
    Soon,
    Later,
    After(Duration),
    Never,
}

/// One check of one resource. The settings and the state of its entry are the jobs' alone to write.
pub struct Monitor {
    pub services: Arc<Services>,
    pub entry: Entry,
    claim: Arc<Claim>,
    began: Instant,
}

impl Monitor {
    pub fn new(services: Arc<Services>, claim: Arc<Claim>, entry: Entry) -> Self {
        Self { services, entry, claim, began: Instant::now() }
    }

    /// No heartbeat renews it between checkpoints, so it has to outlast a slow call.
    pub fn lease(settings: &Settings) -> Duration {
        settings.lease * 6
    }

    pub fn team(&self) -> &str {
        &self.claim.team
    }

    /// Whether a job's step has begun to change or remove the resource, and has not ended.
    pub fn has_step(&self) -> bool {
        self.claim.has_step
    }

    /// Stores a certificate's new dates as the entry's outputs, unless a job has changed the entry meanwhile.
    pub async fn record_certificate_dates(&self, outputs: &Value) -> Result<()> {
        Ok(certificates::record_dates(self.services.store.pool(), self.owner(), &self.entry, outputs).await?)
    }
}

/// The right to act on a resource, for code that serves both a job's step and a monitor.
pub trait Lease: Sync {
    fn services(&self) -> &Services;

    fn owner(&self) -> ObjectUid;

    /// The database's clock.
    fn now(&self) -> DateTime<Utc>;

    /// Whether the stored spec may be acted on.
    fn is_spec_current(&self) -> bool;

    /// Renews the lease, or fails if the right to act is gone. It comes before each mutating call.
    fn checkpoint(&self) -> impl Future<Output = Result<()>> + Send;
}

impl Lease for Monitor {
    fn services(&self) -> &Services {
        &self.services
    }

    fn owner(&self) -> ObjectUid {
        self.claim.object_uid
    }

    fn now(&self) -> DateTime<Utc> {
        self.claim.claimed_at + self.began.elapsed()
    }

    fn is_spec_current(&self) -> bool {
        !self.services.settings.restored
    }

    async fn checkpoint(&self) -> Result<()> {
        Ok(monitors::renew(self.services.store.pool(), &self.claim, Self::lease(&self.services.settings)).await?)
    }
}

impl Lease for Context {
    fn services(&self) -> &Services {
        &self.services
    }

    fn owner(&self) -> ObjectUid {
        Context::owner(self)
    }

    fn now(&self) -> DateTime<Utc> {
        Context::now(self)
    }

    fn is_spec_current(&self) -> bool {
        true
    }

    async fn checkpoint(&self) -> Result<()> {
        Context::checkpoint(self).await
    }
}
