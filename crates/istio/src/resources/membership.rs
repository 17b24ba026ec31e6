//! The two resources through which a mesh deals with a member cluster.

use std::time::Duration;

use meshwright_core::access::{ClusterAccess, Exports};
use meshwright_core::blueprint::Need;
use meshwright_core::graph::rule::Rule;
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits, rule};
use meshwright_core::inventory::Difference;
use meshwright_core::object::{Object, Phase};
use meshwright_core::outputs;
use meshwright_provider::{Catalog, Context, Health, Observed, ProviderError, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};

use crate::needs;

/// Long enough for someone to fix and retry the cluster.
const CLUSTER_TIMEOUT: Duration = Duration::from_hours(6);

pub fn register(catalog: &mut Catalog) {
    catalog.register::<Member>().register::<MemberNeed>();
}

/// Waits until a cluster is ready, and tells how to reach it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Member {
    pub cluster: String,
}

outputs! {
    pub struct MemberOutputs {
        access: ClusterAccess,
        egress_cidrs: Vec<String>,
    }
}

impl ResourceKind for Member {
    const TRAITS: Traits = Traits::new("mesh/member", Role::Lookup).timeout(CLUSTER_TIMEOUT);
    type Outputs = MemberOutputs;
}

impl Resource for Member {
    async fn observe(&self, cx: &Context) -> Result<Observed<MemberOutputs>> {
        let cluster =
            cx.services.records().find_cluster(&self.cluster).await?.ok_or_else(|| no_such_cluster(&self.cluster))?;
        let id = cluster.uid.to_string();
        let usable = cluster.phase() == Phase::Ready || cx.purpose == Purpose::Inspect;
        let Some(exports) = Exports::of(&cluster).filter(|_| usable) else {
            return Ok(Observed::found(id, Health::Starting(awaited(cx, &cluster, "be ready").await?)));
        };
        let outputs =
            MemberOutputs { access: exports.access.get()?.clone(), egress_cidrs: exports.egress_cidrs.get()?.clone() };
        // A cluster that was made again has a new address. Repair then moves all that refers to it.
        let moved = (cx.purpose == Purpose::Inspect)
            .then(|| Difference::between("cluster", cx.last_outputs::<MemberOutputs>(), &outputs));
        Ok(Observed::ready(id, outputs).with_differences(moved.flatten()))
    }
}

/// One need of a mesh. Its inventory entry is the record that the cluster's blueprint reads.
#[derive(Debug, Serialize, Deserialize)]
pub struct MemberNeed {
    pub cluster: String,
    /// Serialises as a [`Need`]; see [`MemberNeed::api_access`] for one that holds a reference.
    pub need: Input<Need>,
}

impl MemberNeed {
    pub fn api_access(cluster: &str, ranges: Input<Vec<String>>) -> Self {
        Self { cluster: cluster.to_owned(), need: Input::Deferred(serde_json::json!({ "apiAccess": ranges })) }
    }

    /// A mesh does not wait for a cluster that is failed or being deleted: it lets go.
    async fn observe_withdrawal(&self, cx: &Context, cluster: &Object) -> Result<Observed<()>> {
        let need = self.need.get()?;
        if cluster.deleted_at.is_some() {
            cx.entry().leave_in(cluster.uid);
        }
        let lingers = cluster.published.met_needs.contains(need)
            && !needs::of(cluster, &cx.services.records().of_meshes(cluster).await?)?.contains(need);
        Ok(match cluster.phase() {
            Phase::Ready if lingers => Observed::ready(need.to_string(), ()),
            Phase::Updating if lingers => Observed::found(
                need.to_string(),
                Health::Busy(awaited(cx, cluster, &format!("withdraw {need}")).await?),
            ),
            _ => Observed::Absent,
        })
    }
}

impl ResourceKind for MemberNeed {
    const TRAITS: Traits = Traits::new("mesh/need", Role::Patch)
        .immutable(&["cluster"])
        .rules(&[Rule::rolling("need", rule::reduced, "the cluster withdraws what it opened for the mesh")])
        .impact(Impact::Rolling, Impact::Rolling)
        .on_removal("the cluster withdraws what it opened or installed for the mesh")
        .timeout(CLUSTER_TIMEOUT);
    type Outputs = ();
}

impl Resource for MemberNeed {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        let cluster = match (cx.services.records().find_cluster(&self.cluster).await?, cx.purpose) {
            (Some(cluster), Purpose::Remove) => return self.observe_withdrawal(cx, &cluster).await,
            (Some(cluster), _) => cluster,
            (None, Purpose::Converge) => return Err(no_such_cluster(&self.cluster)),
            (None, _) => return Ok(Observed::Absent),
        };
        let need = self.need.get()?;
        let id = need.to_string();
        Ok(if cluster.published.met_needs.contains(need) {
            Observed::ready(id, ())
        } else {
            let idle = cluster.phase() == Phase::Ready;
            // The job's id makes each request a new one, so that the engine does not wait for the last to show.
            let unmet = Difference::between("metBy", cluster.job_id, ()).filter(|_| idle);
            let reason = awaited(cx, &cluster, &format!("provide {need}")).await?;
            Observed::found(id, Health::Starting(reason)).with_differences(unmet)
        })
    }

    async fn update(&self, cx: &Context, _id: &str, _differences: &[Difference]) -> Result<()> {
        cx.await_cluster(&self.cluster);
        Ok(())
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        cx.await_cluster(&self.cluster);
        Ok(())
    }
}

fn no_such_cluster(name: &str) -> ProviderError {
    ProviderError::fatal("NoSuchCluster", format!("there is no cluster named {name}"))
}

/// What the mesh waits for. The time for which an outage holds up the cluster's job does not count against the mesh.
async fn awaited(cx: &Context, cluster: &Object, goal: &str) -> Result<String> {
    let reason = format!("waiting for cluster {} to {goal}", cluster.name);
    if cluster.phase() == Phase::Failed {
        return Ok(format!("{reason}, but its job {} stopped: retry or correct it", cluster.job_id));
    }
    let follows_its_job = cluster.job_state.is_live() && cx.purpose != Purpose::Inspect;
    if follows_its_job && cx.services.records().is_held_up_by_outage(cluster.uid).await? {
        return Err(ProviderError::held_up(reason));
    }
    Ok(reason)
}
