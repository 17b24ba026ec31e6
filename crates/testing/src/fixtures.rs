//! Writes objects and jobs as admission does, but without its checks, and reads them back.

use meshwright_core::caller::DEFAULT_TEAM;
use meshwright_core::id::ObjectUid;
use meshwright_core::job::{Job, JobAction, JobOptions, Step};
use meshwright_core::object::Object;
use meshwright_spec::{Document, Kind, Metadata, Spec};
use meshwright_store::jobs::RetryRefusal;
use meshwright_store::{documents, jobs, objects, steps};
use serde_json::{Value, json};
use sqlx::pool::PoolConnection;
use sqlx::{PgPool, PgTransaction, Postgres};

use crate::Database;

/// An external cluster with the further fields of `spec`. Its kubeconfig is the secret `kubeconfig`.
pub fn cluster(name: &str, mut spec: Value) -> Document {
    spec["external"] = json!({ "secretRef": "kubeconfig" });
    document(Kind::Cluster, name, spec)
}

pub fn mesh(name: &str, member: &str) -> Document {
    document(Kind::Mesh, name, json!({ "version": "1.31.4", "members": { member: {} } }))
}

fn document(kind: Kind, name: &str, raw_spec: Value) -> Document {
    let spec = Spec::from_stored(kind, &raw_spec).expect("the spec is readable");
    Document { kind, metadata: Metadata { name: name.to_owned(), ..Metadata::default() }, spec, raw_spec }
}

impl Database {
    pub fn pool(&self) -> &PgPool {
        self.store.pool()
    }

    pub async fn connection(&self) -> PoolConnection<Postgres> {
        self.pool().acquire().await.expect("a connection is free")
    }

    /// Stores a new object, and gives its first job.
    pub async fn add(&self, document: &Document) -> Job {
        let (mut tx, team) = (self.begin().await, document.metadata.team.as_deref().unwrap_or(DEFAULT_TEAM));
        let uid = documents::insert(&mut tx, document, team).await.expect("the object is new");
        let job = jobs::enqueue(&mut tx, uid, JobAction::Apply, &JobOptions::default()).await;
        commit(tx, job.expect("the job is queued")).await
    }

    /// Queues a job behind the object's others.
    pub async fn enqueue(&self, uid: ObjectUid, action: JobAction) -> Job {
        let mut tx = self.lock(uid).await;
        let job = jobs::enqueue(&mut tx, uid, action, &JobOptions::default()).await;
        commit(tx, job.expect("the job is queued")).await
    }

    /// Queues a job in place of the object's others.
    pub async fn supersede(&self, uid: ObjectUid, action: JobAction, options: &JobOptions) -> Job {
        let mut tx = self.lock(uid).await;
        let before = objects::get(&mut *tx, uid).await.expect("the object exists");
        if action == JobAction::Delete {
            documents::mark_deleted(&mut tx, uid).await.expect("the object is marked");
        }
        let job = jobs::enqueue_successor(&mut tx, uid, action, options).await.expect("the job is queued");
        jobs::supersede(&mut tx, &before, job.id).await.expect("the other jobs stop");
        commit(tx, job).await
    }

    /// Says whether the job was live.
    pub async fn cancel(&self, job: &Job) -> bool {
        let mut tx = self.begin().await;
        let was_live = jobs::cancel(&mut tx, job.id).await.expect("the job is read");
        commit(tx, was_live).await
    }

    pub async fn retry(&self, job: &Job) -> Result<Job, RetryRefusal> {
        let mut tx = self.begin().await;
        let answer = jobs::retry(&mut tx, job).await.expect("the job is read");
        commit(tx, answer).await
    }

    pub async fn object(&self, uid: ObjectUid) -> Object {
        objects::get(self.pool(), uid).await.expect("the object exists")
    }

    /// The job as it is now.
    pub async fn job(&self, job: &Job) -> Job {
        jobs::get(self.pool(), job.id).await.expect("the job is read").expect("the job exists")
    }

    pub async fn steps(&self, job: &Job) -> Vec<Step> {
        steps::of_job(self.pool(), job.id).await.expect("the steps are read")
    }

    pub async fn step(&self, job: &Job, name: &str) -> Step {
        self.steps(job).await.into_iter().find(|step| step.name == name).expect("the job has that step")
    }

    async fn begin(&self) -> PgTransaction<'static> {
        self.pool().begin().await.expect("a transaction begins")
    }

    async fn lock(&self, uid: ObjectUid) -> PgTransaction<'static> {
        let mut tx = self.begin().await;
        objects::lock(&mut tx, &[uid]).await.expect("the object is locked");
        tx
    }
}

async fn commit<T>(tx: PgTransaction<'_>, result: T) -> T {
    tx.commit().await.expect("the transaction commits");
    result
}
