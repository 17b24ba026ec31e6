//! Moving an object's expiry, and acting on it.

use std::time::Duration;

use chrono::{DateTime, Utc};
use meshwright_core::caller::Caller;
use meshwright_core::id::ObjectUid;
use meshwright_core::job::JobOptions;
use meshwright_core::notification::Event;
use meshwright_core::object::{ExpiryStage, Object};
use meshwright_spec::{Invalid, Kind, LIFETIMES, ValidationError};
use meshwright_store::{Store, audit, jobs, lifetimes, members, objects, outbox};
use sqlx::PgConnection;

use super::{AdmissionError, Result, delete, guardrails, lock_object, rules};

/// How long an object is to live.
#[derive(Clone, Copy, Debug)]
pub enum Until {
    /// Its `spec.ttl`, from now.
    FullTtl,
    /// Likewise, or as much of that as its team's guardrails allow.
    FullTtlAtMost,
    After(Duration),
    At(DateTime<Utc>),
}

pub async fn extend(store: &Store, caller: &Caller, (kind, name): (Kind, &str), until: Until) -> Result<DateTime<Utc>> {
    let mut tx = store.pool().begin().await?;
    let object = lock_object(&mut tx, caller, kind, name).await?;
    let expires_at = renew(&mut tx, &object, until).await?;
    tx.commit().await?;
    Ok(expires_at)
}

/// Returns when the object now expires, which is never earlier than before. The caller holds the object's lock.
pub async fn renew(db: &mut PgConnection, object: &Object, until: Until) -> Result<DateTime<Utc>> {
    if object.deleted_at.is_some() {
        return Err(AdmissionError::Deleting(object.kind, object.name.clone()));
    }
    let Some((ttl, before)) = object.typed_spec()?.ttl().zip(object.expires_at) else {
        return Err(AdmissionError::NoLifetime(object.kind, object.name.clone()));
    };
    let now = lifetimes::now(&mut *db).await?;
    let (field, left) = match until {
        Until::FullTtl | Until::FullTtlAtMost => ("ttl", ttl),
        Until::After(left) => ("ttl", left),
        Until::At(time) => ("expiresAt", (time - now).to_std().unwrap_or_default()),
    };
    if !LIFETIMES.contains(&left) {
        return Err(
            Invalid::from(ValidationError::new(field, "must set an expiry that is 1s to 3650d from now")).into()
        );
    }
    let expires_at = guardrails::limit_expiry(db, object, now + left, matches!(until, Until::FullTtlAtMost)).await?;
    if expires_at <= before {
        return Ok(before);
    }
    Ok(lifetimes::set(db, object.uid, expires_at).await?)
}

/// Whether its protection, or the `mesh` that holds it, keeps `object` from being deleted when it expires.
pub(super) fn is_kept(object: &Object, mesh: Option<&Object>) -> Result<bool> {
    let is_member = mesh.is_some_and(|mesh| rules::keeps(mesh, &object.name));
    Ok(object.typed_spec()?.is_protected() || is_member)
}

/// Gives a new notice to all that a write has left to its expiry: the object itself, and a mesh's members.
pub(super) async fn release(db: &mut PgConnection, notice: Duration, before: &Object, after: &Object) -> Result<()> {
    if after.deleted_at.is_none() && after.expires_at.is_some() {
        let mesh = members::mesh_of(&mut *db, after.uid).await?;
        if (before.deleted_at.is_some() || is_kept(before, mesh.as_ref())?) && !is_kept(after, mesh.as_ref())? {
            restart_notice(db, after.uid, notice).await?;
        }
    }
    if after.kind == Kind::Mesh {
        for cluster in members::of_mesh(&mut *db, after.uid).await? {
            if cluster.deleted_at.is_none() && is_kept(&cluster, Some(before))? && !is_kept(&cluster, Some(after))? {
                restart_notice(db, cluster.uid, notice).await?;
            }
        }
    }
    Ok(())
}

async fn restart_notice(db: &mut PgConnection, uid: ObjectUid, notice: Duration) -> Result<()> {
    if lifetimes::restart_notice(db, uid, notice).await? {
        let object = objects::get(&mut *db, uid).await?;
        outbox::add(db, &Event::expiry_near(&object)).await?;
    }
    Ok(())
}

/// Tells of the expiries that are near, and then carries out those that have come.
pub async fn enforce(store: &Store, notice: Duration) -> Result<()> {
    let mut tx = store.pool().begin().await?;
    for uid in lifetimes::take_due_notices(&mut tx, notice).await? {
        let object = objects::get(&mut *tx, uid).await?;
        outbox::add(&mut tx, &Event::expiry_near(&object)).await?;
    }
    tx.commit().await?;
    for object in lifetimes::expired(store.pool()).await? {
        match expire(store, &object, notice).await {
            Ok(()) | Err(AdmissionError::NoSuchObject(..)) => {}
            Err(error) => tracing::warn!(%error, kind = %object.kind, name = object.name, "cannot act on an expiry"),
        }
    }
    Ok(())
}

/// Deletes the object as a request would, or notes why such a request is refused.
async fn expire(store: &Store, listed: &Object, notice: Duration) -> Result<()> {
    let caller = Caller::service("expiry", &listed.team);
    let mut tx = store.pool().begin().await?;
    let object = lock_object(&mut tx, &caller, listed.kind, &listed.name).await?;
    let now = lifetimes::now(&mut *tx).await?;
    if !is_due(&object, now) {
        return Ok(());
    }
    // It was said to be kept, and what kept it has gone, as when its mesh has expired.
    let mesh = members::mesh_of(&mut *tx, object.uid).await?;
    if object.expiry_stage != Some(ExpiryStage::Announced) && !is_kept(&object, mesh.as_ref())? {
        restart_notice(&mut tx, object.uid, notice).await?;
        return Ok(tx.commit().await?);
    }
    let (stage, mesh) = match delete::begin(&mut tx, object.clone(), &JobOptions::default()).await {
        Ok(deleted) => {
            jobs::supersede(&mut tx, &object, deleted.object.job_id).await?;
            audit::record(&mut *tx, &caller, "expire", &deleted.object).await?;
            outbox::add(&mut tx, &Event::expired(&deleted.object)).await?;
            return Ok(tx.commit().await?);
        }
        Err(AdmissionError::Protected(..)) => (ExpiryStage::Protected, None),
        Err(AdmissionError::MeshMember { mesh, .. }) => {
            // Another replica may be deleting the mesh at this moment.
            let holder = members::mesh_of(&mut *tx, object.uid).await?;
            let Some(holder) = holder.filter(|holder| holder.deleted_at.is_none()) else { return Ok(()) };
            if is_due(&holder, now) && !holder.typed_spec()?.is_protected() {
                return Ok(());
            }
            (ExpiryStage::InMesh, Some(mesh))
        }
        Err(refusal) => return Err(refusal),
    };
    if object.expiry_stage != Some(stage) {
        lifetimes::set_stage(&mut tx, object.uid, stage).await?;
        outbox::add(&mut tx, &Event::expiry_blocked(&object, stage, mesh.as_deref())).await?;
    }
    Ok(tx.commit().await?)
}

fn is_due(object: &Object, now: DateTime<Utc>) -> bool {
    object.deleted_at.is_none() && object.expiry_stage.is_some() && object.expires_at.is_some_and(|end| end <= now)
}
