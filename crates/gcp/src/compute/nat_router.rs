//! A Cloud Router with Cloud NAT for its whole network, which Compute Engine keeps as one resource.

use google_cloud_compute_v1::model::router_nat::SourceSubnetworkIpRangesToNat;
use google_cloud_compute_v1::model::{self};
use meshwright_core::graph::rule::Rule;
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits, rule};
use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, Marks, Observed, Resource, Result};
use serde::{Deserialize, Serialize};

use super::Collection;
use crate::Scope;
use crate::clients::ScopeApi;

const NAT: &str = "meshwright";

#[derive(Debug, Serialize, Deserialize)]
pub struct NatRouter {
    pub scope: Scope,
    pub network: Input<String>,
    pub address: Input<String>,
}

impl ResourceKind for NatRouter {
    // A subnet takes only one NAT.
    const TRAITS: Traits = Traits::new("gcp/nat-router", Role::Owned)
        .identity(&["scope", "network"])
        .rules(&[Rule::rolling(
            "address",
            rule::changed,
            "connections to the internet break, and come from another address",
        )])
        .impact(Impact::Rolling, Impact::Rolling)
        .on_removal("private nodes lose their route to the internet");
    type Outputs = ();
}

impl Resource for NatRouter {
    const MARKS: Marks = super::MARKS;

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
                )
                .filter(|_| !has_unknown_sources(&nat)),
            ];
            Ok(Observed::ready(path, ()).with_differences(differences.into_iter().flatten()))
        })
        .await
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        super::insert(
            cx,
            &self.scope,
            model::Router::new().set_network(self.network.get()?).set_nats([self.nat(None)?]),
        )
        .await
    }

    async fn update(&self, cx: &Context, _path: &str, _differences: &[Difference]) -> Result<()> {
        let (api, name) = (self.scope.api(cx).await?, super::name(cx));
        let (ours, others): (Vec<_>, Vec<_>) =
            model::Router::get(&api, &name).await?.unwrap_or_default().nats.into_iter().partition(is_ours);
        let body = model::Router::new().set_nats(others.into_iter().chain([self.nat(ours.into_iter().next())?]));
        let call = api.session.routers.patch().set_project(&self.scope.project).set_region(self.scope.region());
        super::follow(cx, api.mutate("routers.patch", call.set_router(name).set_body(body).send()).await?).await
    }

    async fn delete(&self, cx: &Context, _path: &str) -> Result<()> {
        super::delete::<model::Router>(cx, &self.scope, &super::name(cx)).await
    }
}

impl NatRouter {
    /// A patch replaces the whole list of NATs, so ours is built from the one that is there.
    fn nat(&self, actual: Option<model::RouterNat>) -> Result<model::RouterNat> {
        let mut nat = actual.unwrap_or_else(|| {
            model::RouterNat::new()
                .set_name(NAT)
                // All pods of a node share its ports, and the fixed default is only 64.
                .set_enable_dynamic_port_allocation(true)
                .set_enable_endpoint_independent_mapping(false)
        });
        if !has_unknown_sources(&nat) {
            nat.source_subnetwork_ip_ranges_to_nat = Some(SourceSubnetworkIpRangesToNat::AllSubnetworksAllIpRanges);
            nat.subnetworks.clear();
        }
        // An address cannot both serve and drain, and only a NAT that chooses its own addresses has a tier for them.
        let address = self.address.get()?;
        nat.drain_nat_ips.retain(|link| !link.ends_with(address.as_str()));
        nat.auto_network_tier = None;
        Ok(nat.set_nat_ip_allocate_option("MANUAL_ONLY").set_nat_ips([address]))
    }
}

fn has_unknown_sources(nat: &model::RouterNat) -> bool {
    matches!(nat.source_subnetwork_ip_ranges_to_nat, Some(SourceSubnetworkIpRangesToNat::UnknownValue(_)))
}

fn is_ours(nat: &model::RouterNat) -> bool {
    nat.name.as_deref() == Some(NAT)
}
