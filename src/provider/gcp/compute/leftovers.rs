//! What a cluster's Services, Ingresses and Gateways made in Compute Engine and did not remove.
//!
//! It stands between the network and the cluster, so it is deleted after the cluster and before the network.
//! Only its delete does anything, and that needs nothing from the cluster's API server.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::future::try_join_all;
use google_cloud_container_v1::model::Cluster;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attribution::Attribution;
use crate::graph::{Input, Key, Role, Traits};
use crate::provider::gcp::gke::{self, ClusterOutputs};
use crate::provider::gcp::rest::{Rest, list, path_of, text};
use crate::provider::gcp::{Scope, error};
use crate::provider::lifetime::Lifetime;
use crate::provider::{Context, Failure, Health, Observed, Purpose, Resource, Result};
use crate::store::inventory;

#[derive(Clone, Copy)]
enum Reach {
    Global,
    Regional,
    Zonal,
}

const BOTH: &[Reach] = &[Reach::Global, Reach::Regional];

/// The parts of load balancers, each before those that it holds on to.
const PARTS: [(&str, &[Reach]); 12] = [
    ("forwardingRules", BOTH),
    ("targetHttpProxies", BOTH),
    ("targetHttpsProxies", BOTH),
    ("sslCertificates", BOTH),
    ("urlMaps", BOTH),
    ("backendServices", BOTH),
    ("targetPools", &[Reach::Regional]),
    ("healthChecks", BOTH),
    ("httpHealthChecks", &[Reach::Global]),
    ("networkEndpointGroups", &[Reach::Zonal]),
    ("instanceGroups", &[Reach::Zonal]),
    ("addresses", BOTH),
];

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
}

/// A search takes twenty calls, so its result is kept and worked through before the next.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// They outlast the resources that gave them away.
    marks: BTreeSet<String>,
    doomed: VecDeque<String>,
    operation: Option<String>,
}

impl Resource for ClusterLeftovers {
    const TRAITS: Traits = Traits::new("gcp/cluster-leftovers", Role::Owned).patience(Duration::from_mins(60));
    type Outputs = ();

    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        if cx.purpose != Purpose::Remove {
            return Ok(Observed::ready(self.network.get()?, ()));
        }
        let rest = Rest::open(&cx.services, &self.scope).await?;
        let mut progress: Progress = cx.memo().unwrap_or_default();
        if let Some(path) = progress.operation.take() {
            let operation = rest.get(&path).await?.unwrap_or_default();
            let target = path_of(text(&operation, "targetLink"));
            if matches!(text(&operation, "status"), "PENDING" | "RUNNING") {
                return Ok(Observed::found(target, Health::Busy(format!("waiting for {target} to go"))));
            }
            if let Some(cause) = list(&operation["error"], "errors").first() {
                cx.remember(Progress { marks: progress.marks, ..Progress::default() }).await?;
                return Err(error::of_operation(text(&operation, "name"), text(cause, "code"), text(cause, "message")));
            }
        }
        if progress.doomed.is_empty() {
            progress.doomed = self.search(cx, &rest, &mut progress.marks).await?;
        }
        cx.remember(&progress).await?;
        Ok(progress.doomed.front().map_or(Observed::Absent, |path| Observed::ready(path, ())))
    }

    async fn delete(&self, cx: &Context, path: &str) -> Result<()> {
        let mut progress: Progress = cx.memo().unwrap_or_default();
        progress.operation = Rest::open(&cx.services, &self.scope).await?.delete(path).await?;
        progress.doomed.retain(|doomed| doomed != path);
        cx.remember(progress).await
    }
}

impl ClusterLeftovers {
    /// The paths of all that is left, in the order in which it can be deleted.
    async fn search(&self, cx: &Context, rest: &Rest<'_>, marks: &mut BTreeSet<String>) -> Result<VecDeque<String>> {
        let network = self.network.get()?;
        let filter = format!("network = \"https://www.googleapis.com/compute/v1/{network}\"");
        let rules = format!("projects/{}/global/firewalls", self.network_scope.project);
        let groups = self.collection("networkEndpointGroups", Reach::Zonal);
        let (mut rules, mut groups) =
            tokio::try_join!(rest.list(&rules, Some(&filter)), rest.list(&groups, Some(&filter)))?;
        for found in [&mut rules, &mut groups] {
            found.retain(|item| path_of(text(item, "network")) == network);
        }
        if rules.is_empty() && groups.is_empty() && marks.is_empty() {
            return Ok(VecDeque::new());
        }

        let namesake = gke::get_cluster(&self.scope.api(cx).await?, &self.cluster).await?;
        let mut attribution = Attribution {
            cluster: format!("/{}/clusters/{}", self.scope.location, self.cluster),
            ids: self.ids_of_dead_clusters(cx, namesake.as_ref()).await?,
            lifetime: lifetime(cx, namesake.as_ref()).await?,
            network,
            is_alone: false,
            marks,
        };
        attribution.learn_from_rules(&rules, self.owns_network);
        let mut parts = Vec::new();
        if attribution.may_have_parts(&rules, &groups) {
            let paths =
                PARTS.iter().flat_map(|(name, reaches)| reaches.iter().map(|reach| self.collection(name, *reach)));
            let paths: Vec<_> = paths.collect();
            parts = try_join_all(paths.iter().map(|path| rest.list(path, None))).await?.concat();
            attribution.learn_from_parts(&parts);
        }

        let parts = parts.iter().filter(|part| attribution.made_part(part));
        let ours = parts.chain(rules.iter().filter(|rule| attribution.made_rule(rule)));
        let doomed: VecDeque<_> = ours.map(|item| path_of(text(item, "selfLink")).to_owned()).collect();
        if doomed.is_empty() && self.owns_network && !rules.is_empty() {
            let names = rules.iter().map(|rule| text(rule, "name")).collect::<Vec<_>>().join(", ");
            let message =
                format!("{network} has firewall rules that are not this cluster's: {names}; delete them, then retry");
            return Err(Failure::blocked("ForeignResource", message));
        }
        Ok(doomed)
    }

    fn collection(&self, name: &str, reach: Reach) -> String {
        let project = &self.scope.project;
        match reach {
            Reach::Global => format!("projects/{project}/global/{name}"),
            Reach::Regional => format!("projects/{project}/regions/{}/{name}", self.scope.region()),
            Reach::Zonal => format!("projects/{project}/aggregated/{name}"),
        }
    }

    /// A cluster whose labels were taken off is no longer ours to delete, and lives on with its load balancers.
    async fn ids_of_dead_clusters(&self, cx: &Context, living: Option<&Cluster>) -> Result<Vec<String>> {
        let entries = inventory::load_keys(cx.services.store.pool(), cx.owner(), &[self.cluster_key.as_str()]).await?;
        let outputs = entries.all().filter_map(|entry| ClusterOutputs::deserialize(entry.outputs.as_ref()?).ok());
        Ok(outputs.flat_map(|outputs| outputs.ids).filter(|id| living.is_none_or(|it| it.id != *id)).collect())
    }
}

pub(super) async fn lifetime(cx: &Context, namesake: Option<&Cluster>) -> Result<Option<Lifetime>> {
    let end = namesake.map(|cluster| cluster.create_time.parse().unwrap_or_default());
    Ok(Lifetime::of_cluster(cx).await?.map(|lifetime| lifetime.ended_by(end)))
}

pub(super) fn creation_time(item: &Value) -> Option<DateTime<Utc>> {
    text(item, "creationTimestamp").parse().ok()
}
