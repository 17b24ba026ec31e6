//! The encryption keys of a replica: checking them against the database, and finishing a rotation.

use std::time::Duration;

use anyhow::{Result, bail};
use meshwright_store as store;
use meshwright_store::{Store, keys};

/// Refuses to go on unless the replica can read all that is stored, and all that the other replicas will store.
pub async fn check(store: &Store, origin: &str) -> Result<()> {
    let ours = store.cipher().key_ids();
    let mut stored = keys::in_use(store.pool()).await?.into_iter().map(|(id, _)| id);
    let needed = match stored.find(|id| !ours.contains(&id.as_str())) {
        Some(missing) => missing,
        None => keys::take_over(store.pool(), &ours).await?,
    };
    if !ours.contains(&needed.as_str()) {
        bail!(
            "this database needs the encryption key with the id {needed}, and {origin} has only {}. \
             Give every replica that key, in MESHWRIGHT_ENCRYPTION_KEY or --encryption-key-file; to change keys, list \
             the new one before it. If none was ever given, it is the file encryption-key in the first replica's data \
             directory",
            ours.join(", ")
        );
    }
    Ok(())
}

/// Moves secrets to the first key for as long as the replica has others, since replicas that have not been restarted
/// yet go on writing with theirs.
pub async fn finish_rotation(store: Store, interval: Duration) {
    let mut was_done = false;
    loop {
        match reencrypt(&store).await {
            Ok(is_done) if is_done && !was_done => {
                tracing::info!(key = store.cipher().key_id(), "every stored secret is under the first encryption key");
                was_done = true;
            }
            Ok(is_done) => was_done = is_done,
            Err(error) => tracing::warn!(%error, "cannot re-encrypt secrets with the first encryption key"),
        }
        tokio::time::sleep(interval).await;
    }
}

/// Returns whether nothing was left to do. While replicas differ on the first key, the one that started last is right.
async fn reencrypt(store: &Store) -> store::Result<bool> {
    Ok(keys::current(store.pool()).await? == store.cipher().key_id() && keys::reencrypt(store).await? == 0)
}
