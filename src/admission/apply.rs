//! Creating and changing objects, and the definitions that are sent with them.

use meshwright_core::caller::Caller;
use meshwright_core::id::ObjectUid;
use meshwright_provider::Services;
use meshwright_runtime::turns;
use meshwright_spec::{AnyDocument, Document, DocumentKind, Kind, Spec};
use meshwright_store as store;
use meshwright_store::footprint::Scope;
use meshwright_store::{audit, inventory, jobs, locks, objects};
use sqlx::{Connection, PgConnection, PgTransaction};

use super::definitions::Placed;
use super::error::in_document;
use super::guardrails::Edit;
use super::limits::MaxWeight;
use super::prune::Held;
use super::review::{Admitted, Decision, Options, Outcome, Staged, position};
use super::{
    AdmissionError, Precondition, Result, definitions, downgrade, guardrails, limits, lock_name, review, rules, write,
};

/// Accepts all of `documents` or none. `precondition` holds for each.
pub async fn apply(
    services: &Services,
    caller: &Caller,
    documents: &[Document],
    precondition: &Precondition,
    options: &Options,
) -> Result<Decision> {
    admit(services.store.pool().begin().await?, services, caller, (documents, &[]), precondition, options).await
}

/// Like [`apply`], for documents of any kind.
pub async fn apply_any(
    services: &Services,
    caller: &Caller,
    documents: Vec<AnyDocument>,
    precondition: &Precondition,
    options: &Options,
) -> Result<Decision> {
    let (mut objects, mut placed) = (Vec::new(), Vec::new());
    for (position, document) in documents.into_iter().enumerate() {
        match document {
            AnyDocument::Object(document) => objects.push(document),
            AnyDocument::Definition(definition) => placed.push((position, *definition)),
        }
    }
    admit(services.store.pool().begin().await?, services, caller, (&objects, &placed), precondition, options).await
}

/// Every way of writing a document ends here. What `tx` has done already is kept or dropped with the write.
pub(super) async fn admit(
    mut tx: PgTransaction<'_>,
    services: &Services,
    caller: &Caller,
    (documents, placed): (&[Document], &[Placed]),
    precondition: &Precondition,
    options: &Options,
) -> Result<Decision> {
    let mut named = Vec::from_iter(documents.iter().map(|it| (DocumentKind::from(it.kind), it.metadata.name.as_str())));
    named.extend(placed.iter().map(|(_, it)| (it.kind, it.metadata.name.as_str())));
    limits::check_documents(&mut tx, caller, (documents, placed)).await?;
    let pruned_set = options.set.as_ref().and_then(|set| set.pruned_key(caller));
    let scope = Scope { named: &named, pruned_set, team: caller.confined_to() };
    let max_weight = MaxWeight::before(&mut tx, &scope).await?;
    let dropped = match &options.set {
        Some(set) => set.dropped(&mut tx, caller, &named).await?,
        None => Held::default(),
    };
    let locked = turns::wait_for_locks(lock(&mut tx, &scope, documents, &dropped)).await?;
    let request = Request { services, caller, documents, placed, precondition, options, scope, dropped, max_weight };

    // The jobs that it supersedes go on while it plans. If they record anything meanwhile, it starts over, and they wait.
    let versions =
        if options.dry_run { Default::default() } else { inventory::versions_in_flux(&mut *tx, &locked).await? };
    if !versions.is_empty() {
        let mut attempt = Connection::begin(&mut *tx).await?;
        let staged = stage(&mut attempt, &request).await?;
        let decision = review::decide(&mut attempt, services, staged, options).await?;
        let started = || decision.items.iter().filter(|item| item.outcome.starts_job()).map(|item| &item.object);
        let busy = Vec::from_iter(started().map(|object| object.uid).filter(|uid| versions.contains_key(uid)));
        let teams = Vec::from_iter(started().map(|object| object.team.clone()));
        turns::wait_for_locks(jobs::lock_live(&mut attempt, &busy)).await?;
        let now = inventory::versions_in_flux(&mut *attempt, &busy).await?;
        if busy.iter().all(|uid| now.get(uid) == versions.get(uid)) {
            attempt.commit().await?;
            return review::commit(tx, decision).await;
        }
        drop(decision);
        attempt.rollback().await?;
        // In the same order as before: teams, then jobs.
        let teams = Vec::from_iter(teams.iter().map(String::as_str));
        store::definitions::lock_teams(&mut tx, &teams).await?;
        jobs::lock_live(&mut tx, &busy).await?;
    }
    let staged = stage(&mut tx, &request).await?;
    review::conclude(tx, services, staged, options).await
}

