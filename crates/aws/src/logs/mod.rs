//! CloudWatch Logs: where a control plane's logs go.

mod log_group;
mod revived_log_group;

use aws_sdk_cloudwatchlogs::Client;
pub use log_group::LogGroup;
use meshwright_provider::{Catalog, Result};
pub use revived_log_group::RevivedLogGroup;

use crate::error::Answer;
use crate::paging::all;
use crate::{Tags, required, tags};

pub(super) fn register(catalog: &mut Catalog) {
    catalog.register::<LogGroup>().register::<RevivedLogGroup>();
}

pub(super) struct Existing {
    arn: String,
    retention_days: Option<i32>,
    pub tags: Tags,
}

pub(super) async fn find(logs: &Client, name: &str) -> Result<Option<Existing>> {
    let groups = all!(logs.describe_log_groups().log_group_name_prefix(name)).await.classified()?;
    let Some(group) = groups.iter().find(|group| group.log_group_name() == Some(name)) else { return Ok(None) };
    // The tagging calls refuse the wildcard that the described ARN ends with.
    let arn = required(group.arn().map(|arn| arn.trim_end_matches(":*")), "log group's ARN")?;
    let listed = logs.list_tags_for_resource().resource_arn(&arn).send().await.optional()?;
    Ok(listed.map(|listed| Existing {
        arn,
        retention_days: group.retention_in_days,
        tags: tags::from_map(listed.tags()),
    }))
}

async fn delete(logs: &Client, name: &str) -> Result<()> {
    logs.delete_log_group().log_group_name(name).send().await.optional().map(drop)
}
