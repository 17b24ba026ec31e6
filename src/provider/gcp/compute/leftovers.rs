//! What a cluster's Services made in Compute Engine and did not remove.
//!
//! It stands between the network and the cluster, so it is deleted after the cluster and before the network.
//! Only its delete does anything, and that needs nothing from the cluster's API server.
//!
//! A load balancer does not say which cluster it served, but its firewall rule does: it targets a tag with the
//! cluster's id in it, and its name gives those of the other parts. So the firewall rules go last.

use std::time::Duration;

use google_cloud_compute_v1::model::{Address, Firewall, ForwardingRule, TargetPool};
use serde::{Deserialize, Serialize};

use super::{Collection, leads_to};
use crate::graph::{Input, Key, Role, Traits};
use crate::provider::gcp::clients::Api;
use crate::provider::gcp::gke::{self, ClusterOutputs};
use crate::provider::gcp::{Scope, operation};
use crate::provider::{Context, Failure, Health, Observed, Purpose, Resource, Result};
use crate::store::inventory;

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

enum Part {
    ForwardingRule,
    TargetPool,
    Address,
    Firewall,
}

struct Leftover {
    part: Part,
    name: String,
    path: String,
}

impl Leftover {
    fn new<T: Collection>(part: Part, scope: &Scope, found: &T) -> Self {
        Self { part, name: found.name().to_owned(), path: T::path(scope, found.name()) }
    }
}

impl Resource for ClusterLeftovers {
    const TRAITS: Traits = Traits::new("gcp/cluster-leftovers", Role::Owned).patience(Duration::from_mins(30));
    type Outputs = ();

    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        let network = self.network.get()?;
        if cx.purpose != Purpose::Remove {
            return Ok(Observed::ready(network, ()));
        }
        // Global operations are on firewall rules, and so in the network's project.
        let scope = if operation::is_global(cx) { &self.network_scope } else { &self.scope };
        if let Some(awaited) = operation::in_progress(cx, &scope.api(cx).await?).await? {
            return Ok(Observed::found(network, Health::Busy(awaited)));
        }
        Ok(self.next(cx).await?.map_or(Observed::Absent, |Leftover { path, .. }| {
            Observed::found(&path, Health::Starting(format!("removing {path}")))
        }))
    }

    async fn delete(&self, cx: &Context, _path: &str) -> Result<()> {
        let Some(Leftover { part, name, .. }) = self.next(cx).await? else { return Ok(()) };
        cx.checkpoint().await?;
        match part {
            Part::ForwardingRule => super::delete::<ForwardingRule>(cx, &self.scope, &name).await,
            Part::TargetPool => super::delete::<TargetPool>(cx, &self.scope, &name).await,
            Part::Address => super::delete::<Address>(cx, &self.scope, &name).await,
            Part::Firewall => super::delete::<Firewall>(cx, &self.network_scope, &name).await,
        }
    }
}

impl ClusterLeftovers {
    /// The leftover to remove first: each kind holds on to those after it.
    async fn next(&self, cx: &Context) -> Result<Option<Leftover>> {
        let network = self.network.get()?;
        let filter = format!("network = \"https://www.googleapis.com/compute/v1/{network}\"");
        let mut rules = Firewall::list(&self.network_scope.api(cx).await?, Some(&filter)).await?;
        rules.retain(|rule| leads_to(rule.network.as_deref(), network));
        if rules.is_empty() {
            return Ok(None);
        }

        let api = self.scope.api(cx).await?;
        let ids = self.ids_of_dead_clusters(cx, &api).await?;
        let (ours, foreign): (Vec<_>, Vec<_>) = rules.into_iter().partition(|rule| targets_only(rule, &ids));
        let Some(first) = ours.first() else {
            if !self.owns_network {
                return Ok(None);
            }
            let names = foreign.iter().map(Collection::name).collect::<Vec<_>>().join(", ");
            let message =
                format!("{network} has firewall rules that are not this cluster's: {names}; delete them, then retry");
            return Err(Failure::blocked("ForeignResource", message));
        };
        if let Some(found) = first_behind::<ForwardingRule>(&api, Part::ForwardingRule, &ours).await? {
            return Ok(Some(found));
        }
        if let Some(found) = first_behind::<TargetPool>(&api, Part::TargetPool, &ours).await? {
            return Ok(Some(found));
        }
        let address = first_behind::<Address>(&api, Part::Address, &ours).await?;
        Ok(address.or_else(|| Some(Leftover::new(Part::Firewall, &self.network_scope, first))))
    }