/// A write whose objects are locked.
struct Request<'a> {
    services: &'a Services,
    caller: &'a Caller,
    documents: &'a [Document],
    placed: &'a [Placed],
    precondition: &'a Precondition,
    options: &'a Options,
    scope: Scope<'a>,
    dropped: Held,
    max_weight: MaxWeight,
}

/// Makes the write, and holds the result to the rules.
async fn stage(db: &mut PgConnection, request: &Request<'_>) -> Result<Staged> {
    let Request { services, caller, documents, placed, precondition, options, ref scope, ref dropped, ref max_weight } =
        *request;
    let (mut defined, set_key) = (Vec::new(), options.set.as_ref().map(|set| set.key(caller)));
    for definition in placed {
        defined.push(definitions::write(db, caller, definition, precondition, set_key.as_deref()).await?);
    }
    let (mut items, mut faults) = (Vec::new(), Vec::new());
    for (index, document) in documents.iter().enumerate() {
        let found = objects::find(&mut *db, document.kind, &document.metadata.name).await?;
        write::check_writable(caller, document, found.as_ref(), precondition, options)?;
        let mut own = downgrade::check(db, found.as_ref(), document).await?;
        own.extend(write::check_claim(db, caller, document, found.as_ref(), options).await?);
        faults.extend(in_document(position(&defined, index), own));
        items.push(write::store(db, caller, document, found, options).await?);
    }
    // A label may be added to an object that is over the limit.
    if items.len() != 1 || items.iter().any(|item| matches!(item.outcome, Outcome::Created | Outcome::Updated)) {
        max_weight.check(db, scope, documents).await?;
    }
    let (pruned, removed) = match &options.set {
        Some(set) => set.prune(db, caller, dropped).await?,
        None => Default::default(),
    };

    let patterns = meshwright_spec::PatternBudget::default();
    for (definition, written) in placed.iter().zip(&mut defined) {
        faults.extend(definitions::check(db, services, definition, written, &patterns).await?);
    }
    let (mut edits, mut memo) = (Vec::new(), rules::Memo::default());
    for (index, item) in items.iter().enumerate() {
        let (position, team, spec) = (position(&defined, index), &item.object.team, &documents[index].spec);
        let mut own = rules::check(db, caller, &documents[index], item, &items, &mut memo).await?;
        own.extend(super::secrets::check(db, services.store.cipher(), team, spec).await?);
        if item.outcome.starts_job() {
            super::adoption::check(&services.settings, caller, &item.object, spec)?;
            own.extend(super::leavers::distrust(db, services.store.cipher(), item).await?);
            own.extend(super::reach::check(&services.settings, team, spec));
            edits.push(Edit { position, before: item.before.as_ref(), after: &item.object });
        }
        faults.extend(in_document(position, own));
    }
    AdmissionError::if_any(faults)?;
    guardrails::check(db, &services.settings, &edits).await?;

    items.extend(pruned);
    defined.extend(removed);
    // A hook may act long after the request that asked it to, whose record then knows of no job.
    if options.is_by_hook() {
        for Admitted { object, outcome, .. } in items.iter().filter(|item| item.outcome.starts_job()) {
            audit::record(&mut *db, caller, if *outcome == Outcome::Deleted { "delete" } else { "apply" }, object)
                .await?;
        }
    }
    Ok((items, defined))
}

/// Keeps still all that the rules read: a mesh's members, a cluster's mesh and its name in the cloud.
async fn lock(
    db: &mut PgConnection,
    scope: &Scope<'_>,
    documents: &[Document],
    dropped: &Held,
) -> Result<Vec<ObjectUid>> {
    let mut names: Vec<_> = scope.named.iter().map(|(kind, name)| lock_name(*kind, name)).collect();
    names.extend(dropped.objects.iter().map(|object| lock_name(object.kind, &object.name)));
    names.extend(dropped.definitions.iter().map(|definition| lock_name(definition.kind, &definition.name)));
    for document in documents {
        match &document.spec {
            Spec::Cluster(cluster) => names.push(format!("cloud/{}", cluster.cloud_name(&document.metadata.name))),
            Spec::Mesh(mesh) => names.extend(mesh.members.keys().map(|member| lock_name(Kind::Cluster, member))),
        }
    }
    locks::take(db, &names).await?;
    let uids = scope.with_neighbours(db).await?;
    objects::lock(db, &uids).await?;
    Ok(uids)
}
