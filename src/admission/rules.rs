//! The rules that span objects. They validate the database as the write would leave it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use meshwright_core::caller::Caller;
use meshwright_core::id::ObjectUid;
use meshwright_core::object::Object;
use meshwright_spec as spec;
use meshwright_spec::{ClusterSpec, Document, Kind, MeshSpec, Platform, Spec, ValidationError};
use meshwright_store::{Result, documents, members, objects};
use sqlx::PgConnection;

use super::review::Admitted;

/// How alike two names must be, from 0 to 1, for one to be offered in place of the other.
const LIKENESS: f64 = 0.6;

/// Each suggestion is compared with all of the team's names.
const MAX_SUGGESTIONS: usize = 5;

/// What the documents of one request share.
#[derive(Default)]
pub(super) struct Memo {
    /// By mesh: the members that it keeps, and the faults that an edit of any of them has.
    misfits: BTreeMap<ObjectUid, (Vec<String>, Vec<ValidationError>)>,
    suggestions: usize,
}

/// The faults of one document, which is among `all` of its request. A mesh takes hold of its members on the way.
pub(super) async fn check(
    db: &mut PgConnection,
    caller: &Caller,
    document: &Document,
    Admitted { object, outcome, .. }: &Admitted,
    all: &[Admitted],
    memo: &mut Memo,
) -> Result<Vec<ValidationError>> {
    let mut faults = Vec::new();
    if document.metadata.team.as_ref().is_some_and(|team| *team != object.team) {
        faults.push(ValidationError::new("metadata.team", format!("cannot be changed from {}", object.team)));
    }
    if outcome.starts_job() {
        match &document.spec {
            Spec::Cluster(cluster) => {
                faults.extend(check_cloud_name(db, caller, object, cluster).await?);
                faults.extend(check_fits_its_mesh(db, object, all, memo).await?);
            }
            Spec::Mesh(mesh) => {
                for member in mesh.members.keys() {
                    let objection = enlist(db, caller, object, member, memo).await?;
                    faults.extend(
                        objection.map(|message| ValidationError::new(format!("spec.members.{member}"), message)),
                    );
                }
                faults.extend(check_members(db, object, mesh).await?);
            }
        }
    }
    Ok(faults)
}

async fn check_cloud_name(
    db: &mut PgConnection,
    caller: &Caller,
    object: &Object,
    cluster: &ClusterSpec,
) -> Result<Option<ValidationError>> {
    let place = |spec: &ClusterSpec| {
        let within = match &spec.platform {
            Platform::Eks(eks) => vec![eks.region.clone()],
            Platform::Gke(gke) => vec![gke.project.clone(), gke.location.clone()],
            Platform::External(_) => Vec::new(),
        };
        (spec.account.clone(), spec.platform.field(), within)
    };
    let cloud_name = cluster.cloud_name(&object.name);
    for other in documents::clusters_named_in_cloud(db, cloud_name).await? {
        if other.uid != object.uid
            && matches!(other.typed_spec()?, Spec::Cluster(spec) if place(&spec) == place(cluster))
        {
            let holder =
                if caller.sees(&other.team) { format!("cluster {}", other.name) } else { "another cluster".to_owned() };
            let message =
                format!("{holder} is already called {cloud_name} in this account and region; choose another name");
            return Ok(Some(ValidationError::new("spec.cloudName", message)));
        }
    }
    Ok(None)
}

