//! Waits until a Service's load balancer has an address.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::access::unless_gone;
use super::connection::{Connection, collection};
use super::object::Fields;
use super::{ClusterAccess, ObjectRef};
use crate::graph::{Input, Role, Traits, outputs};
use crate::provider::{Context, Difference, Health, Observed, Purpose, Resource, Result};

#[derive(Debug, Serialize, Deserialize)]
pub struct LoadBalancerAddress {
    pub cluster: Input<ClusterAccess>,
    pub namespace: String,
    pub service: String,
}

outputs! {
    pub struct AddressOutputs {
        /// A hostname or an IP address, as the cloud prefers.
        address: String,
    }
}

impl LoadBalancerAddress {
    async fn look(&self, cx: &Context) -> Result<Observed<AddressOutputs>> {
        let api = Connection::to(cx, &self.cluster).await?;
        let target = ObjectRef::new("v1", "Service", &self.namespace, &self.service);
        let id = format!("{}/{}", self.namespace, self.service);
        let Some(service) = api.get(&target).await? else {
            return Ok(Observed::found(id, Health::Starting(format!("waiting for {target} to exist"))));
        };
        let ingress = &service["status"]["loadBalancer"]["ingress"][0];
        let Some(address) = ingress["hostname"].as_str().or(ingress["ip"].as_str()) else {
            let warning = latest_warning(&api, &service).await?.map(|warning| format!(": {warning}"));
            let waiting = format!("waiting for the load balancer of {target}{}", warning.unwrap_or_default());
            return Ok(Observed::found(id, Health::Starting(waiting)));
        };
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

impl Resource for LoadBalancerAddress {
    const TRAITS: Traits = Traits::new("kube/load-balancer-address", Role::Check).patience(Duration::from_mins(15));
    type Outputs = AddressOutputs;

    async fn observe(&self, cx: &Context) -> Result<Observed<AddressOutputs>> {
        unless_gone(cx, &self.cluster, self.look(cx)).await
    }
}
