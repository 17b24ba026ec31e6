//! A public NAT gateway.

use std::time::Duration;

use aws_sdk_ec2::types::{self, NatGatewayState, ResourceType};
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::{Difference, Operation};
use meshwright_provider::{Context, Health, Marks, Observed, ProviderError, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};

use super::{Identified, filter, ours, retag, route_tables, tag_differences, tag_specification};
use crate::clients::ScopeClients;
use crate::error::Answer;
use crate::paging::all;
use crate::unknown::is_unknown;
use crate::{Scope, Tags, owned, unknown};

#[derive(Debug, Serialize, Deserialize)]
pub struct NatGateway {
    pub scope: Scope,
    pub subnet: Input<String>,
    /// The allocation id of its Elastic IP address.
    pub address: Input<String>,
    pub tags: Tags,
}

impl ResourceKind for NatGateway {
    const TRAITS: Traits = Traits::new("aws/nat-gateway", Role::Owned)
        .identity(&["scope", "address"])
        .immutable(&["subnet"])
        .harmless(&["tags"])
        .impact(Impact::Rolling, Impact::Rolling)
        .on_removal("connections through it break")
        .timeout(Duration::from_mins(20));
    type Outputs = Identified;
}

impl Resource for NatGateway {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<Identified>> {
        let call = self.scope.ec2(cx).await?.describe_nat_gateways().set_filter(ours(cx));
        let mut found = all!(call).await.classified()?;
        // EC2 lists deleted and failed gateways for an hour. They hold nothing, so only the failure of the one
        // that we are waiting for matters.
        let given_up = cx.entry().intent.as_ref().is_some_and(|intent| intent.operation == Operation::Delete);
        let awaited = cx.entry().cloud_id.clone().filter(|_| cx.purpose != Purpose::Remove && !given_up);
        found.retain(|gateway| match gateway.state() {
            Some(NatGatewayState::Deleted) => false,
            Some(NatGatewayState::Failed) => gateway.nat_gateway_id == awaited,
            _ => true,
        });
        let Some((gateway, duplicates)) = cx.choose(found, |gateway| owned(gateway.nat_gateway_id())) else {
            return Ok(Observed::Absent);
        };
        let differences = tag_differences(cx, &self.tags, gateway.tags());
        Ok(Observed::found(owned(gateway.nat_gateway_id()), health(cx, &gateway))
            .with_differences(differences)
            .with_duplicates(duplicates))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let ec2 = self.scope.ec2(cx).await?;
        let call = ec2
            .create_nat_gateway()
            .subnet_id(self.subnet.get()?)
            .allocation_id(self.address.get()?)
            .client_token(cx.client_token("create"))
            .tag_specifications(tag_specification(cx, ResourceType::Natgateway, &self.tags));
        Ok(call.send().await.classified()?.nat_gateway.and_then(|gateway| gateway.nat_gateway_id))
    }

    async fn update(&self, cx: &Context, id: &str, differences: &[Difference]) -> Result<()> {
        retag(&self.scope.ec2(cx).await?, id, differences).await
    }

    async fn delete(&self, cx: &Context, id: &str) -> Result<()> {
        self.scope.ec2(cx).await?.delete_nat_gateway().nat_gateway_id(id).send().await.optional().map(drop)
    }

    async fn is_in_use(&self, cx: &Context, id: &str) -> Result<bool> {
        Ok(!route_tables(&self.scope.ec2(cx).await?, Some(vec![filter("route.nat-gateway-id", id)])).await?.is_empty())
    }

    async fn unmark(&self, cx: &Context, id: &str) -> Result<()> {
        super::unmark(cx, &self.scope, id).await
    }
}

fn health(cx: &Context, gateway: &types::NatGateway) -> Health<Identified> {
    let id = owned(gateway.nat_gateway_id());
    match gateway.state() {
        Some(NatGatewayState::Available) => Health::Ready(Identified { id }),
        Some(NatGatewayState::Failed) => Health::CreateFailed(ProviderError::blocked(
            gateway.failure_code().unwrap_or("NatGatewayFailed"),
            format!("NAT gateway {id} failed: {}", gateway.failure_message().unwrap_or("EC2 gave no reason")),
        )),
        Some(NatGatewayState::Deleting) => Health::Busy(format!("waiting for NAT gateway {id} to be deleted")),
        Some(state) if is_unknown(state.as_str(), NatGatewayState::values()) => {
            unknown::health(cx, &format!("NAT gateway {id}"), state.as_str())
                .unwrap_or(Health::Ready(Identified { id }))
        }
        _ => Health::Busy(format!("waiting for NAT gateway {id} to become available")),
    }
}
