//! Stops requests to a remote that leaves, while its east-west gateway still serves those that are under way.
//!
//! Deleting the remote secret would not do: istiod then empties that gateway in the same push that tells the callers.

use std::time::Duration;

use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_kube::ObjectRef;
use meshwright_kube::access::unless_gone;
use meshwright_kube::connection::Connection;
use meshwright_kube::object::Fields;
use meshwright_provider::{Class, Context, Health, Observed, ProviderError, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::discovery;
use super::discovery::Listing;

/// By this label on a Service, istiod knows it as a gateway to a network.
const NETWORK_LABEL: &str = "topology.istio.io/network";
/// How long a member whose API does not answer may hold up its own leaving.
const UNREACHABLE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewayWithdrawal {
    /// The remote.
    pub cluster: Input<ClusterAccess>,
    pub member: String,
    pub service: ObjectRef,
    pub network: String,
    /// The primary whose istiod is to forget the gateway. `None` gives the gateway back, to a member that stays after all.
    pub withdrawn_from: Option<Input<ClusterAccess>>,
}

impl GatewayWithdrawal {
    fn label(&self) -> Option<&str> {
        self.withdrawn_from.is_none().then_some(&self.network)
    }

    fn found(&self, health: Health<()>, service: Option<&Value>) -> Observed<()> {
        let field = format!("labels.{NETWORK_LABEL}");
        let difference = service.and_then(|it| Difference::between(field, self.label(), it.label(NETWORK_LABEL)));
        Observed::found(self.service.to_string(), health).with_differences(difference)
    }

    async fn service(&self, cx: &Context) -> Result<Option<Value>> {
        Connection::to(cx, &self.cluster).await?.get(&self.service).await
    }

    async fn look_at_leaver(&self, cx: &Context, primary: &Input<ClusterAccess>) -> Result<Observed<()>> {
        let member = &self.member;
        let service = match self.service(cx).await {
            Ok(service) => service,
            Err(failure) if failure.class == Class::Interrupted => return Err(failure),
            Err(failure) if cx.waited() < UNREACHABLE_TIMEOUT => {
                return Err(ProviderError::wait(format!("waiting for the API of {member}: {}", failure.message)));
            }
            Err(failure) => {
                cx.note(format!(
                    "the gateway of {member} could not be withdrawn, so requests to it may fail as it leaves: {}",
                    failure.message
                ));
                return Ok(self.found(Health::Ready(()), None));
            }
        };
        let is_labelled = service.as_ref().is_some_and(|it| it.label(NETWORK_LABEL).is_some());
        let namespace = &self.service.namespace;
        if !is_labelled && discovery::is_still_in_use(cx, primary, namespace, Listing::Gateways, member).await {
            let waiting = format!("waiting for istiod to stop sending requests to {member}");
            return Ok(self.found(Health::Starting(waiting), None));
        }
        Ok(self.found(Health::Ready(()), service.as_ref()))
    }
}

impl ResourceKind for GatewayWithdrawal {
    const TRAITS: Traits = Traits::new("istio/gateway-withdrawal", Role::Patch)
        .identity(&["cluster", "service"])
        .harmless(&["member"])
        .rolling(&["network", "withdrawnFrom"]);
    type Outputs = ();
}

impl Resource for GatewayWithdrawal {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        match &self.withdrawn_from {
            // The Service goes next, so there is nothing to put back.
            _ if cx.purpose == Purpose::Remove => Ok(Observed::Absent),
            Some(primary) => self.look_at_leaver(cx, primary).await,
            None => {
                let look = async { Ok(self.found(Health::Ready(()), self.service(cx).await?.as_ref())) };
                unless_gone(cx, &self.cluster, look).await
            }
        }
    }

    async fn update(&self, cx: &Context, _id: &str, _differences: &[Difference]) -> Result<()> {
        let api = Connection::to(cx, &self.cluster).await?;
        let Some(live) = api.get(&self.service).await? else { return Ok(()) };
        api.amend(&live, json!({ "metadata": { "labels": { NETWORK_LABEL: self.label() } } })).await
    }
}
