//! The roots that istiod publishes in each namespace, which are those that a cluster's proxies really trust.

use chrono::{DateTime, Utc};
use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::{Difference, Drift};
use meshwright_core::outputs;
use meshwright_kube::ObjectRef;
use meshwright_kube::access::unless_gone;
use meshwright_kube::connection::Connection;
use meshwright_kube::object::Fields;
use meshwright_provider::{Context, Health, Observed, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::certificates::certificates_in;
use super::live_roots::LiveRoots;

pub(super) const CONFIG_MAP: &str = "istio-ca-root-cert";
const ANOTHER_ROOT: &str = "a root that is not the mesh's";

pub(super) fn roots_of(namespace: &str) -> ObjectRef {
    ObjectRef::new("v1", "ConfigMap", namespace, CONFIG_MAP)
}

/// In order and with repeats, which tell the phases of a rotation apart.
pub(super) fn roots_in(pem: &str) -> Vec<Vec<u8>> {
    certificates_in(pem).into_iter().map(|block| block.contents).collect()
}

pub(super) fn published(config_map: &Value) -> Vec<Vec<u8>> {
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

outputs! {
    #[derive(Default)]
    pub struct TrustOutputs {
        /// When istiod last came back from a root that is not the mesh's.
        restored_at: Option<DateTime<Utc>>,
    }
}

impl TrustCheck {
    async fn look(&self, cx: &Context) -> Result<Observed<TrustOutputs>> {
        let (target, wanted) = (roots_of(&self.namespace), roots_in(self.roots.get()?));
        let live = Connection::to(cx, &self.cluster).await?.get(&target).await?.map(|live| published(&live));
        // No wait and no restart of istiod helps a member that is ahead of the database.
        if let Some(live) = live.as_ref().filter(|live| **live != wanted && cx.purpose == Purpose::Converge) {
            let in_use = LiveRoots::load(cx, &self.namespace, self.roots.get()?).await?;
            if in_use.may_lead(live) {
                in_use.require_none_ahead(self.cluster.get()?).await?;
            }
        }
        let (actual, advice) = match live {
            Some(roots) if roots == wanted => {
                cx.note("istiod publishes the mesh's root here, and no other");
                return Ok(Observed::ready(target.to_string(), outputs(cx)));
            }
            Some(roots) if roots.iter().any(|root| !wanted.contains(root)) => (
                ANOTHER_ROOT,
                "holds another root; istiod needs a restart if it started without cacerts or under a root that the \
                 mesh no longer has",
            ),
            Some(_) => ("only some of them", "lacks a root; istiod notices an added one within minutes"),
            None => ("missing", "does not exist; a remote gets it once its primary can reach its API"),
        };
        let waiting = Health::Starting(format!("waiting for istiod to publish the mesh's root: {target} {advice}"));
        let drift = Difference::between(target.to_string(), "the mesh's roots", actual);
        Ok(Observed::found(target.to_string(), waiting)
            .with_differences(drift.filter(|_| cx.purpose == Purpose::Inspect)))
    }
}

/// For a check that passes. The last drift check tells whether another root was in use until now.
fn outputs(cx: &Context) -> TrustOutputs {
    let drift = cx.entry().drift.clone();
    match drift {
        Some(Drift::Changed(differences)) if differences.iter().any(|it| it.actual == ANOTHER_ROOT) => {
            TrustOutputs { restored_at: Some(cx.now()) }
        }
        _ => cx.last_outputs().unwrap_or_default(),
    }
}

impl ResourceKind for TrustCheck {
    const TRAITS: Traits = Traits::new("istio/trust-check", Role::Check).watched();
    type Outputs = TrustOutputs;
}

impl Resource for TrustCheck {
    async fn observe(&self, cx: &Context) -> Result<Observed<TrustOutputs>> {
        unless_gone(cx, &self.cluster, self.look(cx)).await
    }
}
