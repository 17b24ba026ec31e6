//! A security group. Its rules are resources of their own, as two groups may refer to each other.

use std::time::Duration;

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::ResourceType;
use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_core::outputs;
use meshwright_provider::{Context, Marks, Observed, Resource, Result};
use serde::{Deserialize, Serialize};

use super::{filter, interface_names, ours, retag, security_groups, tag_differences, tag_specification};
use crate::clients::ScopeClients;
use crate::error::{Answer, name_blockers};
use crate::paging::all;
use crate::{Scope, Tags, owned};

#[derive(Debug, Serialize, Deserialize)]
pub struct SecurityGroup {
    pub scope: Scope,
    pub vpc: Input<String>,
    /// Used at creation only: EC2 cannot change it, and it is not worth a replacement.
    pub description: String,
    pub tags: Tags,
}

outputs! {
    pub struct SecurityGroupOutputs {
        id: String,
        name: String,
        arn: String,
    }
}

impl ResourceKind for SecurityGroup {
    const TRAITS: Traits = Traits::new("aws/security-group", Role::Owned)
        .immutable(&["scope", "vpc"])
        .harmless(&["description", "tags"])
        .timeout(Duration::from_mins(20));
    type Outputs = SecurityGroupOutputs;
}

impl Resource for SecurityGroup {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<SecurityGroupOutputs>> {
        let call = self.scope.ec2(cx).await?.describe_security_groups().set_filters(ours(cx));
        let found = all!(call).await.classified()?;
        let Some((group, duplicates)) = cx.choose(found, |group| owned(group.group_id())) else {
            return Ok(Observed::Absent);
        };
        let id = owned(group.group_id());
        let differences = tag_differences(cx, &self.tags, group.tags());
        let (partition, account) = (self.scope.partition().id, owned(group.owner_id()));
        let arn = format!("arn:{partition}:ec2:{}:{account}:security-group/{id}", self.scope.region);
        let outputs = SecurityGroupOutputs { id: id.clone(), name: owned(group.group_name()), arn };
        Ok(Observed::ready(id, outputs).with_differences(differences).with_duplicates(duplicates))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let ec2 = self.scope.ec2(cx).await?;
        let call = ec2
            .create_security_group()
            // The prefix keeps an object's name from producing one that starts with "sg-", which EC2 refuses.
            .group_name(format!("meshwright-{}", cx.unique_name(128)))
            .description(&self.description)
            .vpc_id(self.vpc.get()?)
            .tag_specifications(tag_specification(cx, ResourceType::SecurityGroup, &self.tags));
        Ok(call.send().await.classified()?.group_id)
    }

    async fn update(&self, cx: &Context, id: &str, differences: &[Difference]) -> Result<()> {
        retag(&self.scope.ec2(cx).await?, id, differences).await
    }

    async fn delete(&self, cx: &Context, id: &str) -> Result<()> {
        delete(&self.scope.ec2(cx).await?, id).await
    }

    async fn is_in_use(&self, cx: &Context, id: &str) -> Result<bool> {
        Ok(!users(&self.scope.ec2(cx).await?, id).await?.is_empty())
    }

    async fn unmark(&self, cx: &Context, id: &str) -> Result<()> {
        super::unmark(cx, &self.scope, id).await
    }
}

pub(super) async fn delete(ec2: &Client, id: &str) -> Result<()> {
    name_blockers(ec2.delete_security_group().group_id(id).send().await, users(ec2, id)).await
}

async fn users(ec2: &Client, id: &str) -> Result<Vec<String>> {
    let mut names = interface_names(ec2, filter("group-id", id)).await?;
    for referring in ["ip-permission.group-id", "egress.ip-permission.group-id"] {
        let groups = security_groups(ec2, filter(referring, id)).await?;
        let others = groups.iter().filter_map(|group| group.group_id()).filter(|other| *other != id);
        names.extend(others.map(|other| format!("a rule of {other}")));
    }
    Ok(names)
}
