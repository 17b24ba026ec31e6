//! One cluster's or mesh's part in a write: whether it may be written, and storing it with its job.

use meshwright_core::caller::Caller;
use meshwright_core::id::ObjectUid;
use meshwright_core::job::{JobAction, JobOptions};
use meshwright_core::object::{Object, Phase};
use meshwright_spec::{Document, ValidationError};
use meshwright_store::{documents, jobs, objects};
use sqlx::PgConnection;

use super::lifetime::Until;
use super::review::{Admitted, Options, Outcome};
use super::{AdmissionError, Identity, Precondition, Result, lifetime};
use crate::admission::Rights;

pub(super) fn check_writable(
    caller: &Caller,
    document: &Document,
    found: Option<&Object>,
    precondition: &Precondition,
    options: &Options,
) -> Result<()> {
    let (kind, metadata) = (document.kind, &document.metadata);
    caller.check_may_name(metadata.team.as_deref())?;
    // A create and a hook both want a new object, and not what is left of an old one.
    let wants_new = options.is_by_hook() || matches!(precondition, Precondition::Absent);
    let may_take_back = |object: &Object| !wants_new && !object.job_state.is_live();
    match found {
        Some(object) if !caller.sees(&object.team) => {
            Err(AdmissionError::AlreadyExists(kind.into(), metadata.name.clone()))
        }
        Some(object) if object.deleted_at.is_some() && !may_take_back(object) => {
            Err(AdmissionError::Deleting(kind, metadata.name.clone()))
        }
        // Whoever has protected an environment by hand is not there to be asked.
        Some(object)
            if options.is_by_hook() && object.typed_spec()?.is_protected() && !document.spec.is_protected() =>
        {
            Err(AdmissionError::Protected(kind, metadata.name.clone()))
        }
        _ => {
            precondition.check(kind, &metadata.name, found)?;
            Identity { uid: metadata.uid, generation: metadata.generation }.check(kind, &metadata.name, found)
        }
    }
}

/// Keeps what templates and hooks make apart from all else.
pub(super) async fn check_claim(
    db: &mut PgConnection,
    caller: &Caller,
    document: &Document,
    found: Option<&Object>,
    options: &Options,
) -> Result<Option<ValidationError>> {
    let name = &document.metadata.name;
    match (found, &options.set) {
        (Some(object), Some(set)) if !set.may_take(db, caller, object).await? => {
            Err(AdmissionError::AlreadyExists(object.kind.into(), name.clone()))
        }
        (None, _) if !options.is_by_hook() => super::environments::check_unreserved(db, name).await,
        _ => Ok(None),
    }
}

pub(super) async fn store(
    db: &mut PgConnection,
    caller: &Caller,
    document: &Document,
    before: Option<Object>,
    options: &Options,
) -> Result<Admitted> {
    let found = before.as_ref();
    if let Some(object) = found.filter(|object| object.deleted_at.is_some()) {
        take_back(db, object).await?;
    }
    let (uid, outcome) = insert_or_replace(db, caller, document, found).await?;
    let outcome = super::secrets::take_up(db, uid, &document.spec, outcome).await?;
    if outcome.starts_job() {
        let first_ask_the_clouds = JobOptions { preflight: true, ..JobOptions::default() };
        jobs::enqueue_successor(db, uid, JobAction::Apply, &first_ask_the_clouds).await?;
    }
    if let Some(set) = &options.set {
        documents::put_in_set(db, uid, &set.key(caller)).await?;
    }
    if options.is_by_hook() && found.is_some() && document.spec.ttl().is_some() {
        let object = objects::get(&mut *db, uid).await?;
        lifetime::renew(db, &object, Until::FullTtlAtMost).await?;
    }
    Ok(Admitted { object: objects::get(db, uid).await?, before, outcome, plan: None })
}

/// Ends a deletion whose job has stopped.
async fn take_back(db: &mut PgConnection, object: &Object) -> Result<()> {
    let mut published = object.published.clone();
    published.taken_back.extend(jobs::removals(&mut *db, object).await?);
    objects::publish(db, object.uid, &published, None).await?;
    Ok(documents::unmark_deleted(db, object.uid).await?)
}

async fn insert_or_replace(
    db: &mut PgConnection,
    caller: &Caller,
    document: &Document,
    found: Option<&Object>,
) -> Result<(ObjectUid, Outcome)> {
    let Some(object) = found else {
        let team = document.metadata.team.as_deref().unwrap_or(&caller.team);
        return Ok((documents::insert(db, document, team).await?, Outcome::Created));
    };
    let outcome = match documents::replace(db, object.uid, document).await? {
        Some(generation) if generation != object.generation => Outcome::Updated,
        _ if object.deleted_at.is_some() => Outcome::Restarted,
        Some(_) => Outcome::Relabelled,
        None if object.phase() == Phase::Failed => Outcome::Restarted,
        None => Outcome::Unchanged,
    };
    Ok((object.uid, outcome))
}
