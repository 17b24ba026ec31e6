//! Reads inventory entries for all of a replica's steps, as many to a query as have gathered.

use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::Inventory;
use meshwright_store::{Result, inventory};
use sqlx::PgPool;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

const LARGEST_BATCH: usize = 512;

struct Request {
    object: ObjectUid,
    keys: Vec<String>,
    answer: oneshot::Sender<Inventory>,
}

#[derive(Clone)]
pub struct Reader {
    requests: mpsc::UnboundedSender<Request>,
    pool: PgPool,
}

impl Reader {
    pub fn start(pool: PgPool) -> (Self, AbortOnDropHandle<()>) {
        // Each running step has one request in it at most.
        let (sender, mut requests) = mpsc::unbounded_channel::<Request>();
        let reader = Self { requests: sender, pool: pool.clone() };
        let task = tokio::spawn(async move {
            let mut batch = Vec::new();
            while requests.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
                let wanted: Vec<_> = batch.iter().map(|request| (request.object, request.keys.as_slice())).collect();
                let found = inventory::load_keys_of_many(&pool, &wanted).await.unwrap_or_default();
                for (request, entries) in batch.drain(..).zip(found) {
                    // The step may have been handed back meanwhile.
                    let _ = request.answer.send(entries);
                }
            }
        });
        (reader, AbortOnDropHandle::new(task))
    }

    /// Only the incarnations of `keys`.
    pub async fn load(&self, object: ObjectUid, keys: &[&str]) -> Result<Inventory> {
        let (answer, answered) = oneshot::channel();
        let _ =
            self.requests.send(Request { object, keys: keys.iter().map(|key| (*key).to_owned()).collect(), answer });
        match answered.await {
            Ok(entries) => Ok(entries),
            // The batch failed. Asking alone gives the error to the step that it belongs to.
            Err(_) => inventory::load_keys(&self.pool, object, keys).await,
        }
    }
}