/// Makes the cluster `name` a member of `mesh`, or says why it cannot be one.
async fn enlist(
    db: &mut PgConnection,
    caller: &Caller,
    mesh: &Object,
    name: &str,
    memo: &mut Memo,
) -> Result<Option<String>> {
    let found = objects::find(&mut *db, Kind::Cluster, name).await?;
    let Some(cluster) = found.filter(|cluster| caller.sees(&cluster.team)) else {
        memo.suggestions += 1;
        let mut known = Vec::new();
        if memo.suggestions <= MAX_SUGGESTIONS {
            known = documents::names(db, Kind::Cluster, Some(&mesh.team)).await?;
        }
        return Ok(Some(match closest(name, &known) {
            Some(likely) => format!("there is no cluster named {name}; did you mean {likely}?"),
            None => format!("there is no cluster named {name}; create it first, or in the same apply"),
        }));
    };
    // A mesh reads and writes in all of its members, so not even an admin can join two teams in one.
    if cluster.team != mesh.team {
        return Ok(Some(format!("cluster {name} belongs to team {}, and the mesh to {}", cluster.team, mesh.team)));
    }
    if cluster.deleted_at.is_some() {
        return Ok(Some(format!("cluster {name} is being deleted")));
    }
    if members::mesh_uid_of(&mut *db, cluster.uid).await? == Some(mesh.uid) {
        return Ok(None);
    }
    match members::mesh_of(&mut *db, cluster.uid).await? {
        Some(other) if keeps(&other, name) => {
            Ok(Some(format!("cluster {name} is in mesh {}, and a cluster is in one mesh at most", other.name)))
        }
        Some(other) => Ok(Some(format!("cluster {name} is still leaving mesh {}; wait for its job", other.name))),
        None => members::join(db, mesh.uid, cluster.uid).await.map(|()| None),
    }
}

/// Whether `mesh` means to keep `cluster`, as opposed to letting go of it.
pub(super) fn keeps(mesh: &Object, cluster: &str) -> bool {
    mesh.deleted_at.is_none() && mesh.spec["members"].get(cluster).is_some()
}

async fn check_members(db: &mut PgConnection, object: &Object, mesh: &MeshSpec) -> Result<Vec<ValidationError>> {
    let specs = members::specs(db, object.uid).await?;
    Ok(spec::validate_members(mesh, &specs.iter().map(|(name, spec)| (name.clone(), spec)).collect()))
}

/// A member cannot be edited into something that its mesh would have refused.
async fn check_fits_its_mesh(
    db: &mut PgConnection,
    cluster: &Object,
    all: &[Admitted],
    memo: &mut Memo,
) -> Result<Vec<ValidationError>> {
    let reports_for_itself = |mesh: &ObjectUid| all.iter().any(|it| it.object.uid == *mesh && it.outcome.starts_job());
    let mesh = members::mesh_uid_of(&mut *db, cluster.uid).await?;
    let Some(uid) = mesh.filter(|mesh| !reports_for_itself(mesh)) else { return Ok(Vec::new()) };
    let (kept, faults) = match memo.misfits.entry(uid) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => {
            let mesh = objects::get(&mut *db, uid).await?;
            unknown.insert(match mesh.typed_spec()? {
                Spec::Mesh(spec) if mesh.deleted_at.is_none() => {
                    (spec.members.keys().cloned().collect(), misfits(db, &mesh, &spec).await?)
                }
                _ => Default::default(),
            })
        }
    };
    Ok(if kept.contains(&cluster.name) { faults.clone() } else { Vec::new() })
}

async fn misfits(db: &mut PgConnection, mesh: &Object, spec: &MeshSpec) -> Result<Vec<ValidationError>> {
    let specs = members::specs(db, mesh.uid).await?;
    let clusters = specs.iter().map(|(name, spec)| (name.clone(), spec)).collect();
    let faults = spec::validate_members(spec, &clusters);
    let of_versions = spec::validate_member_versions(spec, &clusters);
    let field = |fault: &ValidationError| if of_versions.contains(fault) { "spec.version" } else { "spec" };
    let own = |fault| ValidationError::new(field(fault), format!("is not compatible with mesh {}: {fault}", mesh.name));
    Ok(faults.iter().map(own).collect())
}

fn closest<'a>(name: &str, known: &'a [String]) -> Option<&'a String> {
    let scored = known.iter().map(|other| (strsim::normalized_damerau_levenshtein(name, other), other));
    scored.filter(|(likeness, _)| *likeness >= LIKENESS).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, other)| other)
}
