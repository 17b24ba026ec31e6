//! Keeps all replicas together within a rate of calls to each cloud account and region.
//!
//! Every call books the next free moment in the database and sleeps until then. So that workers do not all end up
//! asleep, and so that teams take turns, a step is sent away before its first call while its team has several
//! calls in that queue already. A team's dry runs have one call in it at most.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use meshwright_core::settings::Settings;
use meshwright_runtime::turns;
use meshwright_store as store;
use meshwright_store::Store;
use sqlx::PgPool;

use crate::{Class, ProviderError, Result};

/// Enough to keep the budget fully used, and few enough that another team's call is never far back.
const QUEUED_PER_TEAM: usize = 4;
/// Once less than this much of a burst is left, in seconds, a team's dry runs call at half the rate.
const KEPT_FOR_JOBS: f64 = 1.0;

tokio::task_local! {
    /// A task-local, because the SDKs have no place to carry it down to their HTTP clients.
    static SPENDER: Spender;
}

struct Spender {
    team: String,
    /// A step that has begun to call is let through to its end, or its earlier calls would be wasted.
    is_admitted: Cell<bool>,
}

/// Has the calls that `work` makes count as those of one of `team`'s steps.
pub fn on_behalf_of<T>(team: &str, work: impl Future<Output = T>) -> impl Future<Output = T> {
    SPENDER.scope(Spender { team: team.to_owned(), is_admitted: Cell::new(false) }, work)
}

/// How many calls each team has queued in this replica, by place.
type Queues = HashMap<(String, String), usize>;

#[derive(Clone, Debug)]
pub struct Budget {
    pool: PgPool,
    calls_per_second: u32,
    queues: Arc<Mutex<Queues>>,
}

impl Budget {
    pub fn new(settings: &Settings, store: &Store) -> Self {
        Self { pool: store.pool().clone(), calls_per_second: settings.cloud_rate, queues: Arc::default() }
    }

    /// Call it before calling `place`, which names a cloud, an account and a region or project.
    pub fn admit(&self, place: &str) -> Result<()> {
        let is_admitted = SPENDER.try_with(|spender| {
            let queued = || self.queues().get(&(place.to_owned(), spender.team.clone())).copied().unwrap_or_default();
            spender.is_admitted.set(spender.is_admitted.get() || queued() < QUEUED_PER_TEAM);
            spender.is_admitted.get()
        });
        // What is not a step, such as a dry run, has nowhere to be sent.
        if is_admitted.unwrap_or(true) {
            return Ok(());
        }
        Err(ProviderError::new(
            Class::Deferred,
            "RateBudget",
            format!("waiting for its turn in the rate budget of {place}"),
        ))
    }

    /// Returns when one call to `place` may be sent.
    pub async fn spend(&self, place: &str) {
        if self.calls_per_second == 0 {
            return;
        }
        let dry_run = turns::cloud_call().await;
        let is_dry_run = dry_run.is_some();
        let delay = |ahead: f64| {
            let pause = if is_dry_run && ahead > -KEPT_FOR_JOBS { 2.0 / f64::from(self.calls_per_second) } else { 0.0 };
            Duration::try_from_secs_f64(ahead.max(pause)).unwrap_or_default()
        };
        match store::budget::book(&self.pool, place, self.calls_per_second).await.map(delay) {
            Ok(delay) if delay.is_zero() => {}
            Ok(delay) => {
                let team = SPENDER.try_with(|spender| spender.team.clone()).unwrap_or_default();
                let _queued = Queued::new(self, (place.to_owned(), team));
                tokio::time::sleep(delay).await;
            }
            // Without the database no step gets far, so the few calls that slip through do no harm.
            Err(error) => tracing::debug!(%error, "cannot reserve a call in the rate budget"),
        }
    }

    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Counts a call as queued until it is dropped.
struct Queued<'a> {
    budget: &'a Budget,
    key: (String, String),
}

impl<'a> Queued<'a> {
    fn new(budget: &'a Budget, key: (String, String)) -> Self {
        *budget.queues().entry(key.clone()).or_default() += 1;
        Self { budget, key }
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.budget.queues().entry(self.key.clone()).and_modify(|count| *count -= 1);
    }
}
