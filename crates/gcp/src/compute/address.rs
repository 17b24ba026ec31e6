//! A reserved public address, which peers can put on their allow-lists.

use google_cloud_compute_v1::model;
use meshwright_core::graph::{ResourceKind, Role, Traits};
use meshwright_core::outputs;
use meshwright_provider::{Context, Health, Marks, Observed, Resource, Result};
use serde::{Deserialize, Serialize};

use crate::Scope;

#[derive(Debug, Serialize, Deserialize)]
pub struct Address {
    pub scope: Scope,
}

outputs! {
    pub struct AddressOutputs {
        path: String,
        /// The address as a /32.
        cidr: String,
    }
}

impl ResourceKind for Address {
    const TRAITS: Traits = Traits::new("gcp/address", Role::Owned).immutable(&["scope"]);
    type Outputs = AddressOutputs;
}

impl Resource for Address {
    const MARKS: Marks = super::MARKS;

    async fn observe(&self, cx: &Context) -> Result<Observed<AddressOutputs>> {
        super::observe(cx, &self.scope, |address: model::Address, path| {
            Ok(match address.address {
                Some(ip) => Observed::ready(path.clone(), AddressOutputs { path, cidr: format!("{ip}/32") }),
                None => Observed::found(path, Health::Busy("waiting for the address to be reserved".to_owned())),
            })
        })
        .await
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        super::insert(cx, &self.scope, model::Address::new().set_address_type("EXTERNAL")).await
    }

    async fn delete(&self, cx: &Context, _path: &str) -> Result<()> {
        super::delete::<model::Address>(cx, &self.scope, &super::name(cx)).await
    }
}
