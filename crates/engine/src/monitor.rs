//! Checks the resources that may need something done while no job runs. Every replica takes its share.

use std::sync::Arc;

use meshwright_core::inventory::{Entry, EntryState};
use meshwright_provider::{Class, Monitor, NextCheck, ProviderError, Result, Services};
use meshwright_store as store;
use meshwright_store::monitors::Claim;
use meshwright_store::{StoreError, monitors};
use serde::Deserialize;
use serde_json::Value;
use tokio::task::JoinSet;
use tracing::Instrument;

/// How many checks one replica runs at once.
const AT_ONCE: usize = 32;
/// The pause after a check that found nothing to do, in poll intervals.
const IDLE_POLLS: u32 = 6;

/// Runs until it is dropped. A check that is under way then falls due again when its lease ends.
pub async fn run(services: Arc<Services>) {
    let (kinds, mut running) = (services.catalog.monitored_kinds(), JoinSet::new());
    loop {
        if let Err(error) = start_due_checks(&services, &kinds, &mut running).await {
            tracing::warn!(%error, "cannot start the checks of monitored resources");
        }
        tokio::time::sleep(services.settings.poll_interval).await;
    }
}

async fn start_due_checks(services: &Arc<Services>, kinds: &[&str], running: &mut JoinSet<()>) -> store::Result<()> {
    let db = services.store.pool();
    monitors::add_all_of(db, kinds).await?;
    loop {
        while running.try_join_next().is_some() {}
        for claim in monitors::claim(db, AT_ONCE - running.len(), Monitor::lease(&services.settings)).await? {
            let span = tracing::info_span!("monitor", object = claim.object_name, resource = claim.key);
            running.spawn(check_and_record(Arc::clone(services), Arc::new(claim)).instrument(span));
        }
        if running.len() < AT_ONCE {
            return Ok(());
        }
        running.join_next().await;
    }
}

async fn check(services: &Arc<Services>, claim: &Arc<Claim>, memo: &mut Value) -> Result<NextCheck> {
    let entry = Entry::deserialize(&claim.entry).map_err(StoreError::from)?;
    if claim.is_removed || entry.state() == EntryState::Gone {
        return Ok(NextCheck::Never);
    }
    let driver = services.catalog.driver(&entry.kind)?;
    driver.monitor(&Monitor::new(Arc::clone(services), Arc::clone(claim), entry), memo).await
}

async fn check_and_record(services: Arc<Services>, claim: Arc<Claim>) {
    let mut memo = claim.memo.clone();
    let (next, obstacle) = match check(&services, &claim, &mut memo).await {
        Ok(next) => (next, None),
        Err(failure) => {
            tracing::debug!(%failure, "a check did not finish");
            let is_brief = matches!(failure.class, Class::Wait | Class::Interrupted);
            let obstacle = needs_a_person(&failure).then(|| failure.message.replace('\0', ""));
            (if is_brief { NextCheck::Soon } else { NextCheck::Later }, obstacle)
        }
    };
    if let Some(news) = obstacle.as_deref().filter(|_| obstacle != claim.obstacle) {
        tracing::warn!("{news}");
    }
    let (db, poll) = (services.store.pool(), services.settings.poll_interval);
    let recorded = match next {
        NextCheck::Soon => monitors::release(db, &claim, poll, &memo, obstacle.as_deref()).await,
        NextCheck::Later => monitors::release(db, &claim, poll * IDLE_POLLS, &memo, obstacle.as_deref()).await,
        NextCheck::After(pause) => monitors::release(db, &claim, pause, &memo, obstacle.as_deref()).await,
        NextCheck::Never => monitors::remove(db, &claim).await,
    };
    if let Err(error) = recorded {
        tracing::warn!(%error, "cannot record a check; it is repeated when its lease ends");
    }
}

fn needs_a_person(failure: &ProviderError) -> bool {
    matches!(failure.class, Class::Blocked | Class::Fatal)
        || matches!(failure.code.as_str(), "NoCredentials" | "UNAUTHENTICATED")
        || matches!(failure.code.as_str(), "DrainBlocked" | "ClusterUnreachable" | "Unauthorized" | "Forbidden")
}
