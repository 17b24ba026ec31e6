//! Waits until a Service's load balancer has an address.

use std::time::Duration;

use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_core::outputs;
use meshwright_provider::{Context, Health, Observed, ProviderError, Purpose, Resource, Result};
use meshwright_spec::Scheme;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ObjectRef;
use crate::access::unless_gone;
use crate::connection::{Connection, collection};
use crate::object::Fields;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LoadBalancerAddress {
    pub cluster: Input<ClusterAccess>,
    pub namespace: String,
    pub service: String,
    /// Set where a change of scheme is known to bring another address.
    #[serde(default)]
    pub scheme: Option<Scheme>,
    /// Whether remotes reach istiod through it, which they cannot by a hostname.
    #[serde(default)]
    pub serves_remotes: bool,
}

outputs! {
    pub struct AddressOutputs {
        /// A hostname or an IP address, as the cloud prefers.
        address: String,
    }
}

impl LoadBalancerAddress {
    /// Whether `address` belongs to the load balancer of another scheme, which the controller has yet to replace.
    fn is_outdated(&self, cx: &Context, address: &str) -> bool {
        let had = cx.earlier::<Self>().first().and_then(|reached| reached.scheme);
        had.is_some_and(|had| Some(had) != self.scheme)
            && cx.last_outputs::<AddressOutputs>().is_some_and(|last| last.address == address)
    }

    async fn look(&self, cx: &Context) -> Result<Observed<AddressOutputs>> {
        let api = Connection::to(cx, &self.cluster).await?;
        let target = ObjectRef::new("v1", "Service", &self.namespace, &self.service);
        let id = format!("{}/{}", self.namespace, self.service);
        let Some(service) = api.get(&target).await? else {
            return Ok(Observed::found(id, Health::Starting(format!("waiting for {target} to exist"))));
        };
        let ingress = &service["status"]["loadBalancer"]["ingress"][0];
        let (hostname, ip) = (ingress["hostname"].as_str(), ingress["ip"].as_str());
        let address = if self.serves_remotes { ip.or(hostname) } else { hostname.or(ip) };
        let Some(address) = address.filter(|address| !self.is_outdated(cx, address)) else {
            let warning = latest_warning(&api, &service).await?.map(|warning| format!(": {warning}"));
            let waiting = format!("waiting for the load balancer of {target}{}", warning.unwrap_or_default());
            return Ok(Observed::found(id, Health::Starting(waiting)));
        };
        if self.serves_remotes && ip.is_none() {
            let message = format!(
                "{target} got the hostname {address}, but a remote reaches istiod only at an IP address: \
                 make another member the primary, or give each member its own control plane"
            );
            return Ok(Observed::found(id, Health::Broken(ProviderError::blocked("NoIpAddress", message))));
        }
        cx.note(format!("{target} has the address {address}"));
        let published = cx.last_outputs::<AddressOutputs>().filter(|_| cx.purpose == Purpose::Inspect);
        let moved = published.and_then(|published| Difference::between("address", published.address, address));
        Ok(Observed::ready(id, AddressOutputs { address: address.to_owned() }).with_differences(moved))
    }
}

/// Controllers report only in events why they cannot make a load balancer.
async fn latest_warning(api: &Connection, service: &Value) -> Result<Option<String>> {
    let path = collection("v1", Some(service.text("/metadata/namespace")), "events");
    let selector = format!("type=Warning,involvedObject.uid={}", service.text("/metadata/uid"));
    let events = api.list(&path, &[("fieldSelector", &selector)]).await?;
    let latest = events.iter().max_by_key(|event| event.text("/lastTimestamp").max(event.text("/eventTime")));
    Ok(latest.map(|event| format!("{}: {}", event.text("/reason"), event.text("/message"))))
}

impl ResourceKind for LoadBalancerAddress {
    const TRAITS: Traits = Traits::new("kube/load-balancer-address", Role::Check).timeout(Duration::from_mins(15));
    type Outputs = AddressOutputs;
}

impl Resource for LoadBalancerAddress {
    async fn observe(&self, cx: &Context) -> Result<Observed<AddressOutputs>> {
        unless_gone(cx, &self.cluster, self.look(cx)).await
    }
}
