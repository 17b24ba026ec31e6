//! An internet gateway, attached to its VPC.

use std::time::Duration;

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{self, ResourceType};
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, Marks, Observed, Resource, Result};
use serde::{Deserialize, Serialize};

use super::{Identified, filter, interfaces, ours, retag, tag_differences, tag_specification};
use crate::clients::ScopeClients;
use crate::error::{Answer, name_blockers};
use crate::paging::all;
use crate::{Scope, Tags, differs, owned};

#[derive(Debug, Serialize, Deserialize)]
pub struct InternetGateway {
    pub scope: Scope,
    pub vpc: Input<String>,
    pub tags: Tags,
}

impl ResourceKind for InternetGateway {
    const TRAITS: Traits = Traits::new("aws/internet-gateway", Role::Owned)
        .identity(&["scope", "vpc"])
        .harmless(&["tags"])
        .impact(Impact::Destructive, Impact::Destructive)
        .on_removal("the VPC loses its route to the internet")
        .timeout(Duration::from_mins(20));
    type Outputs = Identified;
}

impl Resource for InternetGateway {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<Identified>> {
        let found = find(&self.scope.ec2(cx).await?, cx).await?;
        let Some((gateway, duplicates)) = cx.choose(found, |gateway| owned(gateway.internet_gateway_id())) else {
            return Ok(Observed::Absent);
        };
        let id = owned(gateway.internet_gateway_id());
        Ok(Observed::ready(id.clone(), Identified { id })
            .with_differences(Difference::between("vpc", self.vpc.get()?, attached_vpc(&gateway)))
            .with_differences(tag_differences(cx, &self.tags, gateway.tags()))
            .with_duplicates(duplicates))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let tags = tag_specification(cx, ResourceType::InternetGateway, &self.tags);
        let answer =
            self.scope.ec2(cx).await?.create_internet_gateway().tag_specifications(tags).send().await.classified()?;
        Ok(answer.internet_gateway.and_then(|gateway| gateway.internet_gateway_id))
    }

    async fn update(&self, cx: &Context, id: &str, differences: &[Difference]) -> Result<()> {
        let ec2 = self.scope.ec2(cx).await?;
        if !differs(differences, "vpc") {
            return retag(&ec2, id, differences).await;
        }
        ec2.attach_internet_gateway().internet_gateway_id(id).vpc_id(self.vpc.get()?).send().await.classified()?;
        Ok(())
    }

    async fn delete(&self, cx: &Context, id: &str) -> Result<()> {
        let ec2 = self.scope.ec2(cx).await?;
        let found = find(&ec2, cx).await?;
        match found.iter().find(|gateway| gateway.internet_gateway_id() == Some(id)).and_then(attached_vpc) {
            Some(vpc) => {
                let detached = ec2.detach_internet_gateway().internet_gateway_id(id).vpc_id(vpc).send().await;
                name_blockers(detached.unless("Gateway.NotAttached"), public_addresses(&ec2, vpc)).await
            }
            None => ec2.delete_internet_gateway().internet_gateway_id(id).send().await.optional().map(drop),
        }
    }

    async fn is_in_use(&self, cx: &Context, id: &str) -> Result<bool> {
        let found = find(&self.scope.ec2(cx).await?, cx).await?;
        Ok(found.iter().any(|gateway| gateway.internet_gateway_id() == Some(id) && attached_vpc(gateway).is_some()))
    }

    async fn unmark(&self, cx: &Context, id: &str) -> Result<()> {
        super::unmark(cx, &self.scope, id).await
    }
}

async fn find(ec2: &Client, cx: &Context) -> Result<Vec<types::InternetGateway>> {
    all!(ec2.describe_internet_gateways().set_filters(ours(cx))).await.classified()
}

fn attached_vpc(gateway: &types::InternetGateway) -> Option<&str> {
    gateway.attachments().first()?.vpc_id()
}

async fn public_addresses(ec2: &Client, vpc: &str) -> Result<Vec<String>> {
    let name = |interface: &types::NetworkInterface| {
        let address = interface.association()?.public_ip()?;
        Some(format!("{address} of {} ({})", interface.network_interface_id()?, owned(interface.description())))
    };
    Ok(interfaces(ec2, filter("vpc-id", vpc)).await?.iter().filter_map(name).collect())
}
