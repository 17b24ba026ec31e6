//! One running engine with its database and its cloud. Most tests have one object, `shop`.

mod cloud;
mod planner;
mod platforms;
mod resource;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use meshwright_core::graph::{Graph, ResourceKind};
use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::Entry;
use meshwright_core::job::{Job, JobAction, JobOptions, JobState, Step, StepError, StepState};
use meshwright_core::settings::Settings;
use meshwright_provider::{Class, ProviderError, Services};
use meshwright_store::signals::Signals;
use meshwright_store::{inventory, steps};
use meshwright_testing::{Database, cluster, eventually};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::cloud::{Call, Cloud, Fault, Item, Status};
use self::planner::GraphPlanner;
use self::platforms::NoPlatforms;
use self::resource::CATALOG;
pub use self::resource::{Cluster, Disk};

/// Like the lease, it passes only when a test advances the clock.
pub const SETTLE_TIME: Duration = Duration::from_hours(2);
pub const LEASE: Duration = Duration::from_hours(30 * 24);

pub struct World {
    pub db: Database,
    pub cloud: Arc<Cloud>,
    pub services: Arc<Services>,
    planner: &'static GraphPlanner,
    replica: Option<(CancellationToken, AbortOnDropHandle<()>)>,
    shop: OnceLock<ObjectUid>,
}

impl World {
    pub async fn new() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let poll_interval = Duration::from_millis(50);
        let mut settings = Settings { poll_interval, lease: LEASE, settle_time: SETTLE_TIME, ..Settings::for_tests() };
        change(&mut settings);
        let (db, cloud, mut clients) = (Database::new().await, Arc::<Cloud>::default(), http::Extensions::new());
        clients.insert(Arc::clone(&cloud));
        let services = Services::new(settings, db.store.clone(), &CATALOG, Box::new(NoPlatforms), clients);
        let planner = Box::leak(Box::<GraphPlanner>::default());
        let mut world = Self { db, cloud, services, planner, replica: None, shop: OnceLock::new() };
        world.start_replica();
        world
    }

    /// A replica that is still running ends as in a crash.
    pub fn start_replica(&mut self) {
        let (services, planner, shutdown) = (Arc::clone(&self.services), self.planner, CancellationToken::new());
        let stop = shutdown.clone();
        let running = tokio::spawn(async move {
            let (signals, _listening) = Signals::listen(&services.store);
            meshwright_engine::run(services, planner, signals, shutdown).await.unwrap();
        });
        self.replica = Some((stop, AbortOnDropHandle::new(running)));
    }

    pub async fn stop_replica(&mut self) {
        let (stop, running) = self.replica.take().unwrap();
        stop.cancel();
        running.await.unwrap();
    }

    pub fn shop(&self) -> ObjectUid {
        *self.shop.get().unwrap()
    }

    /// Stores a new cluster object.
    pub async fn add(&self, name: &str, graph: Graph) -> Job {
        self.planner.set(name, graph);
        self.db.add(&cluster(name, json!({}))).await
    }

    pub async fn apply(&self, graph: Graph) -> Job {
        if let Some(&shop) = self.shop.get() {
            self.planner.set("shop", graph);
            return self.db.supersede(shop, JobAction::Apply, &JobOptions::default()).await;
        }
        let job = self.add("shop", graph).await;
        self.shop.set(job.object_uid).unwrap();
        job
    }

    pub async fn provision(&self, graph: Graph) {
        self.succeeds(&self.apply(graph).await).await;
    }

    pub async fn delete(&self) -> Job {
        self.db.supersede(self.shop(), JobAction::Delete, &JobOptions::default()).await
    }

    /// Runs a job to its success.
    pub async fn run(&self, action: JobAction) -> Job {
        self.succeeds(&self.db.enqueue(self.shop(), action).await).await
    }

    pub async fn retry(&self, job: &Job) -> Job {
        self.db.retry(job).await.unwrap()
    }

    pub async fn succeeds(&self, job: &Job) -> Job {
        self.ends(job, JobState::Succeeded).await
    }

    pub async fn fails(&self, job: &Job) -> StepError {
        self.ends(job, JobState::Failed).await.error.unwrap()
    }

    async fn ends(&self, job: &Job, state: JobState) -> Job {
        let ended = async || Some(self.db.job(job).await).filter(|job| !job.state.is_live());
        let job = eventually("the job to end", ended).await;
        assert_eq!(job.state, state, "{:#?}", self.db.steps(&job).await);
        job
    }

    /// Gives the step `name` once it `matches`. Neither it nor its job may end before that.
    pub async fn step_that(&self, job: &Job, name: &str, matches: impl Fn(&Step) -> bool) -> Step {
        eventually(&format!("the step {name}"), async || {
            let (state, steps) = (self.db.job(job).await.state, self.db.steps(job).await);
            let found = steps.iter().find(|step| step.name == name && matches(step)).cloned();
            let has_ended = !state.is_live() || steps.iter().any(|it| it.name == name && it.finished_at.is_some());
            assert!(found.is_some() || !has_ended, "the step {name} has ended otherwise: {steps:#?}");
            found
        })
        .await
    }

    /// Gives the step `name` once it waits with `reason` in its message.
    pub async fn waits(&self, job: &Job, name: &str, reason: &str) -> Step {
        let says_so = |step: &Step| step.message.as_ref().is_some_and(|message| message.contains(reason));
        self.step_that(job, name, |step| step.state == StepState::Waiting && says_so(step)).await
    }

    /// Returns once no step is held or due.
    pub async fn is_idle(&self) {
        let is_idle = async || steps::next_due(self.db.pool()).await.unwrap().is_none().then_some(());
        eventually("the workers to let go", is_idle).await;
    }

    /// The newest incarnation, as it is stored.
    pub async fn entry(&self, key: &str) -> Entry {
        let entries = inventory::load(self.db.pool(), self.shop()).await.unwrap();
        entries.incarnations(&key.into()).next_back().unwrap().clone()
    }
}

pub fn only(key: &str, resource: impl ResourceKind) -> Graph {
    let mut graph = Graph::default();
    graph.add(key, resource);
    graph
}

/// They do not depend on each other.
pub fn disks(keys: &[&str]) -> Graph {
    let mut graph = Graph::default();
    for key in keys {
        graph.add(*key, Disk::default());
    }
    graph
}

/// `base` in `zone`, and `clone`, which refers to its id.
pub fn base_and_clone(zone: u32) -> Graph {
    let mut graph = Graph::default();
    let base = graph.add("base", Disk { zone, ..Disk::default() }).handle();
    graph.add("clone", Disk { parent: Some(base.id()), ..Disk::default() });
    graph
}

pub fn denied() -> ProviderError {
    ProviderError::blocked("AccessDenied", "not in this account")
}

pub fn transient() -> ProviderError {
    ProviderError::new(Class::Transient, "Unavailable", "try later")
}
