//! What a cluster's Services, Ingresses and Gateways made in Compute Engine and did not remove.
//!
//! It stands between the network and the cluster, so it is deleted after the cluster and before the network.
//! Only its delete does anything, and that needs nothing from the cluster's API server.

use std::time::Duration;

use chrono::{DateTime, Utc};
use meshwright_core::graph::{Impact, Input, Key, ResourceKind, Role, Traits};
use meshwright_provider::{Context, Health, Observed, ProviderError, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};

use super::attribution::{Clues, Subject, attribute};
use super::lifetime;
use super::parts::{Part, Parts, collection_of};
use super::traces::TracesById;
use crate::clients::ScopeApi;
use crate::gke::ClusterOutputs;
use crate::rest::{Rest, list, path_of, text};
use crate::{Scope, error, gke};

/// How many parts of one collection are being deleted at a time.
const BATCH: usize = 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterLeftovers {
    pub scope: Scope,
    /// With the network's project, which holds the firewall rules.
    pub network_scope: Scope,
    pub network: Input<String>,
    /// Whether the network goes too, which any rule that is left would prevent.
    pub owns_network: bool,
    pub cluster: String,
    /// Where the inventory has the cluster's ids. A reference would put this after the cluster.
    pub cluster_key: Key,
    /// The same for its traces.
    pub traces_key: Key,
}

/// A search takes over twenty calls, so its result is kept and worked through for a while.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    clues: Clues,
    doomed: Vec<String>,
    searched_at: DateTime<Utc>,
    operations: Vec<String>,
}

impl ResourceKind for ClusterLeftovers {
    const TRAITS: Traits = Traits::new("gcp/cluster-leftovers", Role::Owned)
        .harmless(&["scope", "networkScope", "network", "ownsNetwork", "cluster", "clusterKey", "tracesKey"])
        .impact(Impact::Destructive, Impact::Destructive)
        .on_removal("the load balancers and firewall rules that the cluster's controllers left are deleted")
        .timeout(Duration::from_mins(60));
    type Outputs = ();
}

impl Resource for ClusterLeftovers {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        if cx.purpose != Purpose::Remove {
            return Ok(Observed::ready(self.network.get()?, ()));
        }
        let rest = Rest::open(&cx.services, &self.scope).await?;
        let mut progress: Progress = cx.memo().unwrap_or_default();
        while let Some(path) = progress.operations.pop() {
            let operation = rest.get(&path).await?.unwrap_or_default();
            let target = path_of(text(&operation, "targetLink"));
            if matches!(text(&operation, "status"), "PENDING" | "RUNNING") {
                return Ok(Observed::found(target, Health::Busy(format!("waiting for {target} to be deleted"))));
            }
            let causes = list(&operation["error"], "errors");
            if let Some(cause) = causes.iter().find(|cause| text(cause, "code") != "RESOURCE_NOT_FOUND") {
                cx.remember(Progress { doomed: Vec::new(), ..progress }).await?;
                return Err(error::of_operation(text(&operation, "name"), text(cause, "code"), text(cause, "message")));
            }
            cx.remember(&progress).await?;
        }
        // In time a name may pass to something else, or someone may start to use a part.
        if progress.doomed.is_empty() || cx.now() > progress.searched_at + cx.services.settings.settle_time {
            progress.doomed = self.search(cx, &rest, &mut progress.clues).await?;
            progress.searched_at = cx.now();
            cx.remember(&progress).await?;
        }
        Ok(progress.doomed.first().map_or(Observed::Absent, |path| Observed::ready(path, ())))
    }

    /// A refusal does not hold up the others of its batch.
    async fn delete(&self, cx: &Context, first: &str) -> Result<()> {
        let rest = Rest::open(&cx.services, &self.scope).await?;
        let mut progress: Progress = cx.memo().unwrap_or_default();
        let batch = progress.doomed.iter().take_while(|path| collection_of(path) == collection_of(first));
        let mut outcome = Ok(());
        for path in batch.take(BATCH).cloned().collect::<Vec<_>>() {
            cx.checkpoint().await?;
            match rest.delete(&path).await {
                Ok(operation) => {
                    progress.operations.extend(operation);
                    progress.doomed.retain(|doomed| *doomed != path);
                    cx.remember(&progress).await?;
                }
                Err(refusal) => outcome = outcome.and(Err(refusal)),
            }
        }
        outcome
    }
}

