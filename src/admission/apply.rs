//! Creating and changing objects, and the definitions that are sent with them.

use serde_json::{Value, json};
use sqlx::{PgConnection, PgTransaction};

use super::definitions::{self, Placed};
use super::guardrails::{self, Edit};
use super::lifetime::{self, Until};
use super::precondition::Written;
use super::prune::{Held, Origin};
use super::refusal::in_document;
use super::review::{self, Admitted, Decision, Options, Outcome, position};
use super::{Caller, Identity, Precondition, Refusal, Result, downgrade, find_object, lock_name, revision, rules};
use crate::id::ObjectUid;
use crate::job::{JobAction, JobOptions};
use crate::object::{Object, Phase};
use crate::provider::Services;
use crate::spec::{self, API_VERSION, AnyDocument, Document, DocumentKind, Expect, Fault, Kind, Spec};
use crate::store::{audit, documents, jobs, locks, members, objects};

/// A patch starts over only when another write has won, so this many can arrive at once and all succeed.
const PATCH_ROUNDS: usize = 32;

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
    let dropped = match &options.set {
        Some(set) => set.dropped(&mut tx, caller, &named).await?,
        None => Held::default(),
    };
    lock(&mut tx, &named, documents, &dropped).await?;

    let (mut defined, set_key) = (Vec::new(), options.set.as_ref().map(|set| set.key(caller)));
    for definition in placed {
        defined.push(definitions::write(&mut tx, caller, definition, precondition, set_key.as_deref()).await?);
    }
    let (mut items, mut earlier, mut faults) = (Vec::new(), Vec::new(), Vec::new());
    for (index, document) in documents.iter().enumerate() {
        let found = objects::find(&mut *tx, document.kind, &document.metadata.name).await?;
        check_writable(caller, document, found.as_ref(), precondition)?;
        let mut own = downgrade::check(&mut tx, found.as_ref(), document).await?;
        own.extend(check_claim(&mut tx, caller, document, found.as_ref(), options).await?);
        faults.extend(in_document(position(&defined, index), own));
        items.push(store(&mut tx, caller, document, found.as_ref(), options).await?);
        earlier.push(found);
    }
    let (pruned, removed) = match &options.set {
        Some(set) => set.prune(&mut tx, caller, &dropped).await?,
        None => Default::default(),
    };

    for (definition, written) in placed.iter().zip(&mut defined) {
        faults.extend(definitions::check(&mut tx, services, definition, written).await?);
    }
    let mut edits = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let (position, team, spec) = (position(&defined, index), &item.object.team, &documents[index].spec);
        let mut own = rules::check(&mut tx, caller, &documents[index], item, &items).await?;
        own.extend(super::secrets::check(&mut tx, services.store.cipher(), team, spec).await?);
        if item.outcome.starts_job() {
            super::adoption::check(&services.settings, caller, &item.object, spec)?;
            own.extend(super::reach::check(&services.settings, team, spec));
            edits.push(Edit { position, before: earlier[index].as_ref(), after: &item.object });
        }
        faults.extend(in_document(position, own));
    }
    Refusal::if_any(faults)?;
    guardrails::check(&mut tx, &services.settings, &edits).await?;

    items.extend(pruned);
    defined.extend(removed);
    // A hook may act long after the request that asked it to, whose record then knows of no job.
    if is_by_hook(options) {
        for Admitted { object, outcome, .. } in items.iter().filter(|item| item.outcome.starts_job()) {
            audit::record(&mut *tx, caller, if *outcome == Outcome::Deleted { "delete" } else { "apply" }, object)
                .await?;
        }
    }
    review::conclude(tx, services, items, defined, options).await
}

/// Lays a JSON merge patch over a stored document, and applies the result.
pub async fn patch(
    services: &Services,
    caller: &Caller,
    (kind, name): (DocumentKind, &str),
    patch: &[u8],
    precondition: &Precondition,
    options: &Options,
) -> Result<Decision> {
    // What to lock follows from the merged document, so the merge comes first and is checked under the locks.
    for _ in 0..PATCH_ROUNDS {
        let (current, read) = if let Some(object_kind) = kind.of_object() {
            let object = find_object(services.store.pool(), caller, object_kind, name).await?;
            patchable((kind, name), &object, &object.spec, precondition)?
        } else {
            let definition = definitions::find(services.store.pool(), caller, kind, name).await?;
            patchable((kind, name), &definition, &definition.spec, precondition)?
        };
        let merged = spec::merge_patch(&current, patch, Expect { kind: Some(kind), name: Some(name.to_owned()) })?;
        match apply_any(services, caller, vec![merged], &read, options).await {
            Err(Refusal::OtherRevision(..)) => {}
            decided => return decided,
        }
    }
    Err(Refusal::Contended(kind, name.to_owned()))
}

