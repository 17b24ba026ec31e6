//! A Cloud Router with Cloud NAT for its whole network, which Compute Engine keeps as one resource.

use google_cloud_compute_v1::model::{self, router_nat::SourceSubnetworkIpRangesToNat};
use serde::{Deserialize, Serialize};

use super::Collection;
use crate::graph::{Input, Role, Traits};
use crate::provider::gcp::Scope;
use crate::provider::{Context, Difference, Observed, Resource, Result};

const NAT: &str = "meshwright";

#[derive(Debug, Serialize, Deserialize)]
pub struct NatRouter {
    pub scope: Scope,
    pub network: Input<String>,
    pub address: Input<String>,
}

impl Resource for NatRouter {
    // A subnet takes only one NAT.
    const TRAITS: Traits = Traits::new("gcp/nat-router", Role::Owned).identity(&["scope", "network"]);
    type Outputs = ();

    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        super::observe(cx, &self.scope, |router: model::Router, path| {
            let nat = router.nats.into_iter().find(is_ours).unwrap_or_default();
            let addresses: Vec<_> = nat.nat_ips.iter().filter_map(|link| link.get(link.find("projects/")?..)).collect();
            let differences = [
                Difference::between("nat.addresses", [self.address.get()?], addresses),
                Difference::between(
                    "nat.sources",
                    SourceSubnetworkIpRangesToNat::AllSubnetworksAllIpRanges,
                    &nat.source_subnetwork_ip_ranges_to_nat,
                ),
            ];
            Ok(Observed::ready(path, ()).with_differences(differences.into_iter().flatten()))
        })
        .await
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        super::insert(cx, &self.scope, model::Router::new().set_network(self.network.get()?).set_nats([self.nat()?]))
            .await
    }

    async fn update(&self, cx: &Context, _path: &str, _differences: &[Difference]) -> Result<()> {
        let (api, name) = (self.scope.api(cx).await?, super::name(cx));
        let others = model::Router::get(&api, &name).await?.unwrap_or_default().nats.into_iter();
        let body = model::Router::new().set_nats(others.filter(|nat| !is_ours(nat)).chain([self.nat()?]));
        let call = api.session.routers.patch().set_project(&self.scope.project).set_region(self.scope.region());
        super::follow(cx, api.mutate("routers.patch", call.set_router(name).set_body(body).send()).await?).await
    }

    async fn delete(&self, cx: &Context, _path: &str) -> Result<()> {
        super::delete::<model::Router>(cx, &self.scope, &super::name(cx)).await
    }
}

impl NatRouter {
    fn nat(&self) -> Result<model::RouterNat> {
        Ok(model::RouterNat::new()
            .set_name(NAT)
            .set_nat_ip_allocate_option("MANUAL_ONLY")
            .set_nat_ips([self.address.get()?])
            .set_source_subnetwork_ip_ranges_to_nat(SourceSubnetworkIpRangesToNat::AllSubnetworksAllIpRanges)
            // All pods of a node share its ports, and the fixed default is only 64.
            .set_enable_dynamic_port_allocation(true)
            .set_enable_endpoint_independent_mapping(false))
    }
}

fn is_ours(nat: &model::RouterNat) -> bool {
    nat.name.as_deref() == Some(NAT)
}
