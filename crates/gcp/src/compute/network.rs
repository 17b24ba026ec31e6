//! A VPC network without automatic subnets.

use google_cloud_compute_v1::model;
use meshwright_core::graph::{ResourceKind, Role, Traits};
use meshwright_core::outputs;
use meshwright_provider::{Context, Marks, Observed, Resource, Result};
use serde::{Deserialize, Serialize};

use crate::Scope;

#[derive(Debug, Serialize, Deserialize)]
pub struct Network {
    pub scope: Scope,
}

outputs! {
    pub struct NetworkOutputs {
        path: String,
    }
}

impl ResourceKind for Network {
    const TRAITS: Traits = Traits::new("gcp/network", Role::Owned).immutable(&["scope"]);
    type Outputs = NetworkOutputs;
}

impl Resource for Network {
    const MARKS: Marks = super::MARKS;

    async fn observe(&self, cx: &Context) -> Result<Observed<NetworkOutputs>> {
        let describe = |_: model::Network, path: String| Ok(Observed::ready(path.clone(), NetworkOutputs { path }));
        super::observe(cx, &self.scope, describe).await
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        super::insert(cx, &self.scope, model::Network::new().set_auto_create_subnetworks(false)).await
    }

    async fn delete(&self, cx: &Context, _path: &str) -> Result<()> {
        super::delete::<model::Network>(cx, &self.scope, &super::name(cx)).await
    }
}
