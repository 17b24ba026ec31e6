//! A log group with a retention period.

use meshwright_core::graph::rule::{Edit, Rule};
use meshwright_core::graph::{Impact, ResourceKind, Role, Traits, rule};
use meshwright_core::inventory::Difference;
use meshwright_core::outputs;
use meshwright_provider::{Context, Marks, Observed, Resource, Result};
use serde::{Deserialize, Serialize};

use crate::clients::ScopeClients;
use crate::error::Answer;
use crate::tags::Retag;
use crate::{Scope, Tags, differs, tags};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogGroup {
    pub scope: Scope,
    pub name: String,
    pub retention_days: u16,
    pub tags: Tags,
}

outputs! {
    pub struct LogGroupOutputs {
        name: String,
    }
}

const SHORTER_RETENTION: Rule =
    Rule::destructive("retentionDays", keeps_less, "log lines older than the new period are deleted");

impl ResourceKind for LogGroup {
    const TRAITS: Traits = Traits::new("aws/log-group", Role::Owned)
        .identity(&["scope", "name"])
        .harmless(&["tags"])
        .rules(&[SHORTER_RETENTION])
        .repair_rules(&[SHORTER_RETENTION])
        .impact(Impact::Destructive, Impact::Destructive)
        .on_removal("its log lines are deleted");
    type Outputs = LogGroupOutputs;
}

impl Resource for LogGroup {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<LogGroupOutputs>> {
        Ok(match super::find(&self.scope.logs(cx).await?, &self.name).await? {
            None => Observed::Absent,
            Some(group) if !tags::are_ours(cx, &group.tags) => Observed::Foreign(format!("log group {}", self.name)),
            Some(group) => Observed::ready(group.arn, LogGroupOutputs { name: self.name.clone() })
                .with_differences(Difference::between("retentionDays", self.retention_days, group.retention_days))
                .with_differences(tags::differences(cx, &self.tags, &group.tags)),
        })
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let call = self.scope.logs(cx).await?.create_log_group().log_group_name(&self.name);
        call.set_tags(Some(tags::with_ownership(cx, &self.tags))).send().await.classified()?;
        Ok(None)
    }

    async fn update(&self, cx: &Context, arn: &str, differences: &[Difference]) -> Result<()> {
        let logs = self.scope.logs(cx).await?;
        if differs(differences, "retentionDays") {
            let call = logs.put_retention_policy().log_group_name(&self.name);
            call.retention_in_days(self.retention_days.into()).send().await.classified()?;
            return Ok(());
        }
        match Retag::next(differences) {
            Retag::Set(tags) => {
                drop(logs.tag_resource().resource_arn(arn).set_tags(Some(tags)).send().await.classified()?)
            }
            Retag::Remove(keys) => {
                drop(logs.untag_resource().resource_arn(arn).set_tag_keys(Some(keys)).send().await.classified()?)
            }
        }
        Ok(())
    }

    async fn delete(&self, cx: &Context, _arn: &str) -> Result<()> {
        super::delete(&self.scope.logs(cx).await?, &self.name).await
    }

    async fn unmark(&self, cx: &Context, arn: &str) -> Result<()> {
        let call = self.scope.logs(cx).await?.untag_resource().resource_arn(arn);
        call.set_tag_keys(Some(tags::ownership_keys())).send().await.optional().map(drop)
    }
}

/// A group whose period someone has removed keeps its lines for ever.
fn keeps_less(edit: &Edit) -> bool {
    edit.before.is_null() || rule::lowered(edit)
}
