//! The endpoint and the security group that GuardDuty's runtime monitoring puts into a VPC, and never takes out.
//!
//! They are removed only from a VPC of our own, and at the last moment, as GuardDuty may put them back.

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{Filter, VpcEndpoint};
use meshwright_provider::{ProviderError, Result};

use super::{filter, security_group};
use crate::error::{Answer, Classify};
use crate::owned;
use crate::paging::all;

/// Part of the name of the endpoint's service, in any region.
const SERVICE: &str = ".guardduty-data";

fn made_in(vpc: &str) -> Option<Vec<Filter>> {
    Some(vec![filter("vpc-id", vpc), filter("tag:GuardDutyManaged", "true")])
}

/// Starts to delete the endpoint, and tells whether there was one to delete.
pub(super) async fn delete_endpoint(ec2: &Client, vpc: &str) -> Result<bool> {
    let call = ec2.describe_vpc_endpoints().set_filters(made_in(vpc));
    let found = all!(call).await.classified()?;
    // EC2 writes these states in lower case, and its model does not.
    let is_going =
        |it: &VpcEndpoint| it.state().is_some_and(|state| state.as_str().to_lowercase().starts_with("delet"));
    let Some(endpoint) = found.iter().find(|it| owned(it.service_name()).contains(SERVICE) && !is_going(it)) else {
        return Ok(false);
    };
    let id = owned(endpoint.vpc_endpoint_id());
    let explain = |reason: &str| format!("cannot delete GuardDuty's endpoint {id}, which keeps {vpc} in use: {reason}");
    let answer = ec2.delete_vpc_endpoints().vpc_endpoint_ids(&id).send().await.map_err(|error| {
        let failure = error.classify();
        ProviderError { message: explain(&failure.message), ..failure }
    })?;
    let mut errors = answer.unsuccessful().iter().filter_map(|item| item.error());
    match errors.find(|error| !owned(error.code()).ends_with("NotFound")) {
        Some(error) => Err(ProviderError::blocked(owned(error.code()), explain(&owned(error.message())))),
        None => Ok(true),
    }
}

/// Deletes the security group, and tells whether there was one.
pub(super) async fn delete_group(ec2: &Client, vpc: &str) -> Result<bool> {
    let call = ec2.describe_security_groups().set_filters(made_in(vpc));
    let found = all!(call).await.classified()?;
    let Some(group) = found.first() else { return Ok(false) };
    security_group::delete(ec2, &owned(group.group_id())).await.map(|()| true)
}