/// The document that a patch is laid over, and the precondition that it is still the stored one.
fn patchable(
    (kind, name): (DocumentKind, &str),
    stored: &impl Written,
    spec: &Value,
    precondition: &Precondition,
) -> Result<(Value, Precondition)> {
    precondition.check(kind, name, Some(stored))?;
    let [labels, annotations] = stored.notes();
    let metadata = json!({ "name": name, "labels": labels, "annotations": annotations });
    let document = json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec });
    Ok((document, Precondition::Revision(vec![revision(stored)])))
}

/// Keeps still all that the rules read: a mesh's members, a cluster's mesh and its name in the cloud.
async fn lock(
    db: &mut PgConnection,
    named: &[(DocumentKind, &str)],
    documents: &[Document],
    dropped: &Held,
) -> Result<()> {
    let mut names: Vec<_> = named.iter().map(|(kind, name)| lock_name(*kind, name)).collect();
    names.extend(dropped.objects.iter().map(|object| lock_name(object.kind, &object.name)));
    names.extend(dropped.definitions.iter().map(|definition| lock_name(definition.kind, &definition.name)));
    for document in documents {
        match &document.spec {
            Spec::Cluster(cluster) => names.push(format!("cloud/{}", cluster.cloud_name(&document.metadata.name))),
            Spec::Mesh(mesh) => names.extend(mesh.members.keys().map(|member| lock_name(Kind::Cluster, member))),
        }
    }
    locks::take(db, &names).await?;

    let mut written: Vec<_> = dropped.objects.iter().map(|object| object.uid).collect();
    let mut meshes = Vec::new();
    for document in documents {
        if let Some(object) = objects::find(&mut *db, document.kind, &document.metadata.name).await? {
            written.push(object.uid);
            meshes.extend(members::mesh_of(&mut *db, object.uid).await?.map(|mesh| mesh.uid));
        }
    }
    objects::lock(db, &[written.as_slice(), meshes.as_slice()].concat()).await?;
    jobs::lock_live(db, &written).await?;
    Ok(())
}

fn check_writable(
    caller: &Caller,
    document: &Document,
    found: Option<&Object>,
    precondition: &Precondition,
) -> Result<()> {
    let (kind, metadata) = (document.kind, &document.metadata);
    caller.check_may_name(metadata.team.as_deref())?;
    match found {
        Some(object) if !caller.sees(&object.team) => Err(Refusal::AlreadyExists(kind.into(), metadata.name.clone())),
        Some(object) if object.deleted_at.is_some() => Err(Refusal::Deleting(kind, metadata.name.clone())),
        _ => {
            precondition.check(kind, &metadata.name, found)?;
            Identity { uid: metadata.uid, generation: metadata.generation }.check(kind, &metadata.name, found)
        }
    }
}

fn is_by_hook(options: &Options) -> bool {
    options.set.as_ref().is_some_and(|set| set.origin == Origin::Hook)
}

/// Keeps what templates and hooks make apart from all else.
async fn check_claim(
    db: &mut PgConnection,
    caller: &Caller,
    document: &Document,
    found: Option<&Object>,
    options: &Options,
) -> Result<Option<Fault>> {
    let name = &document.metadata.name;
    match (found, &options.set) {
        (Some(object), Some(set)) if !set.may_take(db, caller, object).await? => {
            Err(Refusal::AlreadyExists(object.kind.into(), name.clone()))
        }
        (None, _) if !is_by_hook(options) => super::environments::check_unreserved(db, name).await,
        _ => Ok(None),
    }
}

async fn store(
    db: &mut PgConnection,
    caller: &Caller,
    document: &Document,
    found: Option<&Object>,
    options: &Options,
) -> Result<Admitted> {
    let (uid, outcome) = write(db, caller, document, found).await?;
    if outcome.starts_job() {
        let first_ask_the_clouds = JobOptions { preflight: true, ..JobOptions::default() };
        jobs::supersede(db, uid, JobAction::Apply, &first_ask_the_clouds).await?;
    }
    if let Some(set) = &options.set {
        documents::put_in_set(db, uid, &set.key(caller)).await?;
    }
    if is_by_hook(options) && found.is_some() && document.spec.ttl().is_some() {
        let object = objects::get(&mut *db, uid).await?;
        lifetime::renew(db, &object, Until::FullTtlAtMost).await?;
    }
    Ok(Admitted { object: objects::get(db, uid).await?, outcome, plan: None })
}

async fn write(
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
        Some(_) => Outcome::Relabelled,
        None if object.phase() == Phase::Failed => Outcome::Restarted,
        None => Outcome::Unchanged,
    };
    Ok((object.uid, outcome))
}
