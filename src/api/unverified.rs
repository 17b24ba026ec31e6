//! Bounds the memory of the bodies whose signatures have yet to be checked.
//!
//! When it is full, the body that has been arriving for longest goes, so that stalled senders cannot keep out an event.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::body::Body;
use futures::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::MAX_BODY_BYTES;
use super::problem::{Code, Problem, Result};

const MOST_BYTES: usize = 32 * MAX_BODY_BYTES;
/// How long an evicted body gets to free its room, before another is evicted.
const EVICTION_TIME: Duration = Duration::from_millis(20);

pub struct UnverifiedBodies {
    room: Semaphore,
    next_id: AtomicU64,
    /// Those that hold room and are not complete, the oldest first.
    arriving: Mutex<BTreeMap<u64, CancellationToken>>,
}

struct Arrival<'a> {
    all: &'a UnverifiedBodies,
    id: u64,
    evicted: CancellationToken,
}

impl UnverifiedBodies {
    pub fn new() -> Self {
        Self { room: Semaphore::new(MOST_BYTES), next_id: AtomicU64::new(0), arriving: Mutex::default() }
    }

    /// Reads a body up to where it is too large, and gives the room that it holds.
    pub async fn read(&self, body: Body) -> Result<(Body, Option<SemaphorePermit<'_>>)> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let arrival = Arrival { all: self, id, evicted: CancellationToken::new() };
        let read = arrival.evicted.run_until_cancelled(arrival.read(body)).await;
        read.unwrap_or_else(|| {
            Err(Problem::too_many(
                "too many hook events are arriving at once; send this one again",
                Duration::from_secs(1),
            ))
        })
    }

    fn arriving(&self) -> MutexGuard<'_, BTreeMap<u64, CancellationToken>> {
        self.arriving.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> Arrival<'a> {
    async fn read(&self, body: Body) -> Result<(Body, Option<SemaphorePermit<'a>>)> {
        let (mut chunks, mut bytes, mut held) = (body.into_data_stream(), Vec::new(), None::<SemaphorePermit<'a>>);
        while bytes.len() <= MAX_BODY_BYTES
            && let Some(chunk) = chunks.next().await
        {
            let chunk = chunk
                .map_err(|error| Problem::new(Code::BadRequest, format!("cannot read the request body: {error}")))?;
            let room = self.make_room(u32::try_from(chunk.len()).unwrap_or(u32::MAX)).await;
            if let Some(held) = &mut held {
                held.merge(room);
            } else {
                held = Some(room);
                self.all.arriving().insert(self.id, self.evicted.clone());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes.into(), held))
    }

    async fn make_room(&self, bytes: u32) -> SemaphorePermit<'a> {
        let all: &'a UnverifiedBodies = self.all;
        if let Ok(room) = all.room.try_acquire_many(bytes) {
            return room;
        }
        loop {
            self.evict_the_oldest_other();
            if let Ok(Ok(room)) = timeout(EVICTION_TIME, all.room.acquire_many(bytes)).await {
                return room;
            }
        }
    }

    fn evict_the_oldest_other(&self) {
        let mut arriving = self.all.arriving();
        let oldest = arriving.keys().copied().find(|id| *id != self.id);
        if let Some(evicted) = oldest.and_then(|id| arriving.remove(&id)) {
            evicted.cancel();
        }
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        self.all.arriving().remove(&self.id);
    }
}
