//! Creating and changing objects.

use serde_json::json;
use sqlx::PgConnection;

use super::refusal::in_document;
use super::review::{self, Admitted, Decision, Options, Outcome};
use super::{Caller, Identity, Precondition, Refusal, Result, downgrade, find_object, lock_name, revision, rules};
use crate::id::ObjectUid;
use crate::job::{JobAction, JobOptions};
use crate::object::{Object, Phase};
use crate::provider::Services;
use crate::spec::{self, API_VERSION, Document, Expect, Kind, Spec};
use crate::store::{documents, jobs, locks, members, objects};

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
    let mut tx = services.store.pool().begin().await?;
    let dropped = match &options.set {
        Some(set) => set.dropped(&mut tx, caller, documents).await?,
        None => Vec::new(),
    };
    lock(&mut tx, documents, &dropped).await?;

    let (mut items, mut faults) = (Vec::new(), Vec::new());
    for (index, document) in documents.iter().enumerate() {
        let found = objects::find(&mut *tx, document.kind, &document.metadata.name).await?;
        check_writable(caller, document, found.as_ref(), precondition)?;
        faults.extend(in_document(index, downgrade::check(&mut tx, found.as_ref(), document).await?));
        let (uid, outcome) = write(&mut tx, caller, document, found.as_ref()).await?;
        if outcome.starts_job() {
            let first_ask_the_clouds = JobOptions { preflight: true, ..JobOptions::default() };
            jobs::supersede(&mut tx, uid, JobAction::Apply, &first_ask_the_clouds).await?;
        }
        if let Some(set) = &options.set {
            documents::put_in_set(&mut tx, uid, &set.key(caller)).await?;
        }
        items.push(Admitted { object: objects::get(&mut *tx, uid).await?, outcome, plan: None });
    }

    let pruned = match &options.set {
        Some(set) => set.prune(&mut tx, caller, &dropped).await?,
        None => Vec::new(),
    };

    for (index, item) in items.iter().enumerate() {
        faults.extend(in_document(index, rules::check(&mut tx, caller, &documents[index], item, &items).await?));
        let (cipher, spec) = (services.store.cipher(), &documents[index].spec);
        faults.extend(in_document(index, super::secrets::check(&mut tx, cipher, &item.object.team, spec).await?));
        if item.outcome.starts_job() {
            faults.extend(in_document(index, super::reach::check(&services.settings, &item.object.team, spec)));
        }
    }
    Refusal::if_any(faults)?;
    items.extend(pruned);
    review::conclude(tx, services, items, options).await
}

/// Lays a JSON merge patch over the object's document, and applies the result.
pub async fn patch(
    services: &Services,
    caller: &Caller,
    (kind, name): (Kind, &str),
    patch: &[u8],
    precondition: &Precondition,
    options: &Options,
) -> Result<Decision> {
    // What to lock follows from the merged document, so the merge comes first and is checked under the locks.
    for _ in 0..PATCH_ROUNDS {
        let object = find_object(services.store.pool(), caller, kind, name).await?;
        precondition.check(kind, name, Some(&object))?;
        let current = json!({
            "apiVersion": API_VERSION,
            "kind": kind,
            "metadata": { "name": name, "labels": object.labels, "annotations": object.annotations },
            "spec": object.spec,
        });
        let merged = spec::merge_patch(&current, patch, Expect { kind: Some(kind), name: Some(name.to_owned()) })?;
        match apply(services, caller, &[merged], &Precondition::Revision(vec![revision(&object)]), options).await {
            Err(Refusal::OtherRevision(..)) => {}
            decided => return decided,
        }
    }
    Err(Refusal::Contended(kind, name.to_owned()))
}

/// Keeps still all that the rules read: a mesh's members, a cluster's mesh and its name in the cloud.
async fn lock(db: &mut PgConnection, documents: &[Document], dropped: &[Object]) -> Result<()> {
    let mut names: Vec<_> = dropped.iter().map(|object| lock_name(object.kind, &object.name)).collect();
    for document in documents {
        names.push(lock_name(document.kind, &document.metadata.name));
        match &document.spec {
            Spec::Cluster(cluster) => names.push(format!("cloud/{}", cluster.cloud_name(&document.metadata.name))),
            Spec::Mesh(mesh) => names.extend(mesh.members.keys().map(|member| lock_name(Kind::Cluster, member))),
        }
    }
    locks::take(db, &names).await?;

    let mut written: Vec<_> = dropped.iter().map(|object| object.uid).collect();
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
    if let Some(team) = metadata.team.as_ref().filter(|team| !caller.sees(team)) {
        return Err(Refusal::Forbidden(format!("metadata.team is {team}, and the caller's team is {}", caller.team)));
    }
    match found {
        Some(object) if !caller.sees(&object.team) => Err(Refusal::AlreadyExists(kind, metadata.name.clone())),
        Some(object) if object.deleted_at.is_some() => Err(Refusal::Deleting(kind, metadata.name.clone())),
        _ => {
            precondition.check(kind, &metadata.name, found)?;
            Identity { uid: metadata.uid, generation: metadata.generation }.check(kind, &metadata.name, found)
        }
    }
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
