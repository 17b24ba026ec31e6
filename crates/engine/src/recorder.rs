//! Writes the transitions of all of a replica's steps, as many to a commit as have gathered.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use meshwright_store::steps::Claim;
use meshwright_store::transitions;
use meshwright_store::transitions::Transition;
use sqlx::PgPool;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

const LARGEST_BATCH: usize = 512;
const PAUSE_WHILE_DATABASE_IS_AWAY: Duration = Duration::from_millis(250);

struct Request {
    claim: Arc<Claim>,
    transition: Transition,
    /// Dropped once the transition is written or given up.
    _done: oneshot::Sender<()>,
}

#[derive(Clone)]
pub struct Recorder(mpsc::UnboundedSender<Request>);

impl Recorder {
    pub fn start(pool: PgPool) -> (Self, AbortOnDropHandle<()>) {
        // Each running step has two requests in it at most.
        let (sender, mut requests) = mpsc::unbounded_channel::<Request>();
        let task = tokio::spawn(async move {
            let mut batch = Vec::new();
            while requests.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
                let latest: HashMap<_, _> = batch.iter().map(|request| (request.claim.token, request)).collect();
                let rows: Vec<_> = latest.values().map(|r| (Arc::clone(&r.claim), r.transition.clone())).collect();
                // One row that the database refuses must not take the others with it.
                if !write(&pool, &rows).await && rows.len() > 1 {
                    for row in rows.chunks(1) {
                        write(&pool, row).await;
                    }
                }
                batch.clear();
            }
        });
        (Self(sender), AbortOnDropHandle::new(task))
    }

    /// Queues the transition at once. Awaiting the result waits for the commit.
    pub fn record(&self, claim: Arc<Claim>, transition: Transition) -> impl Future<Output = ()> + use<> {
        let (done, written) = oneshot::channel();
        // If the recorder has stopped, the lease runs out and another worker takes the step.
        let _ = self.0.send(Request { claim, transition, _done: done });
        async move {
            let _ = written.await;
        }
    }
}

async fn write(pool: &PgPool, rows: &[(Arc<Claim>, Transition)]) -> bool {
    loop {
        match transitions::record(pool, rows).await {
            Ok(()) => return true,
            Err(error) if error.is_transient() => tracing::warn!(%error, "cannot record steps yet"),
            Err(error) => {
                tracing::error!(%error, "cannot record steps");
                return false;
            }
        }
        tokio::time::sleep(PAUSE_WHILE_DATABASE_IS_AWAY).await;
    }
}
