//! Workers: claim steps, keep their leases, run them and record the result. The engine knows no cloud and no mesh.

mod converge;
mod duplicates;
mod inspect;
mod monitor;
pub mod mutation;
mod outage;
mod planner;
mod reader;
mod recorder;
mod remove;
mod step;
mod sweep;
pub mod unmark;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use futures::FutureExt;
use meshwright_provider::Services;
use meshwright_runtime::liveness::Loop;
use meshwright_runtime::supervisor::supervise;
use meshwright_store::signals::Signals;
use meshwright_store::steps;
use meshwright_store::steps::Claim;
use meshwright_store::transitions::Transition;
use tokio::sync::watch;
use tokio::task::{self, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

pub use self::planner::Planner;
use self::reader::Reader;
use self::recorder::Recorder;
pub use self::step::{Outcome, Run};

/// How long a stopping replica tries to hand its steps back. Past that, their leases run out.
const HAND_BACK_LIMIT: Duration = Duration::from_secs(3);
/// How long a stopping replica waits for a claim that is under way, whose steps it could not hand back otherwise.
const LAST_CLAIM_LIMIT: Duration = Duration::from_secs(2);
/// Keeps a due step that another transaction has locked from causing a busy loop.
const SHORTEST_NAP: Duration = Duration::from_millis(5);

/// Works until `shutdown`, then hands its steps back. An error means that the process must end.
pub async fn run(
    services: Arc<Services>,
    planner: &'static dyn Planner,
    signals: Arc<Signals>,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    services.liveness.expect_round(Loop::Engine, Duration::ZERO);
    let (recorder, mut recording) = Recorder::start(services.store.queue().clone());
    let (reader, mut reading) = Reader::start(services.store.queue().clone());
    let (held, leases) = watch::channel(HashMap::new());
    let _heartbeat = supervise("heartbeat", Arc::clone(&services), move |it| renew_leases(it, leases.clone()));
    let _monitors = supervise("monitors", Arc::clone(&services), monitor::run);
    let mut pool = WorkerPool { services, planner, reader, recorder, running: JoinSet::new(), held };

    // The reader and the recorder hold the requests of running steps, so they cannot start again without those.
    tokio::select! {
        () = pool.work(&signals, &shutdown) => {}
        () = shutdown.cancelled().then(|()| sleep(LAST_CLAIM_LIMIT)) => {}
        ended = &mut recording => bail!("the task that records steps has stopped: {ended:?}"),
        ended = &mut reading => bail!("the task that reads the inventory has stopped: {ended:?}"),
    }
    pool.hand_back().await;
    Ok(())
}

type Held = HashMap<task::Id, Arc<Claim>>;

struct WorkerPool {
    services: Arc<Services>,
    planner: &'static dyn Planner,
    reader: Reader,
    recorder: Recorder,
    running: JoinSet<()>,
    held: watch::Sender<Held>,
}

impl WorkerPool {
    async fn work(&mut self, signals: &Signals, shutdown: &CancellationToken) {
        while !shutdown.is_cancelled() {
            let nap = self.fill().await;
            self.services.liveness.expect_round(Loop::Engine, nap);
            shutdown.run_until_cancelled(self.rest(nap, signals)).await;
            while let Some(ended) = self.running.try_join_next_with_id() {
                self.release(ended);
            }
        }
    }

    /// Starts as many due steps as there is room for. Returns how long nothing more is expected to fall due.
    async fn fill(&mut self) -> Duration {
        let settings = &self.services.settings;
        let db = self.services.store.queue();
        let poll = settings.poll_interval.min(Duration::from_secs(1));
        let room = usize::from(settings.workers).saturating_sub(self.running.len());
        if room == 0 {
            return poll;
        }
        let claims = match steps::claim(db, room, settings.lease).await {
            Ok(claims) => claims,
            Err(error) => {
                tracing::warn!(%error, "cannot claim steps");
                return poll;
            }
        };
        let is_full = claims.len() == room;
        for claim in claims.into_iter().map(Arc::new) {
            let work = step::run(
                Arc::clone(&self.services),
                self.planner,
                Arc::clone(&claim),
                self.reader.clone(),
                self.recorder.clone(),
            );
            let id = self.running.spawn(work).id();
            self.held.send_modify(|held| drop(held.insert(id, claim)));
        }
        let next = if is_full { None } else { steps::next_due(db).await.ok().flatten() };
        next.map_or(poll, |next| next.max(self.tick()).min(poll))
    }

    /// Returns when it is worth looking for steps again.
    async fn rest(&mut self, nap: Duration, signals: &Signals) {
        let mut wake_at = Instant::now() + nap;
        loop {
            let is_full = self.running.len() >= usize::from(self.services.settings.workers);
            tokio::select! {
                Some(ended) = self.running.join_next_with_id() => self.release(ended),
                () = signals.work.notified() => return,
                () = sleep_until(wake_at) => return,
            }
            if is_full {
                return;
            }
            // The step that ended may be due again before the others. Those that it has freed come with a signal.
            wake_at = wake_at.min(Instant::now() + self.tick());
        }
    }

    /// Waiting steps that fall due within this time are claimed and recorded together.
    fn tick(&self) -> Duration {
        (self.services.settings.poll_interval / 200).max(SHORTEST_NAP)
    }

    fn release(&mut self, ended: Result<(task::Id, ()), task::JoinError>) {
        let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
        self.held.send_modify(|held| drop(held.remove(&id)));
    }

    async fn hand_back(mut self) {
        self.running.shutdown().await;
        let claims: Vec<_> = self.held.borrow().values().cloned().collect();
        let count = claims.len();
        let handed = claims
            .into_iter()
            .map(|claim| self.recorder.record(claim, Transition::HandedBack { pause: Duration::ZERO }));
        match timeout(HAND_BACK_LIMIT, futures::future::join_all(handed)).await {
            Ok(_) => tracing::info!(count, "handed running steps back"),
            Err(_) => tracing::warn!(count, "could not hand running steps back; their leases will run out"),
        }
    }
}

async fn renew_leases(services: Arc<Services>, held: watch::Receiver<Held>) {
    let lease = services.settings.lease;
    let mut beat = interval(lease / 4);
    beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        beat.tick().await;
        let claims: Vec<(i64, Uuid)> = held.borrow().values().map(|claim| (claim.step_id, claim.token)).collect();
        if !claims.is_empty()
            && let Err(error) = steps::renew(services.store.queue(), &claims, lease).await
        {
            tracing::warn!(%error, "cannot renew leases");
        }
    }
}
