//! Lets go of resources that stay in the cloud: takes our marks off them, as far as they can be reached.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use futures::{StreamExt, stream};
use meshwright_core::inventory::Entry;
use meshwright_provider::{Class, Observed, ProviderError, Purpose, Result, marks};
use meshwright_store::inventory;
use tokio::time::{Instant, timeout_at};

use crate::mutation::{is_settling, may_yet_appear, under_lease};
use crate::step::{Outcome, Run};

const AT_ONCE: usize = 8;
/// A cloud that drops every packet must not cost one timeout for each resource.
const LONGEST_PASS: Duration = Duration::from_secs(45);
/// How long a cloud that is at work on it gets, in settle times. One that fails or is silent gets one.
const TIME_AT_WORK: u32 = 10;

/// The step of an orphaned object, which adds to `notes` what it could not do. No cloud can make it fail.
pub async fn unmark_all(run: &Run, mut notes: Vec<String>) -> Result<Outcome> {
    let inventory = inventory::load(run.services.store.pool(), run.claim.object_uid).await?;
    notes.extend(unmark(run, inventory.all().cloned().collect(), run.claim.started_at).await?);
    Ok(if notes.is_empty() { Outcome::Done } else { Outcome::Noted(notes.join("; ")) })
}

/// Takes each of `entries` out of the inventory once it is rid of its marks, and says which keep them. While it is
/// worth trying again, it fails with a wait that has no deadline but its own, which counts from `since`.
pub async fn unmark(run: &Run, entries: Vec<Entry>, since: DateTime<Utc>) -> Result<Vec<String>> {
    let deadline = Instant::now() + LONGEST_PASS;
    let tries: Vec<_> = entries.iter().map(|entry| unmark_by(run, entry, deadline)).collect();
    let answers: Vec<Result<()>> = stream::iter(tries).buffered(AT_ONCE).collect().await;
    let has_progressed = answers.iter().any(Result::is_ok);
    let has_time = |settle_times: u32| run.claim.now() < since + run.services.settings.settle_time * settle_times;

    let mut left = Vec::new();
    for (entry, failure) in entries.iter().zip(answers).filter_map(|(entry, answer)| Some((entry, answer.err()?))) {
        let goes_on = match failure.class {
            Class::Interrupted => return Err(failure),
            Class::Blocked | Class::Fatal => false,
            Class::Deferred => true,
            Class::Wait if failure.code != "ClusterUnreachable" => has_progressed || has_time(TIME_AT_WORK),
            Class::Wait | Class::Transient | Class::Unanswered => has_progressed || has_time(1),
        };
        if goes_on {
            let message = format!("removing Meshwright's ownership tags from {}: {}", entry.id.key, failure.message);
            return Err(ProviderError { class: Class::Deferred, message, ..failure });
        }
        left.push((failure.to_string(), marks::name(entry)));
    }
    Ok(marks::staying(left.iter().map(|(reason, name)| (reason.as_str(), *name))))
}

async fn unmark_by(run: &Run, entry: &Entry, deadline: Instant) -> Result<()> {
    let silence = || ProviderError::new(Class::Unanswered, "NoAnswer", "there was no answer in time");
    if Instant::now() >= deadline {
        return Err(silence());
    }
    timeout_at(deadline, Box::pin(unmark_one(run, entry))).await.map_err(|_| silence())??;
    Ok(inventory::forget_entry(run.services.store.pool(), &run.claim, &entry.id).await?)
}

async fn unmark_one(run: &Run, entry: &Entry) -> Result<()> {
    let (driver, cx) = (run.services.catalog.driver(&entry.kind)?, run.context(Purpose::Remove, entry.clone()));
    let is_early = may_yet_appear(&cx) || is_settling(&cx, entry.intent.as_ref().map(|intent| intent.at));
    match driver.observe(&cx).await? {
        Observed::Found(found) => {
            for id in found.duplicates.iter().chain([&found.id]) {
                let renewed_at = SystemTime::now();
                cx.checkpoint().await?;
                under_lease(&cx, renewed_at, driver.unmark(&cx, id)).await?;
            }
            Ok(())
        }
        _ if is_early => {
            Err(ProviderError::wait("waiting to see whether the last call to create or tag it went through"))
        }
        Observed::Absent | Observed::Foreign(_) => Ok(()),
    }
}
