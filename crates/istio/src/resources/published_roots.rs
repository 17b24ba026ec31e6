//! What istiod writes into a cluster and never takes back: its roots, its revocation list and its election locks.

use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits};
use meshwright_kube::access::unless_gone;
use meshwright_kube::connection::{Connection, collection};
use meshwright_kube::object::{Fields, awaiting_removal, of_kind};
use meshwright_provider::{Context, Health, Observed, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::trust::{CONFIG_MAP, published, roots_in};

/// Beside the roots in every namespace, even when it is empty.
const REVOCATION_LIST: &str = "istio-ca-crl";
/// How the locks' names begin, from Istio's pilot/pkg/leaderelection. Some end in a revision.
const ELECTIONS: [&str; 9] = [
    "istio-analyze-leader",
    "istio-clustertrustbundle-controller-election",
    "istio-gateway-",
    "istio-ip-autoallocate",
    "istio-leader",
    "istio-namespace-controller-election",
    "istio-node-untaint",
    "istio-serviceexport-controller-election",
    "istio-status-leader",
];

/// Only its deletion does anything.
#[derive(Debug, Serialize, Deserialize)]
pub struct PublishedRoots {
    pub cluster: Input<ClusterAccess>,
    /// Where istiod runs.
    pub namespace: String,
    /// In PEM.
    pub roots: Input<String>,
}

impl PublishedRoots {
    /// The copies of the roots come last, as they are what shows the others to be ours.
    async fn litter(&self, api: &Connection) -> Result<Vec<Value>> {
        let ours = roots_in(self.roots.get()?);
        let mut roots = config_maps_named(api, CONFIG_MAP).await?;
        roots.retain(|copy| published(copy).iter().any(|root| ours.contains(root)));
        let has_our_root = |namespace: &str| roots.iter().any(|copy| copy.text("/metadata/namespace") == namespace);

        let mut litter = config_maps_named(api, REVOCATION_LIST).await?;
        litter.retain(|list| has_our_root(list.text("/metadata/namespace")));
        if has_our_root(&self.namespace) {
            litter.extend(self.locks(api).await?);
        }
        litter.extend(roots);
        litter.retain(|object| !object.is_terminating());
        Ok(litter)
    }

    async fn locks(&self, api: &Connection) -> Result<Vec<Value>> {
        let list = |version, plural| collection(version, Some(&self.namespace), plural);
        let config_maps = api.list_metadata(&list("v1", "configmaps"), &[]).await?.into_iter();
        let config_maps = config_maps.filter(|it| it.annotation("control-plane.alpha.kubernetes.io/leader").is_some());
        let leases = api.list_metadata(&list("coordination.k8s.io/v1", "leases"), &[]).await?.into_iter();
        let locks = (config_maps.map(|it| of_kind("v1", "ConfigMap", it)))
            .chain(leases.map(|it| of_kind("coordination.k8s.io/v1", "Lease", it)));
        Ok(locks.filter(|lock| ELECTIONS.iter().any(|name| lock.name().starts_with(name))).collect())
    }

    async fn leftovers(&self, cx: &Context) -> Result<Observed<()>> {
        let api = Connection::to(cx, &self.cluster).await?;
        // Until it has stopped, istiod would put them back.
        let pods = collection("v1", Some(&self.namespace), "pods");
        let pods = api.list_metadata(&pods, &[("labelSelector", "app=istiod")]).await?;
        if let Some(pod) = pods.into_iter().find(Fields::is_terminating) {
            return Ok(Observed::found(CONFIG_MAP, Health::Busy(awaiting_removal(&of_kind("v1", "Pod", pod)))));
        }
        Ok(if self.litter(&api).await?.is_empty() { Observed::Absent } else { Observed::ready(CONFIG_MAP, ()) })
    }
}

async fn config_maps_named(api: &Connection, name: &str) -> Result<Vec<Value>> {
    let named = format!("metadata.name={name}");
    let found = api.list(&collection("v1", None, "configmaps"), &[("fieldSelector", &named)]).await?;
    Ok(found.into_iter().map(|it| of_kind("v1", "ConfigMap", it)).collect())
}

impl ResourceKind for PublishedRoots {
    const TRAITS: Traits = Traits::new("istio/published-roots", Role::Patch)
        .identity(&["cluster"])
        .harmless(&["namespace", "roots"])
        .impact(Impact::Rolling, Impact::Rolling)
        .on_removal("new pods with a sidecar no longer find the mesh's roots");
    type Outputs = ();
}

impl Resource for PublishedRoots {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        match cx.purpose {
            Purpose::Remove => unless_gone(cx, &self.cluster, self.leftovers(cx)).await,
            Purpose::Converge | Purpose::Inspect => Ok(Observed::ready(CONFIG_MAP, ())),
        }
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        let api = Connection::to(cx, &self.cluster).await?;
        for object in self.litter(&api).await? {
            cx.checkpoint().await?;
            api.delete(&object).await?;
        }
        Ok(())
    }
}