    /// A cluster whose labels were taken off is no longer ours to delete, and lives on with its load balancers.
    async fn ids_of_dead_clusters(&self, cx: &Context, api: &Api<'_>) -> Result<Vec<String>> {
        let living = gke::get_cluster(api, &self.cluster).await?.map(|cluster| cluster.id);
        let entries = inventory::load_keys(cx.services.store.pool(), cx.owner(), &[self.cluster_key.as_str()]).await?;
        let outputs = entries.all().filter_map(|entry| ClusterOutputs::deserialize(entry.outputs.as_ref()?).ok());
        Ok(outputs.flat_map(|outputs| outputs.ids).filter(|id| Some(id) != living.as_ref()).collect())
    }
}

/// Whether `rule` is for the nodes of these clusters alone, which GKE tags `gke-NAME-<start of id>-node`, and was
/// made by GKE or Kubernetes. Users aim rules of their own at that tag too.
fn targets_only(rule: &Firewall, cluster_ids: &[String]) -> bool {
    let is_node_tag = |tag: &String| {
        let starts = cluster_ids.iter().filter_map(|id| id.get(..8));
        tag.starts_with("gke-") && starts.into_iter().any(|start| tag.ends_with(&format!("-{start}-node")))
    };
    ["gke-", "k8s-", "k8s2-"].iter().any(|prefix| rule.name().starts_with(prefix))
        && !rule.target_tags.is_empty()
        && rule.target_tags.iter().all(is_node_tag)
}

async fn first_behind<T: Collection>(api: &Api<'_>, part: Part, rules: &[Firewall]) -> Result<Option<Leftover>> {
    let is_left = |found: &T| {
        found.description().contains("/service-name") && rules.iter().any(|rule| is_behind(found.name(), rule.name()))
    };
    Ok(T::list(api, None).await?.into_iter().find(is_left).map(|found| Leftover::new(part, api.scope, &found)))
}

/// The rule `k8s-fw-X` guards the parts named X. The newer controller names its rules `k8s2-CLUSTER-…` and the
/// other parts `k8s2-PROTOCOL-CLUSTER-…`.
fn is_behind(part: &str, rule: &str) -> bool {
    let segment = |name: &'_ str, index| Some(name.strip_prefix("k8s2-")?.split('-').nth(index)?.to_owned());
    rule.strip_prefix("k8s-fw-") == Some(part)
        || segment(rule, 0).is_some_and(|cluster| segment(part, 1) == Some(cluster))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_gke_made_for_this_very_cluster_is_a_leftover() {
        let is_ours = |name: &str, tags: &[&str]| {
            targets_only(&Firewall::new().set_name(name).set_target_tags(tags.to_vec()), &["0123abcdef".to_owned()])
        };
        assert!(is_ours("k8s-fw-a1", &["gke-shop-0123abcd-node"]));
        assert!(!is_ours("k8s-fw-a1", &["gke-shop-99999999-node"]));
        assert!(!is_ours("k8s-fw-a1", &["gke-shop-0123abcd-node", "web"]));
        assert!(!is_ours("k8s-fw-a1", &[]));
        assert!(!is_ours("allow-ssh", &["gke-shop-0123abcd-node"]));

        assert!(is_behind("a1", "k8s-fw-a1") && !is_behind("a2", "k8s-fw-a1"));
        assert!(is_behind("k8s2-tcp-x7-shop-web-1", "k8s2-x7-shop-web-1"));
        assert!(!is_behind("k8s2-tcp-y8-shop-web-1", "k8s2-x7-shop-web-1"));
    }
}
