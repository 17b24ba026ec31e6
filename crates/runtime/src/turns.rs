//! Requests that plan take turns by team, each on a thread of its own, so that no team's can hold up another's work.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, sleep_until, timeout_at};

/// Requests of one team, waiting or running.
pub const QUEUE: usize = 40;
pub const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// Requests that compute at once, which bounds their memory and their database connections.
const SLOTS: usize = 2;
/// Requests that have a thread, which includes those that only wait for a cloud.
const THREADS: usize = 100;
/// Runs of another program for one team at once.
const PROGRAMS: usize = 2;
/// A run that takes longer is waiting for the network.
const LONGEST_PROGRAM: Duration = Duration::from_millis(250);
/// A request that waits this long for a lock gives up its slot.
const LONGEST_LOCK_WAIT: Duration = Duration::from_millis(200);
/// A team that is paced computes for one second in this many.
const PACE: u32 = 3;
/// How far it may run ahead of that pace.
const BURST: Duration = Duration::from_secs(3);

tokio::task_local! {
    static CURRENT: Arc<Running>;
}

pub struct Turns {
    is_paced: bool,
    lanes: Mutex<HashMap<String, Arc<Lane>>>,
    slots: Arc<Semaphore>,
    threads: Arc<Semaphore>,
}

/// One team's requests.
struct Lane {
    places: Arc<Semaphore>,
    turn: Arc<Semaphore>,
    programs: Semaphore,
    cloud_calls: Arc<Semaphore>,
    /// When it will have rested for all that it has computed.
    rested_at: Mutex<Instant>,
}

/// The queue is full, or did not move in time. It says how long to stay away.
pub struct Busy(pub Duration);

/// A place in a team's queue.
pub struct Place<'a> {
    turns: &'a Turns,
    lane: Arc<Lane>,
    _place: OwnedSemaphorePermit,
}

/// The head of a team's queue.
pub struct Turn<'a> {
    place: Place<'a>,
    permit: OwnedSemaphorePermit,
}

struct Running {
    lane: Arc<Lane>,
    is_paced: bool,
    turn: Mutex<Option<OwnedSemaphorePermit>>,
    slot: Mutex<Option<OwnedSemaphorePermit>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Turns {
    pub fn new(is_paced: bool) -> Self {
        let [slots, threads] = [SLOTS, THREADS].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { is_paced, lanes: Mutex::default(), slots, threads }
    }

    pub fn join(&self, team: &str) -> Result<Place<'_>, Busy> {
        let (mut lanes, now) = (locked(&self.lanes), Instant::now());
        if lanes.len() == lanes.capacity() {
            lanes.retain(|_, lane| Arc::strong_count(lane) > 1 || *locked(&lane.rested_at) > now);
        }
        let lane = lanes.entry(team.to_owned()).or_insert_with(|| {
            let [places, turn, cloud_calls] = [QUEUE, 1, 1].map(|permits| Arc::new(Semaphore::new(permits)));
            Arc::new(Lane { places, turn, cloud_calls, programs: Semaphore::new(PROGRAMS), rested_at: Mutex::new(now) })
        });
        let place = Arc::clone(&lane.places).try_acquire_owned().map_err(|_| lane.busy())?;
        Ok(Place { turns: self, lane: Arc::clone(lane), _place: place })
    }
}

impl Lane {
    fn rest_left(&self) -> Duration {
        locked(&self.rested_at).saturating_duration_since(Instant::now() + BURST)
    }

    fn busy(&self) -> Busy {
        Busy(self.rest_left().max(Duration::from_secs(1)))
    }

    async fn acquire(&self, semaphore: &Arc<Semaphore>, deadline: Instant) -> Result<OwnedSemaphorePermit, Busy> {
        let permit = timeout_at(deadline, Arc::clone(semaphore).acquire_owned()).await;
        permit.ok().and_then(Result::ok).ok_or_else(|| self.busy())
    }
}

impl<'a> Place<'a> {
    /// Waits for the team's earlier requests, and then for its rest.
    pub async fn advance(self) -> Result<Turn<'a>, Busy> {
        let deadline = Instant::now() + LONGEST_WAIT;
        let permit = self.lane.acquire(&self.lane.turn, deadline).await?;
        let rest = self.lane.rest_left();
        if Instant::now() + rest > deadline {
            return Err(self.lane.busy());
        } else if !rest.is_zero() {
            sleep_until(Instant::now() + rest).await;
        }
        Ok(Turn { place: self, permit })
    }
}

impl Turn<'_> {
    /// Each team has one request at most waiting for a slot, so slots go round the teams. Dropping the future drops
    /// `work`, and `None` means that it panicked.
    pub async fn run<T: Send + 'static>(
        self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<Option<T>, Busy> {
        let (Place { turns, lane, _place }, deadline) = (self.place, Instant::now() + LONGEST_WAIT);
        let thread = lane.acquire(&turns.threads, deadline).await?;
        let slot = Mutex::new(Some(lane.acquire(&turns.slots, deadline).await?));
        let running = Arc::new(Running { lane, is_paced: turns.is_paced, turn: Mutex::new(Some(self.permit)), slot });

        let (runtime, (mut sender, receiver)) = (tokio::runtime::Handle::current(), oneshot::channel());
        tokio::task::spawn_blocking(move || {
            let mut work = Box::pin(CURRENT.scope(Arc::clone(&running), work));
            let metered = std::future::poll_fn(|cx| {
                let began = Instant::now();
                let polled = work.as_mut().poll(cx);
                running.charge(began, began.elapsed());
                polled
            });
            let outcome = runtime.block_on(async {
                tokio::select! {
                    outcome = metered => Some(outcome),
                    () = sender.closed() => None,
                }
            });
            drop((work, running, thread));
            if let Some(outcome) = outcome {
                sender.send(outcome).ok();
            }
        });
        Ok(receiver.await.ok())
    }
}

impl Running {
    fn charge(&self, began: Instant, spent: Duration) {
        if self.is_paced {
            let mut rested_at = locked(&self.lane.rested_at);
            *rested_at = (*rested_at).max(began) + spent * PACE;
        }
    }
}

/// Says that the present request will mostly wait from here on. Its team's next one may start only if this one
/// `is_small`, as it keeps its memory.
pub fn step_aside(is_small: bool) {
    let Ok(running) = CURRENT.try_with(Arc::clone) else { return };
    locked(&running.slot).take();
    locked(&running.turn).take_if(|_| is_small);
}

/// Lets another team have the present request's slot if `locking` takes long. The request then ends without one, as it
/// must not wait for a slot while it holds locks.
pub async fn wait_for_locks<T>(locking: impl Future<Output = T>) -> T {
    let mut locking = Box::pin(locking);
    if let Ok(outcome) = tokio::time::timeout(LONGEST_LOCK_WAIT, &mut locking).await {
        return outcome;
    }
    step_aside(false);
    locking.await
}

/// In a dry run, waits for the right to queue its team's next call to a cloud.
pub async fn cloud_call() -> Option<OwnedSemaphorePermit> {
    let running = CURRENT.try_with(Arc::clone).ok().filter(|running| running.is_paced)?;
    Arc::clone(&running.lane.cloud_calls).acquire_owned().await.ok()
}

/// Counts the run of another program against the present request's team, if there is one.
pub async fn run_program<T>(program: impl Future<Output = T>) -> T {
    let Ok(running) = CURRENT.try_with(Arc::clone) else { return program.await };
    let _permit = running.lane.programs.acquire().await;
    let began = Instant::now();
    let outcome = program.await;
    running.charge(began, began.elapsed().min(LONGEST_PROGRAM));
    outcome
}
