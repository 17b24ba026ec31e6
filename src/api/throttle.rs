//! How often, and how much at once, each caller may ask of this replica.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A caller may send this many seconds' worth of requests at once.
const BURST_SECONDS: u32 = 10;

/// A leaky bucket for each key.
pub struct Rate {
    pace: Duration,
    depth: Duration,
    /// When each bucket will be empty.
    drained_at: Mutex<HashMap<String, Instant>>,
}

impl Rate {
    /// One every `pace`, after `burst` at once.
    pub fn new(pace: Duration, burst: u32) -> Self {
        Self { pace, depth: pace.saturating_mul(burst), drained_at: Mutex::default() }
    }

    /// `None` for zero, which is no limit.
    pub fn per_second(count: u32) -> Option<Self> {
        Some(Self::new(Duration::from_secs(1).checked_div(count)?, count.saturating_mul(BURST_SECONDS)))
    }

    /// Whether less than half of the burst is left.
    pub fn is_running_out(&self, key: &str, now: Instant) -> bool {
        let buckets = self.drained_at.lock().unwrap_or_else(PoisonError::into_inner);
        buckets.get(key).is_some_and(|at| at.saturating_duration_since(now) > self.depth / 2)
    }

    /// The error is how long to wait.
    pub fn take(&self, key: &str, now: Instant) -> Result<(), Duration> {
        let mut buckets = self.drained_at.lock().unwrap_or_else(PoisonError::into_inner);
        let backlog = buckets.get(key).map_or(Duration::ZERO, |at| at.saturating_duration_since(now)) + self.pace;
        if backlog > self.depth {
            return Err(backlog - self.depth);
        }
        // Empty buckets go whenever the map would have to grow.
        if buckets.len() == buckets.capacity() {
            buckets.retain(|_, at| *at > now);
        }
        buckets.insert(key.to_owned(), now + backlog);
        Ok(())
    }
}

/// Counts what each key holds open.
#[derive(Clone)]
pub struct ConcurrencyLimit {
    pub most: u32,
    taken: Arc<Mutex<HashMap<String, u32>>>,
}

/// Dropping it frees the permit.
pub struct Permit {
    limit: ConcurrencyLimit,
    key: String,
}

impl ConcurrencyLimit {
    pub fn new(most: u32) -> Self {
        Self { most, taken: Arc::default() }
    }

    pub fn take(&self, key: String) -> Option<Permit> {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        let count = taken.entry(key.clone()).or_default();
        (*count < self.most).then(|| {
            *count += 1;
            Permit { limit: self.clone(), key }
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut taken = self.limit.taken.lock().unwrap_or_else(PoisonError::into_inner);
        match taken.get_mut(&self.key) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(taken.remove(&self.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_burst_passes_and_then_the_pace_holds() {
        let (rate, start) = (Rate::new(SECOND, 3), Instant::now());
        assert_eq!([(); 4].map(|()| rate.take("a", start)), [Ok(()), Ok(()), Ok(()), Err(SECOND)]);
        assert_eq!(rate.take("b", start), Ok(()));
        assert_eq!([(); 2].map(|()| rate.take("a", start + SECOND)), [Ok(()), Err(SECOND)]);
        assert_eq!((0..9).filter(|_| rate.take("a", start + SECOND * 100).is_ok()).count(), 3);
    }

    #[test]
    fn callers_that_have_gone_are_forgotten() {
        let (rate, start) = (Rate::new(SECOND, 3), Instant::now());
        for turn in 0..1000 {
            rate.take(&turn.to_string(), start + SECOND * turn).unwrap();
        }
        assert!(rate.drained_at.lock().unwrap().len() < 10);
    }
}
