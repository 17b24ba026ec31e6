//! The subnet of a cluster's nodes, with the ranges of its pods and Services.

use std::collections::BTreeMap;

use google_cloud_compute_v1::model;
use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_core::outputs;
use meshwright_provider::{Context, Marks, Observed, Resource, Result};
use meshwright_spec::Cidr;
use serde::{Deserialize, Serialize};

use crate::Scope;
use crate::clients::ScopeApi;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subnet {
    pub scope: Scope,
    pub network: Input<String>,
    pub cidr: Cidr,
    pub secondary_ranges: BTreeMap<String, Cidr>,
}

outputs! {
    pub struct SubnetOutputs {
        path: String,
    }
}

impl ResourceKind for Subnet {
    // The ranges of old and new may overlap, so the old must go first.
    const TRAITS: Traits =
        Traits::new("gcp/subnet", Role::Owned).identity(&["scope", "network"]).immutable(&["cidr", "secondaryRanges"]);
    type Outputs = SubnetOutputs;
}

impl Resource for Subnet {
    const MARKS: Marks = super::MARKS;

    async fn observe(&self, cx: &Context) -> Result<Observed<SubnetOutputs>> {
        super::observe(cx, &self.scope, |subnet: model::Subnetwork, path| {
            let access = Difference::between("privateGoogleAccess", true, subnet.private_ip_google_access);
            Ok(Observed::ready(path.clone(), SubnetOutputs { path }).with_differences(access))
        })
        .await
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let ranges = self.secondary_ranges.iter().map(|(name, cidr)| {
            model::SubnetworkSecondaryRange::new().set_range_name(name).set_ip_cidr_range(cidr.to_string())
        });
        let subnet = model::Subnetwork::new()
            .set_network(self.network.get()?)
            .set_ip_cidr_range(self.cidr.to_string())
            .set_secondary_ip_ranges(ranges)
            // Private nodes can then pull GKE's own images before there is NAT.
            .set_private_ip_google_access(true);
        super::insert(cx, &self.scope, subnet).await
    }

    async fn update(&self, cx: &Context, _path: &str, _differences: &[Difference]) -> Result<()> {
        let api = self.scope.api(cx).await?;
        let call = (api.session.subnetworks.set_private_ip_google_access())
            .set_project(&self.scope.project)
            .set_region(self.scope.region())
            .set_subnetwork(super::name(cx))
            .set_body(model::SubnetworksSetPrivateIpGoogleAccessRequest::new().set_private_ip_google_access(true));
        super::follow(cx, api.mutate("subnetworks.setPrivateIpGoogleAccess", call.send()).await?).await
    }

    async fn delete(&self, cx: &Context, _path: &str) -> Result<()> {
        super::delete::<model::Subnetwork>(cx, &self.scope, &super::name(cx)).await
    }
}
