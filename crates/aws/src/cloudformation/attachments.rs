//! A group's schedules, scaling policies and alarms as they are, held against what its stack says of them.
//!
//! CloudFormation compares only templates, so it repairs nothing that was changed or deleted outside it. One update
//! therefore takes such a resource out of the stack, and the next look finds it missing from the template.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_autoscaling::types::{ScalingPolicy, ScheduledUpdateGroupAction};
use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::Stack;
use aws_sdk_cloudwatch::types::{ComparisonOperator, MetricAlarm, Statistic};
use chrono::DateTime;
use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, ProviderError, Result};
use serde_json::{Value, json};

use super::node_stack::name;
use super::template::{CPU_LEVELS, SCHEDULE, cpu_ids, schedule_id};
use super::{NodeStack, stack};
use crate::clients::ScopeClients;
use crate::error::Answer;
use crate::paging::all;
use crate::unknown::is_unknown;
use crate::{differs, entry_difference, owned};

/// What AWS takes for a property that a template leaves out.
fn default_of(property: &str) -> Value {
    match property {
        "TimeZone" => json!("Etc/UTC"),
        "Enabled" | "ActionsEnabled" => json!(true),
        _ => Value::Null,
    }
}

fn has_unknown_value(property: &str, value: &Value) -> bool {
    let known: &[&str] = match property {
        "Statistic" => Statistic::values(),
        "ComparisonOperator" => ComparisonOperator::values(),
        "PolicyType" => &["SimpleScaling", "StepScaling", "TargetTrackingScaling", "PredictiveScaling"],
        "AdjustmentType" => &["ChangeInCapacity", "ExactCapacity", "PercentChangeInCapacity"],
        _ => return false,
    };
    value.as_str().is_some_and(|value| is_unknown(value, known))
}

impl NodeStack {
    /// The logical id of each, with its field in a drift report.
    fn attachments(&self) -> Vec<(String, String)> {
        let schedules = self.schedules.iter().map(|(name, it)| (schedule_id(it), format!("schedules.{name}")));
        let cpu = CPU_LEVELS.into_iter().filter(|_| self.cpu_scaling.is_some()).flat_map(|level| {
            let fields = ["Policy", "Alarm"].map(|part| format!("cpuScaling.{}{part}", level.to_lowercase()));
            cpu_ids(level).into_iter().zip(fields)
        });
        schedules.chain(cpu).collect()
    }

    /// `resources` are those of the stack's own template, whatever the spec wants by now.
    pub(super) async fn attachment_differences(
        &self,
        cx: &Context,
        client: &Client,
        stack: &Stack,
        resources: &Value,
    ) -> Result<Vec<Difference>> {
        let mut attachments = self.attachments();
        attachments.retain(|(id, _)| resources.get(id).is_some());
        if attachments.is_empty() || !cx.entry().was_ready() {
            return Ok(Vec::new());
        }
        let members = stack::members(client, stack).await?;
        // A physical id may go on with the group's name, after a bar.
        let physical = |id: &str| owned(members.get(id).and_then(|it| it.physical_resource_id()?.split('|').next()));
        let alarms = CPU_LEVELS.map(|level| physical(&cpu_ids(level)[1]));
        let live = self.live_attachments(cx, alarms.into_iter().filter(|name| !name.is_empty()).collect()).await?;

        let mut differences = Vec::new();
        for (id, field) in attachments {
            let found = compare(&field, &resolved(&resources[&id]["Properties"], &physical), live.get(&physical(&id)));
            let made_at =
                members.get(&id).and_then(|it| DateTime::from_timestamp(it.last_updated_timestamp()?.secs(), 0));
            if !found.is_empty() && made_at.is_some_and(|time| cx.now() < time + cx.services.settings.settle_time) {
                return Err(ProviderError::wait(format!("waiting for the change to show: {field}")));
            }
            differences.extend(found);
        }
        Ok(differences)
    }

    /// By physical id, in a template's terms.
    async fn live_attachments(&self, cx: &Context, alarms: Vec<String>) -> Result<BTreeMap<String, Value>> {
        let mut live = BTreeMap::new();
        if !self.schedules.is_empty() {
            let call = self.scope.autoscaling(cx).await?.describe_scheduled_actions().auto_scaling_group_name(name(cx));
            live.extend(all!(call).await.classified()?.iter().map(schedule));
        }
        if !alarms.is_empty() {
            let call = self.scope.autoscaling(cx).await?.describe_policies().auto_scaling_group_name(name(cx));
            live.extend(all!(call).await.classified()?.iter().map(policy));
            let call = self.scope.cloudwatch(cx).await?.describe_alarms().set_alarm_names(Some(alarms));
            live.extend(call.send().await.classified()?.metric_alarms().iter().map(alarm));
        }
        Ok(live)
    }

