//! Reads the user's own subnet, and how its private nodes would reach the internet.

use google_cloud_compute_v1::model::router_nat::SourceSubnetworkIpRangesToNat as Sources;
use google_cloud_compute_v1::model::{self};
use meshwright_core::graph::{ResourceKind, Role, Traits};
use meshwright_core::outputs;
use meshwright_provider::{Context, Observed, ProviderError, Resource, Result};
use serde::{Deserialize, Serialize};

use super::{Collection, leads_to};
use crate::Scope;
use crate::clients::ScopeApi;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExistingSubnet {
    /// With the network's project.
    pub scope: Scope,
    pub network: String,
    pub name: String,
    /// The names of secondary ranges that it must have.
    pub ranges: Vec<String>,
}

outputs! {
    pub struct ExistingSubnetOutputs {
        cidr: String,
        has_nat: bool,
        /// The NAT's reserved addresses. Empty if Google chooses them, as they may then change.
        egress_cidrs: Vec<String>,
    }
}

impl ExistingSubnet {
    pub fn network_path(&self) -> String {
        model::Network::path(&self.scope, &self.network)
    }

    pub fn path(&self) -> String {
        model::Subnetwork::path(&self.scope, &self.name)
    }

    fn is_served_by(&self, nat: &model::RouterNat) -> bool {
        nat.r#type != Some(model::router_nat::Type::Private)
            && (nat.source_subnetwork_ip_ranges_to_nat != Some(Sources::ListOfSubnetworks)
                || nat.subnetworks.iter().any(|subnet| leads_to(subnet.name.as_deref(), &self.path())))
    }
}

impl ResourceKind for ExistingSubnet {
    const TRAITS: Traits = Traits::new("gcp/existing-subnet", Role::Lookup);
    type Outputs = ExistingSubnetOutputs;
}

impl Resource for ExistingSubnet {
    async fn observe(&self, cx: &Context) -> Result<Observed<ExistingSubnetOutputs>> {
        let (api, path, network) = (self.scope.api(cx).await?, self.path(), self.network_path());
        let unusable = |problem: String| {
            Err(ProviderError::blocked(
                "UnusableSubnet",
                format!("the subnet {path} {problem}; check spec.gke.network.existing"),
            ))
        };
        let Some(subnet) = model::Subnetwork::get(&api, &self.name).await? else {
            return unusable("does not exist".to_owned());
        };
        if !leads_to(subnet.network.as_deref(), &network) {
            return unusable(format!("is not in the network {}", self.network));
        }
        let has =
            |name: &String| subnet.secondary_ip_ranges.iter().any(|range| range.range_name.as_ref() == Some(name));
        if let Some(missing) = self.ranges.iter().find(|name| !has(name)) {
            return unusable(format!("has no secondary range named {missing}"));
        }

        let routers = model::Router::list(&api, None).await?.into_iter();
        let nats =
            routers.filter(|router| leads_to(router.network.as_deref(), &network)).flat_map(|router| router.nats);
        let nats: Vec<_> = nats.filter(|nat| self.is_served_by(nat)).collect();
        let mut egress_cidrs = Vec::new();
        for link in nats.iter().flat_map(|nat| &nat.nat_ips) {
            let address = model::Address::get(&api, link.rsplit('/').next().unwrap_or(link)).await?;
            egress_cidrs.extend(address.and_then(|address| address.address).map(|ip| format!("{ip}/32")));
        }
        let cidr = subnet.ip_cidr_range.unwrap_or_default();
        Ok(Observed::ready(path, ExistingSubnetOutputs { cidr, has_nat: !nats.is_empty(), egress_cidrs }))
    }
}
