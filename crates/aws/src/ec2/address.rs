//! An Elastic IP address.

use aws_sdk_ec2::types::{DomainType, ResourceType};
use meshwright_core::graph::{Impact, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_core::outputs;
use meshwright_provider::{Context, Marks, Observed, Resource, Result};
use serde::{Deserialize, Serialize};

use super::{filter, interface_names, ours, retag, tag_differences, tag_specification};
use crate::clients::ScopeClients;
use crate::error::{Answer, name_blockers};
use crate::{Scope, Tags, owned, required};

#[derive(Debug, Serialize, Deserialize)]
pub struct Address {
    pub scope: Scope,
    pub tags: Tags,
}

outputs! {
    pub struct AddressOutputs {
        id: String,
        ip: String,
    }
}

impl ResourceKind for Address {
    const TRAITS: Traits = Traits::new("aws/address", Role::Owned)
        .immutable(&["scope"])
        .harmless(&["tags"])
        .impact(Impact::Destructive, Impact::Destructive)
        .on_removal("its public address is released for good, so allow-lists that name it no longer work");
    type Outputs = AddressOutputs;
}

impl Resource for Address {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<AddressOutputs>> {
        let found =
            self.scope.ec2(cx).await?.describe_addresses().set_filters(ours(cx)).send().await.classified()?.addresses;
        let Some((address, duplicates)) =
            cx.choose(found.unwrap_or_default(), |address| owned(address.allocation_id()))
        else {
            return Ok(Observed::Absent);
        };
        let id = owned(address.allocation_id());
        let outputs = AddressOutputs { id: id.clone(), ip: required(address.public_ip(), "public address")? };
        let differences = tag_differences(cx, &self.tags, address.tags());
        Ok(Observed::ready(id, outputs).with_differences(differences).with_duplicates(duplicates))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let call = self.scope.ec2(cx).await?.allocate_address().domain(DomainType::Vpc);
        let tags = tag_specification(cx, ResourceType::ElasticIp, &self.tags);
        Ok(call.tag_specifications(tags).send().await.classified()?.allocation_id)
    }

    async fn update(&self, cx: &Context, id: &str, differences: &[Difference]) -> Result<()> {
        retag(&self.scope.ec2(cx).await?, id, differences).await
    }

    async fn delete(&self, cx: &Context, id: &str) -> Result<()> {
        let ec2 = self.scope.ec2(cx).await?;
        // For a short while after its NAT gateway is gone, EC2 takes the address to be somebody else's.
        let released = ec2.release_address().allocation_id(id).send().await.wait_on(&["AuthFailure"]);
        name_blockers(released, interface_names(&ec2, filter("association.allocation-id", id))).await
    }

    async fn is_in_use(&self, cx: &Context, id: &str) -> Result<bool> {
        Ok(!interface_names(&self.scope.ec2(cx).await?, filter("association.allocation-id", id)).await?.is_empty())
    }

    async fn unmark(&self, cx: &Context, id: &str) -> Result<()> {
        super::unmark(cx, &self.scope, id).await
    }
}
