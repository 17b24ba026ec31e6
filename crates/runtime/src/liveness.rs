//! Tells whether the loops that drive jobs are still making rounds, for `/healthz`.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loop {
    Engine,
    Scheduler,
}

/// When each loop's next round is to begin. A loop that this replica does not run has no entry.
#[derive(Default)]
pub struct Liveness(Mutex<BTreeMap<Loop, Instant>>);

impl Liveness {
    /// Call it before a loop first starts and after each of its rounds, whether or not the round's queries worked.
    pub fn expect_round(&self, of: Loop, after: Duration) {
        self.due().insert(of, Instant::now() + after);
    }

    /// The loops whose round has lasted over `limit`. Time until the database last failed does not count: its timeouts
    /// make rounds slow, and a restart of the process would not mend it.
    pub fn stalled(&self, limit: Duration, database_failed_at: Option<Instant>) -> Vec<Loop> {
        let is_late = |due: Instant| database_failed_at.map_or(due, |failed| failed.max(due)).elapsed() > limit;
        self.due().iter().filter(|(_, due)| is_late(**due)).map(|(name, _)| *name).collect()
    }

    fn due(&self) -> MutexGuard<'_, BTreeMap<Loop, Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
