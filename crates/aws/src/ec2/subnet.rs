//! A subnet.

use std::time::Duration;

use aws_sdk_ec2::types::{ResourceType, SubnetState};
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::{Difference, Operation};
use meshwright_provider::{Context, Health, Marks, Observed, Resource, Result};
use meshwright_spec::Cidr;
use serde::{Deserialize, Serialize};

use super::{Identified, filter, guard_duty, interface_names, ours, retag, tag_differences, tag_specification};
use crate::clients::ScopeClients;
use crate::error::{Answer, name_blockers};
use crate::paging::all;
use crate::unknown::is_unknown;
use crate::{Scope, Tags, owned, unknown};

#[derive(Debug, Serialize, Deserialize)]
pub struct Subnet {
    pub scope: Scope,
    pub vpc: Input<String>,
    pub cidr: Cidr,
    pub zone: Input<String>,
    pub tags: Tags,
}

impl ResourceKind for Subnet {
    const TRAITS: Traits = Traits::new("aws/subnet", Role::Owned)
        .identity(&["scope", "vpc", "cidr"])
        .immutable(&["zone"])
        .harmless(&["tags"])
        .impact(Impact::Destructive, Impact::Destructive)
        .on_removal("GuardDuty's endpoint in the VPC is deleted too, if there is one")
        .timeout(Duration::from_mins(20));
    type Outputs = Identified;
}

impl Resource for Subnet {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<Identified>> {
        let call = self.scope.ec2(cx).await?.describe_subnets().set_filters(ours(cx));
        let found = all!(call).await.classified()?;
        let Some((subnet, duplicates)) = cx.choose(found, |subnet| owned(subnet.subnet_id())) else {
            return Ok(Observed::Absent);
        };
        let id = owned(subnet.subnet_id());
        let health = match subnet.state() {
            Some(SubnetState::Available) => Health::Ready(Identified { id: id.clone() }),
            Some(state) if is_unknown(state.as_str(), SubnetState::values()) => {
                let health = unknown::health(cx, &format!("subnet {id}"), state.as_str());
                health.unwrap_or(Health::Ready(Identified { id: id.clone() }))
            }
            _ => Health::Starting(format!("waiting for subnet {id} to become available")),
        };
        let differences = tag_differences(cx, &self.tags, subnet.tags());
        Ok(Observed::found(id, health).with_differences(differences).with_duplicates(duplicates))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let ec2 = self.scope.ec2(cx).await?;
        let call = ec2
            .create_subnet()
            .vpc_id(self.vpc.get()?)
            .cidr_block(self.cidr.to_string())
            .availability_zone(self.zone.get()?)
            .tag_specifications(tag_specification(cx, ResourceType::Subnet, &self.tags));
        Ok(call.send().await.classified()?.subnet.and_then(|subnet| subnet.subnet_id))
    }

    async fn update(&self, cx: &Context, id: &str, differences: &[Difference]) -> Result<()> {
        retag(&self.scope.ec2(cx).await?, id, differences).await
    }

    async fn delete(&self, cx: &Context, id: &str) -> Result<()> {
        let ec2 = self.scope.ec2(cx).await?;
        let is_duplicate = cx.entry().last_call_was(Operation::DeleteDuplicate);
        if !is_duplicate && guard_duty::delete_endpoint(&ec2, self.vpc.get()?).await? {
            return Ok(());
        }
        let deletion = ec2.delete_subnet().subnet_id(id).send().await;
        name_blockers(deletion, interface_names(&ec2, filter("subnet-id", id))).await
    }

    async fn is_in_use(&self, cx: &Context, id: &str) -> Result<bool> {
        Ok(!interface_names(&self.scope.ec2(cx).await?, filter("subnet-id", id)).await?.is_empty())
    }

    async fn unmark(&self, cx: &Context, id: &str) -> Result<()> {
        super::unmark(cx, &self.scope, id).await
    }
}
