//! The roots that istiod publishes in each namespace, which are those that a cluster's proxies really trust.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::access::unless_gone;
use super::certificates::certificates_in;
use super::connection::{Connection, collection};
use super::object::{Fields, awaiting_removal, of_kind};
use super::{ClusterAccess, ObjectRef};
use crate::graph::{Input, Role, Traits};
use crate::provider::{Context, Health, Observed, Purpose, Resource, Result};

const CONFIG_MAP: &str = "istio-ca-root-cert";

/// In order and with repeats, which tell the phases of a rotation apart.
fn roots_in(pem: &str) -> Vec<Vec<u8>> {
    certificates_in(pem).into_iter().map(|block| block.contents).collect()
}

fn published(config_map: &Value) -> Vec<Vec<u8>> {
    roots_in(config_map.text("/data/root-cert.pem"))
}

/// Checks that istiod uses the mesh's roots and no others. It starts only with a chain that leads to one of them.
#[derive(Debug, Serialize, Deserialize)]
pub struct TrustCheck {
    pub cluster: Input<ClusterAccess>,
    pub namespace: String,
    /// In PEM.
    pub roots: Input<String>,
}

impl TrustCheck {
    async fn look(&self, cx: &Context) -> Result<Observed<()>> {
        let target = ObjectRef::new("v1", "ConfigMap", &self.namespace, CONFIG_MAP);
        let waiting =
            |cause| Health::Starting(format!("waiting for istiod to publish the mesh's root: {target} {cause}"));
        let health = match Connection::to(cx, &self.cluster).await?.get(&target).await? {
            None => waiting("does not exist; a remote gets it once its primary can reach its API"),
            Some(live) if published(&live) == roots_in(self.roots.get()?) => {
                cx.note("istiod publishes the mesh's root here, and no other");
                Health::Ready(())
            }
            Some(_) => waiting(
                "holds other roots; istiod notices an added one within minutes, but needs a restart if it started \
                 without cacerts or under a root that the mesh no longer has",
            ),
        };
        Ok(Observed::found(target.to_string(), health))
    }
}

impl Resource for TrustCheck {
    const TRAITS: Traits = Traits::new("istio/trust-check", Role::Check);
    type Outputs = ();

    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        unless_gone(cx, &self.cluster, self.look(cx)).await
    }
}

/// Stands for the copies of the mesh's roots that istiod makes and never takes back. Only its deletion does anything.
#[derive(Debug, Serialize, Deserialize)]
pub struct PublishedRoots {
    pub cluster: Input<ClusterAccess>,
    /// Where istiod runs.
    pub namespace: String,
    /// In PEM.
    pub roots: Input<String>,
}

impl PublishedRoots {
    async fn copies(&self, api: &Connection) -> Result<Vec<Value>> {
        let ours = roots_in(self.roots.get()?);
        let named = format!("metadata.name={CONFIG_MAP}");
        let mut copies = api.list(&collection("v1", None, "configmaps"), &[("fieldSelector", &named)]).await?;
        copies.retain(|copy| !copy.is_terminating() && published(copy).iter().any(|root| ours.contains(root)));
        Ok(copies.into_iter().map(|copy| of_kind("v1", "ConfigMap", copy)).collect())
    }

    async fn leftovers(&self, cx: &Context) -> Result<Observed<()>> {
        let api = Connection::to(cx, &self.cluster).await?;
        // Until it has stopped, istiod would put them back.
        let pods = collection("v1", Some(&self.namespace), "pods");
        let pods = api.list_metadata(&pods, &[("labelSelector", "app=istiod")]).await?;
        if let Some(pod) = pods.into_iter().find(Fields::is_terminating) {
            return Ok(Observed::found(CONFIG_MAP, Health::Busy(awaiting_removal(&of_kind("v1", "Pod", pod)))));
        }
        Ok(if self.copies(&api).await?.is_empty() { Observed::Absent } else { Observed::ready(CONFIG_MAP, ()) })
    }
}

impl Resource for PublishedRoots {
    const TRAITS: Traits = Traits::new("istio/published-roots", Role::Patch).identity(&["cluster"]);
    type Outputs = ();

    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        match cx.purpose {
            Purpose::Remove => unless_gone(cx, &self.cluster, self.leftovers(cx)).await,
            Purpose::Converge | Purpose::Inspect => Ok(Observed::ready(CONFIG_MAP, ())),
        }
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        let api = Connection::to(cx, &self.cluster).await?;
        for copy in self.copies(&api).await? {
            cx.checkpoint().await?;
            api.delete(&copy).await?;
        }
        Ok(())
    }
}