impl ClusterLeftovers {
    /// The paths of all that is left, in the order in which it can be deleted.
    async fn search(&self, cx: &Context, rest: &Rest<'_>, clues: &mut Clues) -> Result<Vec<String>> {
        let network = self.network.get()?;
        let filter = format!("network = \"https://www.googleapis.com/compute/v1/{network}\"");
        let rules =
            rest.list(&format!("projects/{}/global/firewalls", self.network_scope.project), Some(&filter)).await?;
        let rules: Vec<_> = rules.into_iter().map(Part::from).filter(|rule| rule.network() == network).collect();

        if let Some(cluster) = self.dead_cluster(cx, clues).await? {
            let verdict = attribute(&cluster, clues, &Parts::list(rest, &self.scope, |_| true).await?, &rules);
            if !verdict.doomed.is_empty() {
                return Ok(verdict.doomed);
            }
            if !verdict.kept.is_empty() {
                let kept = Vec::from_iter(verdict.kept).join(", ");
                cx.note(format!("these parts of load balancers were kept, as they serve others too: {kept}"));
            }
        }
        if self.owns_network && !rules.is_empty() {
            let names = rules.iter().map(Part::name).collect::<Vec<_>>().join(", ");
            let message =
                format!("{network} has firewall rules that are not this cluster's: {names}; delete them, then retry");
            return Err(ProviderError::blocked("ForeignResource", message));
        }
        Ok(Vec::new())
    }

    /// Adds its traces to `clues`. `None` if it was never ready, or if it lives on with its load balancers, as one
    /// whose labels were taken off is no longer ours to delete.
    async fn dead_cluster(&self, cx: &Context, clues: &mut Clues) -> Result<Option<Subject<'_>>> {
        let living = gke::get_cluster(&self.scope.api(cx).await?, &self.cluster).await?;
        let keys = [self.cluster_key.as_str(), self.traces_key.as_str()];
        let entries = cx.entries(&keys).await?;
        let outputs = entries.incarnations(&self.cluster_key).filter_map(|entry| entry.outputs());
        let ids = outputs.filter_map(|outputs| ClusterOutputs::deserialize(outputs).ok()).flat_map(|it| it.ids);
        let ids: Vec<_> = ids.filter(|id| living.as_ref().is_none_or(|living| living.id != *id)).collect();
        let Some(lifetime) = lifetime(cx, living.as_ref()).await?.filter(|_| !ids.is_empty()) else { return Ok(None) };

        let memos = entries.incarnations(&self.traces_key).filter_map(|it| TracesById::deserialize(&it.memo).ok());
        let traces: TracesById = memos.flatten().filter(|(id, _)| ids.contains(id)).collect();
        clues.marks.extend(traces.values().flat_map(|it| it.marks.union(&it.services)).cloned());
        Ok(Some(Subject {
            path: format!("/{}/clusters/{}", self.scope.location, self.cluster),
            uids: ids.iter().map(|id| traces.get(id)?.uid.clone()).collect(),
            strangers: traces.values().flat_map(|it| it.strangers.clone()).collect(),
            certificates: traces.values().flat_map(|it| it.certificates.clone()).collect(),
            ids,
            lifetime,
            region: self.scope.region(),
            network: self.network.get()?,
            owns_network: self.owns_network,
            is_in_shared_vpc: self.network_scope.project != self.scope.project,
        }))
    }
}
