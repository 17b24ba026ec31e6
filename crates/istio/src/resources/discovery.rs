//! Checks that istiod has read other members, and knows the gateways that lead to them.
//!
//! Its readiness shows neither. It stops waiting for a member after 30 seconds, and while a gateway's hostname does not
//! resolve, it hands out the addresses of the pods behind it, which other networks cannot reach.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::TimeDelta;
use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_kube::access::unless_gone;
use meshwright_kube::connection::Connection;
use meshwright_kube::object::Fields;
use meshwright_kube::rollout;
use meshwright_provider::{Context, Health, Observed, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::istiod::Istiod;

/// istiod gathers changes for a moment before it tells the proxies.
const PUSH_TIME: TimeDelta = TimeDelta::seconds(2);
/// How long a leaving member waits for an istiod that goes on listing it.
const LISTED_TIMEOUT: TimeDelta = TimeDelta::seconds(30);

/// One of istiod's debug pages.
#[derive(Clone, Copy)]
pub(super) enum Listing {
    Clusters,
    Gateways,
}

impl Listing {
    fn page(self) -> &'static str {
        match self {
            Self::Clusters => "/debug/clusterz",
            Self::Gateways => "/debug/networkz",
        }
    }

    fn item_of<'a>(self, report: &'a Value, member: &str) -> Option<&'a Value> {
        let field = match self {
            Self::Clusters => "/id",
            Self::Gateways => "/Cluster",
        };
        report.items("").iter().find(|item| item.text(field) == member)
    }
}

/// Whether proxies may still be sent to `member`, which this step's last call took off the `listing` of an istiod.
pub(super) async fn is_still_in_use(
    cx: &Context,
    primary: &Input<ClusterAccess>,
    namespace: &str,
    listing: Listing,
    member: &str,
) -> bool {
    let called_at = cx.entry().intent.as_ref().map(|intent| intent.at);
    let Some(since) = called_at.map(|at| cx.now() - at).filter(|since| *since < LISTED_TIMEOUT) else { return false };
    let is_listed = async {
        let api = Connection::to(cx, primary).await.ok()?;
        let istiod = Istiod::find(&api, namespace).await.ok()??;
        let reports = istiod.ask(cx, &api, primary.get().ok()?, listing.page()).await.ok()?.ok()?;
        Some(reports.iter().any(|(_, report)| listing.item_of(report, member).is_some()))
    };
    // An istiod that cannot be asked must not keep a member from leaving.
    since < PUSH_TIME || is_listed.await.unwrap_or(false)
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DiscoveryCheck {
    pub cluster: Input<ClusterAccess>,
    /// Where istiod runs.
    pub namespace: String,
    /// The members that it must have read.
    pub members: BTreeSet<String>,
    /// By member, the address of each east-west gateway that it must know.
    pub gateways: BTreeMap<String, Input<String>>,
}

impl DiscoveryCheck {
    fn unread_member(&self, clusters: &Value) -> Option<String> {
        self.members.iter().find_map(|member| {
            let listed = Listing::Clusters.item_of(clusters, member);
            let status = listed.map_or("unknown", |cluster| cluster.text("/syncStatus"));
            (status != "synced").then(|| {
                format!("sync {member}, whose sync status is {status}; it needs a route to that member's API server")
            })
        })
    }

    fn unknown_gateway(&self, gateways: &Value) -> Option<String> {
        self.gateways.iter().find_map(|(member, address)| {
            let address = address.get().map_or("", String::as_str);
            Listing::Gateways.item_of(gateways, member).is_none().then(|| {
                format!("find the gateway of {member} at {address}; a new hostname can take minutes to resolve")
            })
        })
    }

    async fn health(&self, cx: &Context) -> Result<Health<()>> {
        let api = Connection::to(cx, &self.cluster).await?;
        let Some(istiod) = Istiod::find(&api, &self.namespace).await? else {
            return Ok(Health::Starting("waiting for Deployment/istiod to exist".to_owned()));
        };
        if let Some(awaited) = rollout::awaited(&api, &istiod.deployment).await? {
            return Ok(Health::Starting(awaited));
        }
        for listing in [Listing::Clusters, Listing::Gateways] {
            let reports = match istiod.ask(cx, &api, self.cluster.get()?, listing.page()).await? {
                Ok(reports) => reports,
                // Either is the owner's choice, which must not keep the mesh from being installed.
                Err(cause) => {
                    cx.note(format!(
                        "istiod could not be asked, so the first requests to other members may fail: {cause}"
                    ));
                    return Ok(Health::Ready(()));
                }
            };
            for (pod, report) in reports {
                let gap = match listing {
                    Listing::Clusters => self.unread_member(&report),
                    Listing::Gateways => self.unknown_gateway(&report),
                };
                if let Some(gap) = gap {
                    return Ok(Health::Starting(format!("waiting for {pod} to {gap}")));
                }
            }
        }
        let members = Vec::from_iter(self.members.iter().map(String::as_str)).join(", ");
        let gateways = if self.gateways.is_empty() { "" } else { ", and knows the gateway of each" };
        cx.note(format!("istiod has synced {members}{gateways}"));
        Ok(Health::Ready(()))
    }
}

impl ResourceKind for DiscoveryCheck {
    const TRAITS: Traits = Traits::new("istio/discovery-check", Role::Check).timeout(Duration::from_mins(20));
    type Outputs = ();
}

impl Resource for DiscoveryCheck {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        unless_gone(cx, &self.cluster, async { Ok(Observed::found(&self.namespace, self.health(cx).await?)) }).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check() -> DiscoveryCheck {
        DiscoveryCheck {
            cluster: Input::Deferred(Value::Null),
            namespace: "istio-system".to_owned(),
            members: ["edge".to_owned()].into(),
            gateways: [("edge".to_owned(), "edge.example.com".into())].into(),
        }
    }

    #[test]
    fn only_a_synced_member_counts_as_read() {
        let gap = |status| check().unread_member(&json!([{ "id": "edge", "syncStatus": status, "new": 1 }]));
        assert_eq!(gap("synced"), None);
        assert!(gap("timeout").unwrap().contains("timeout"));
        assert!(check().unread_member(&json!([{ "id": "hub", "syncStatus": "synced" }])).is_some());
    }

    #[test]
    fn a_gateway_of_no_cluster_is_not_the_members_own() {
        let gap = |cluster| check().unknown_gateway(&json!([{ "Network": "edge", "Cluster": cluster }]));
        assert_eq!(gap("edge"), None);
        assert!(gap("").unwrap().contains("edge.example.com"));
        assert!(check().unknown_gateway(&Value::Null).is_some());
    }
}
