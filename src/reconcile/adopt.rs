//! Takes over a running cluster with all of its parts, or with none.
//!
//! Nothing is marked until every part has been found fit. The parts become ready in one transaction, once all of them
//! are marked. A failure before that takes the marks off again, and only then fails the step. After a
//! cancel, a sweep takes them off.

use std::time::Duration;

use meshwright_core::inventory::Event;
use meshwright_engine::mutation::{Mutation, is_settling, mutate};
use meshwright_engine::unmark::unmark;
use meshwright_engine::{Outcome, Run};
use meshwright_provider::{ProviderError, Purpose, Result};
use meshwright_store::adoptions::Setback;
use meshwright_store::{adoptions, inventory, objects, schedule};
use serde_json::Value;

use crate::platform::CATALOG;
use crate::preflight::adoption;
use crate::preflight::adoption::{Part, marked};
use crate::reconcile;

pub async fn adopt(run: &mut Run) -> Result<Outcome> {
    run.timeout = Duration::from_mins(30);
    let (run, db) = (&*run, run.services.store.pool());
    let setback = match adoptions::setback(db, &run.claim).await? {
        Some(setback) => setback,
        None => {
            let Err(failure) = take_over(run).await else { return Ok(Outcome::Done) };
            let Some(error) = run.final_error(&failure) else { return Err(failure) };
            let setback = Setback { job: run.claim.job_id, at: run.claim.now(), error };
            adoptions::set_setback(db, &run.claim, Some(&setback)).await?;
            setback
        }
    };
    let marked = marked(&inventory::load(db, run.claim.object_uid).await?);
    let left = unmark(run, marked, setback.at).await?;
    adoptions::set_setback(db, &run.claim, None).await?;

    let Setback { error, .. } = setback;
    let outcome = if left.is_empty() {
        "The cluster was not adopted, and is as it was".to_owned()
    } else {
        schedule::request_sweep(db, run.claim.object_uid, run.services.settings.sweep_delay).await?;
        format!("The cluster was not adopted. {}. A sweep will try again to remove them", left.join("; "))
    };
    let message = format!("{}. {outcome}", error.message.trim_end_matches('.'));
    Err(ProviderError::blocked(error.code, message).with_request_id(error.request_id.as_deref()))
}

/// For an adoption whose job could not undo it, as that was cancelled or found the cloud out of reach.
pub async fn undo(run: &Run) -> Result<Outcome> {
    let (db, uid) = (run.services.store.pool(), run.claim.object_uid);
    let (object, entries) = (objects::get(db, uid).await?, inventory::load(db, uid).await?);
    // A failed sweep can be retried after the adoption was, and has succeeded.
    if !adoption::is_half_done(&object, &entries) {
        return Ok(Outcome::Done);
    }
    let left = unmark(run, marked(&entries), run.claim.started_at).await?;
    if left.is_empty() { Ok(Outcome::Done) } else { Err(ProviderError::blocked("MarksLeft", left.join("; "))) }
}

async fn take_over(run: &Run) -> Result<()> {
    let pool = run.services.store.pool();
    let subject = {
        let mut db = pool.acquire().await?;
        let object = objects::get(&mut *db, run.claim.object_uid).await?;
        reconcile::subject(&mut db, &object).await?
    };
    let parts = adoption::trial(&run.services, &subject).await?.into_parts()?;

    // A job that was stopped may have marked what the spec now leaves out, and the next plan would delete that.
    let mut dropped = marked(&subject.inputs.inventory);
    dropped.retain(|entry| parts.iter().all(|part| part.entry.id != entry.id));
    if let Some(left) = unmark(run, dropped, run.claim.started_at).await?.into_iter().next() {
        return Err(ProviderError::blocked("MarksLeft", left));
    }

    let unmarked: Vec<_> = parts.iter().filter(|part| !part.marks.is_empty()).collect();
    for part in &unmarked {
        mark(run, part).await?;
    }
    if !unmarked.is_empty() {
        return Err(ProviderError::wait("waiting for the ownership tags to become visible"));
    }

    let mut tx = pool.begin().await?;
    for Part { mut entry, outputs, .. } in parts {
        entry.memo = Value::Null;
        entry.mark_ready(outputs);
        inventory::save_if_job_is_live(&mut *tx, &run.claim, &entry).await?;
    }
    Ok(tx.commit().await?)
}

async fn mark(run: &Run, part: &Part) -> Result<()> {
    let (driver, cx) =
        (CATALOG.driver(&part.entry.kind)?, run.context(Purpose::Converge, part.entry.after(Event::Adopted)));
    if is_settling(&cx, part.entry.intent.as_ref().filter(|intent| intent.answered).map(|intent| intent.at)) {
        return Ok(());
    }
    meshwright_provider::account::admit(&cx).await?;
    let id = part.entry.cloud_id.as_deref().unwrap_or_default();
    mutate(driver, &cx, Mutation::Update { id, differences: &part.marks, subject: String::new() }).await
}
