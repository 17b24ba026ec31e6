//! Finds what in a cluster would stop a resource from being made, before anything is written there.
//!
//! Preflight asks first. A job asks again, as a cluster may not have existed then, and once more before each write.

mod claim;
mod own_member;
mod storage;
mod survey;

use std::collections::{BTreeMap, BTreeSet};

pub use claim::Claim;
use futures::{StreamExt, TryStreamExt, stream};
use meshwright_core::access::{ClusterAccess, Exports, Identity};
use meshwright_core::graph::{Input, Key, ResourceKind, Role, Traits};
use meshwright_core::id::ObjectUid;
use meshwright_core::inventory::{EntryId, Inventory};
use meshwright_kube::ExternalCluster;
use meshwright_kube::access::unless_gone;
use meshwright_kube::connection::{Connection, PARALLEL_READS};
use meshwright_provider::{Context, Health, Observed, ProviderError, Resource, Result, Services};
use meshwright_spec::ClusterSpec;
pub use own_member::require_own_member;
use serde::{Deserialize, Serialize};
pub use storage::{foreign_ebs_driver, lost_ebs_driver};
use survey::Survey;

#[derive(Debug, Serialize, Deserialize)]
pub struct ConflictCheck {
    pub cluster: Input<ClusterAccess>,
    pub claims: Claims,
}

/// By the resource that makes them.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Claims(pub BTreeMap<Key, Vec<Claim>>);

/// What is in the way of a resource, and how to go on.
pub type Conflict = (Key, String);

impl Claims {
    /// Each claim once, without those of what has been made. Trouble with that is drift, and must not block an edit.
    pub fn open<'a>(&'a self, inventory: &Inventory) -> Vec<(&'a Key, &'a Claim)> {
        let mut open: Vec<(&Key, &Claim)> = Vec::new();
        for (key, claims) in &self.0 {
            let made = inventory.current(key).filter(|entry| entry.outputs().is_some());
            let met = made.map(|entry| Claim::of(&entry.kind, entry.reached())).unwrap_or_default();
            for claim in claims {
                if !met.contains(claim) && open.iter().all(|(_, other)| *other != claim) {
                    open.push((key, claim));
                }
            }
        }
        open
    }

    /// For preflight. A member that does not exist yet has none.
    pub async fn conflicts_in_member(
        &self,
        services: &Services,
        (team, mesh, inventory): (&str, ObjectUid, &Inventory),
        (name, spec): (&str, &ClusterSpec),
    ) -> Result<Vec<Conflict>> {
        if self.open(inventory).is_empty() {
            return Ok(Vec::new());
        }
        let api = match spec.external() {
            // It may be registered in the same write as the mesh.
            Some(external) => ExternalCluster::connect(services, team, mesh, &external.secret_ref).await?.1,
            None => {
                let cluster = services.records().find_cluster(name).await?;
                let Some(exports) = cluster.as_ref().and_then(Exports::of) else { return Ok(Vec::new()) };
                Connection::open(services, exports.access.get()?).await?
            }
        };
        self.conflicts(&api, mesh, (inventory, inventory), spec.external().is_some()).await
    }

    /// `made` is the part of `inventory` that is in this very cluster.
    async fn conflicts(
        &self,
        api: &Connection,
        owner: ObjectUid,
        (inventory, made): (&Inventory, &Inventory),
        is_external: bool,
    ) -> Result<Vec<Conflict>> {
        let survey = &Survey { api, fingerprints: fingerprints(inventory, self.0.keys(), owner) };
        let open = self.open(made);
        // First, as the other looks need these rights too. In a cloud's cluster, the service is an administrator.
        let installs = open.iter().find(|(_, claim)| matches!(claim, Claim::ControlPlane(..))).map(|it| it.0.clone());
        if let Some(key) = installs.filter(|_| is_external)
            && let Some(missing) = survey.missing_right().await?
        {
            return Ok(vec![(key, missing)]);
        }
        let mut looks = Vec::new();
        for (key, claim) in open {
            looks.push(async move { survey.obstacle(claim).await.map(|found| found.map(|it| (key.clone(), it))) });
        }
        let found: Vec<Option<Conflict>> = stream::iter(looks).buffered(PARALLEL_READS).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }
}

/// Those of all in `inventory`, and of what comes next under `keys`: a database that was restored may not know yet of
/// what its object went on to make.
pub(super) fn fingerprints<'k>(
    inventory: &Inventory,
    keys: impl IntoIterator<Item = &'k Key>,
    owner: ObjectUid,
) -> BTreeSet<String> {
    let next = keys.into_iter().map(|key| {
        let incarnation = inventory.incarnations(key).last().map_or(1, |entry| entry.id.incarnation + 1);
        EntryId { key: key.clone(), incarnation }.fingerprint(owner)
    });
    inventory.all().map(|entry| entry.id.fingerprint(owner)).chain(next).collect()
}

fn conflict(obstacles: &[String]) -> ProviderError {
    ProviderError::blocked("ClusterConflict", obstacles.join("; "))
}

impl ConflictCheck {
    async fn look(&self, cx: &Context) -> Result<Observed<()>> {
        let (access, inventory) = (self.cluster.get()?, cx.inventory().await?);
        let is_external = matches!(access.identity, Identity::External { .. });
        let api = Connection::open(&cx.services, access).await?;
        // The member may have become another cluster, of which the mesh's old releases prove nothing.
        let here = cx.entry().config["cluster"].clone();
        let made: Inventory = inventory.all().filter(|entry| entry.config["cluster"] == here).cloned().collect();
        let conflicts = self.claims.conflicts(&api, cx.owner(), (&inventory, &made), is_external).await?;
        if conflicts.is_empty() {
            cx.note("found no conflicts in the cluster");
            return Ok(Observed::ready(&access.endpoint, ()));
        }
        let obstacles: Vec<_> = conflicts.into_iter().map(|(_, obstacle)| obstacle).collect();
        Ok(Observed::found(&access.endpoint, Health::Broken(conflict(&obstacles))))
    }
}

impl ResourceKind for ConflictCheck {
    const TRAITS: Traits = Traits::new("kube/conflict-check", Role::Check);
    type Outputs = ();
}

impl Resource for ConflictCheck {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        unless_gone(cx, &self.cluster, self.look(cx)).await
    }
}
