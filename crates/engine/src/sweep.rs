//! Looks once more for all that an object ever owned, and removes what should not be there: a deleted
//! resource that a late call made again, or an idle duplicate of a living one.

use futures::{StreamExt, stream};
use meshwright_core::graph::Role;
use meshwright_core::inventory::{Entry, EntryState, Inventory};
use meshwright_core::plan::same_identity;
use meshwright_provider::{Catalog, Class, Context, Found, Health, Observed, ProviderError, Purpose, Result};
use meshwright_store::inventory;

use crate::mutation::{Mutation, mutate};
use crate::step::{Outcome, Run};
use crate::{duplicates, remove};

const LOOKS_AT_ONCE: usize = 8;

type Stray = Found<serde_json::Value>;

pub async fn sweep(run: &mut Run) -> Result<Outcome> {
    let inventory = inventory::load(run.services.store.pool(), run.claim.object_uid).await?;
    let dependants_first = inventory.edges(|_| true).reversed();
    let contexts: Vec<Context> = (dependants_first.sorted().into_iter())
        .filter_map(|id| inventory.get(id))
        .filter(|entry| {
            is_worth_a_look(entry, &inventory, run.services.catalog)
                && entry.swept_at.is_none_or(|at| at < run.claim.started_at)
        })
        .map(|entry| {
            let purpose = if entry.state() == EntryState::Gone { Purpose::Remove } else { Purpose::Inspect };
            run.context(purpose, entry.clone())
        })
        .collect();
    let looks: Vec<_> = contexts.iter().map(look).collect();
    let findings: Vec<Result<Option<Stray>>> = stream::iter(looks).buffered(LOOKS_AT_ONCE).collect().await;

    let (clean, open): (Vec<_>, Vec<_>) =
        contexts.iter().zip(findings).partition(|(_, found)| matches!(found, Ok(None)));
    let Some((cx, finding)) = open.into_iter().next() else { return Ok(Outcome::Done) };
    // With many resources and a shaky cloud, a pass in which every look succeeds may never come.
    for (cx, _) in &clean {
        cx.entry().swept_at = Some(cx.now());
        cx.save().await?;
    }
    match finding {
        Ok(Some(stray)) => clear_away(cx, &stray).await,
        Ok(None) => Ok(Outcome::Done),
        Err(ProviderError { class: Class::Transient | Class::Unanswered, message, .. }) if !clean.is_empty() => {
            Ok(Outcome::Waiting(message))
        }
        Err(failure) => Err(failure),
    }
}

fn is_worth_a_look(entry: &Entry, inventory: &Inventory, catalog: &Catalog) -> bool {
    let traits = catalog.traits(&entry.kind);
    let has_taken_its_place =
        |live: &Entry| live.kind == entry.kind && same_identity(&traits, &live.config, &entry.config);
    traits.role == Role::Owned
        && match entry.state() {
            EntryState::Ready => true,
            EntryState::Gone => !inventory.live().any(has_taken_its_place),
            EntryState::Pending => entry.was_ready(),
            EntryState::Missing | EntryState::Deleting => false,
        }
}

async fn look(cx: &Context) -> Result<Option<Stray>> {
    let kind = cx.entry().kind.clone();
    let driver = cx.services.catalog.driver(&kind)?;
    let Observed::Found(found) = driver.observe(cx).await? else { return Ok(None) };
    if cx.purpose == Purpose::Remove {
        return Ok(Some(found));
    }
    let idle = duplicates::first_idle(driver, cx, &found).await?.map(str::to_owned);
    Ok(idle.map(|duplicate| Found { duplicates: vec![duplicate], ..found }))
}

async fn clear_away(cx: &Context, stray: &Stray) -> Result<Outcome> {
    let Entry { id, kind, .. } = cx.entry().clone();
    let driver = cx.services.catalog.driver(&kind)?;
    match (stray.duplicates.first(), &stray.health) {
        (Some(duplicate), _) => mutate(driver, cx, Mutation::DeleteDuplicate(duplicate)).await?,
        (None, Health::Busy(_)) => {}
        (None, _) => remove::delete(driver, cx, stray).await?,
    }
    Ok(Outcome::Waiting(format!("removing a stray copy of {}", id.key)))
}