    /// The logical ids of those that must leave the stack before it is updated: the ones that have drifted, and
    /// schedules that give way to others. CloudFormation would make the new schedule first, and Auto Scaling refuses
    /// one that is next due at the same time as another.
    pub(super) fn attachments_in_the_way(&self, differences: &[Difference]) -> BTreeSet<String> {
        let schedules: Vec<_> = (differences.iter())
            .filter_map(|it| Some((it.field.strip_prefix("stack.").filter(|id| id.starts_with(SCHEDULE))?, it)))
            .collect();
        let adds_one = schedules.iter().any(|(_, difference)| difference.actual.is_null());
        let outgoing = schedules.into_iter().filter(|(_, difference)| adds_one && difference.wanted.is_null());
        outgoing.map(|(id, _)| id.to_owned()).chain(self.drifted_attachments(differences)).collect()
    }

    fn drifted_attachments(&self, differences: &[Difference]) -> BTreeSet<String> {
        let has_drifted = |field: &str| differs(differences, field) || entry_difference(differences, field).is_some();
        self.attachments().into_iter().filter(|(_, field)| has_drifted(field)).map(|(id, _)| id).collect()
    }
}

/// `template` without the resources `ids`, and without the alarms that refer to them.
pub(super) fn without(mut template: Value, ids: &BTreeSet<String>) -> Value {
    let is_dropped = |reference: &Value| reference.as_str().is_some_and(|id| ids.contains(id));
    if let Some(resources) = template["Resources"].as_object_mut() {
        resources.retain(|id, it| !ids.contains(id) && !is_dropped(&it["Properties"]["AlarmActions"][0]["Ref"]));
        for resource in resources.values_mut().filter_map(Value::as_object_mut) {
            resource.retain(|key, value| key != "DependsOn" || !is_dropped(value));
        }
    }
    template
}

fn resolved(value: &Value, physical: &impl Fn(&str) -> String) -> Value {
    match (value, value["Ref"].as_str()) {
        (_, Some(id)) => physical(id).into(),
        (Value::Object(fields), _) => fields.iter().map(|(key, it)| (key.clone(), resolved(it, physical))).collect(),
        (Value::Array(items), _) => items.iter().map(|item| resolved(item, physical)).collect(),
        _ => value.clone(),
    }
}

fn compare(field: &str, wanted: &Value, live: Option<&Value>) -> Vec<Difference> {
    let Some(Value::Object(live)) = live else { return Vec::from_iter(Difference::between(field, wanted, ())) };
    let difference = |(property, actual): (&String, &Value)| {
        let or_default = |value: &Value| if value.is_null() { default_of(property) } else { value.clone() };
        let wanted = or_default(&wanted[property]);
        // Others may add actions of their own, such as a notification.
        let is_among = property == "AlarmActions" && actual.as_array().is_some_and(|all| all.contains(&wanted[0]));
        let is_same_number = wanted.is_number() && wanted.as_f64() == actual.as_f64();
        Difference::between(format!("{field}.{property}"), wanted, or_default(actual))
            .filter(|_| !is_among && !is_same_number && !has_unknown_value(property, actual))
    };
    live.iter().filter_map(difference).collect()
}

fn schedule(action: &ScheduledUpdateGroupAction) -> (String, Value) {
    let properties = json!({
        "Recurrence": action.recurrence,
        "TimeZone": action.time_zone,
        "EndTime": action.end_time.as_ref().map(ToString::to_string),
        "MinSize": action.min_size,
        "MaxSize": action.max_size,
        "DesiredCapacity": action.desired_capacity,
    });
    (owned(action.scheduled_action_name()), properties)
}

fn policy(policy: &ScalingPolicy) -> (String, Value) {
    let properties = json!({
        "PolicyType": policy.policy_type,
        "AdjustmentType": policy.adjustment_type,
        "ScalingAdjustment": policy.scaling_adjustment,
        "Cooldown": policy.cooldown.map(|seconds| seconds.to_string()),
        "Enabled": policy.enabled,
    });
    (owned(policy.policy_arn()), properties)
}

fn alarm(alarm: &MetricAlarm) -> (String, Value) {
    let dimensions: Vec<_> =
        alarm.dimensions().iter().map(|it| json!({ "Name": it.name, "Value": it.value })).collect();
    let properties = json!({
        "Namespace": alarm.namespace,
        "MetricName": alarm.metric_name,
        "Dimensions": dimensions,
        "Statistic": alarm.statistic().map(|statistic| statistic.as_str()),
        "Period": alarm.period,
        "EvaluationPeriods": alarm.evaluation_periods,
        "ComparisonOperator": alarm.comparison_operator().map(|operator| operator.as_str()),
        "Threshold": alarm.threshold,
        "ActionsEnabled": alarm.actions_enabled,
        "AlarmActions": alarm.alarm_actions(),
    });
    (owned(alarm.alarm_name()), properties)
}
