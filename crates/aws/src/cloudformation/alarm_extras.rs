//! What others have set on a group's alarms. CloudWatch overwrites an alarm whole, so an update has to repeat it.

use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::Stack;
use aws_sdk_cloudwatch::types::{ComparisonOperator, MetricAlarm, Statistic};
use meshwright_provider::{Context, Result};
use serde_json::{Value, json};

use super::fitting::comparable;
use super::template::{CPU_LEVELS, CPU_STATISTIC, cpu_comparison, cpu_ids};
use super::{NodeStack, stack};
use crate::clients::ScopeClients;
use crate::error::Answer;
use crate::unknown::is_unknown;

/// The properties that no spec sets, each null unless the alarm has it.
fn extras(alarm: &MetricAlarm) -> [(&'static str, Value); 6] {
    let list = |actions: &[String]| if actions.is_empty() { Value::Null } else { json!(actions) };
    [
        ("AlarmDescription", json!(alarm.alarm_description)),
        ("OKActions", list(alarm.ok_actions())),
        ("InsufficientDataActions", list(alarm.insufficient_data_actions())),
        ("TreatMissingData", json!(alarm.treat_missing_data)),
        ("DatapointsToAlarm", json!(alarm.datapoints_to_alarm)),
        ("Unit", json!(alarm.unit().map(|unit| unit.as_str()))),
    ]
}

/// Adds to an alarm's `properties` what it has in CloudWatch. `policy` is the ARN of its own action.
fn add_extras(properties: &mut Value, alarm: &MetricAlarm, policy: Option<&str>) {
    for (name, value) in extras(alarm).into_iter().filter(|(_, value)| !value.is_null()) {
        properties[name] = value;
    }
    if let Some(actions) = properties["AlarmActions"].as_array_mut() {
        actions.extend(alarm.alarm_actions().iter().filter(|arn| Some(arn.as_str()) != policy).map(|arn| json!(arn)));
    }
    let enums = [
        ("Statistic", alarm.statistic().map(Statistic::as_str), Statistic::values()),
        (
            "ComparisonOperator",
            alarm.comparison_operator().map(ComparisonOperator::as_str),
            ComparisonOperator::values(),
        ),
    ];
    for (name, found, known) in enums {
        if let Some(unknown) = found.filter(|found| is_unknown(found, known)) {
            properties[name] = unknown.into();
        }
    }
}

/// Undoes [`add_extras`]. Any other resource stays as it is.
pub(super) fn remove_extras(resource: &mut Value) {
    let Some(properties) = resource.get_mut("Properties").and_then(Value::as_object_mut) else { return };
    let Some(actions) = properties.get_mut("AlarmActions").and_then(Value::as_array_mut) else { return };
    actions.truncate(1);
    let is_its_level = |level: &&str| actions.first().is_some_and(|it| it["Ref"] == cpu_ids(level)[0].as_str());
    let Some(level) = CPU_LEVELS.into_iter().find(is_its_level) else { return };
    for (name, _) in extras(&MetricAlarm::builder().build()) {
        properties.remove(name);
    }
    let enums = [
        ("Statistic", CPU_STATISTIC, Statistic::values()),
        ("ComparisonOperator", cpu_comparison(level), ComparisonOperator::values()),
    ];
    for (name, ours, known) in enums {
        if properties.get(name).and_then(Value::as_str).is_some_and(|found| is_unknown(found, known)) {
            properties.insert(name.to_owned(), ours.into());
        }
    }
}

impl NodeStack {
    /// Fits the alarms of `to`, which is to follow the template `from`. One that does not change is not rewritten.
    pub(super) async fn keep_alarm_extras(
        &self,
        cx: &Context,
        (client, stack): (&Client, &Stack),
        from: &Value,
        to: &mut Value,
    ) -> Result<()> {
        for [policy, id] in CPU_LEVELS.map(cpu_ids) {
            let (Some(before), Some(after)) = (from["Resources"].get(&id), to["Resources"].get_mut(&id)) else {
                continue;
            };
            if comparable(before) == comparable(after) {
                after.clone_from(before);
                continue;
            }
            let members = stack::members(client, stack).await?;
            let physical = |id: &str| members.get(id)?.physical_resource_id()?.split('|').next();
            let Some(name) = physical(&id) else { continue };
            let answer =
                self.scope.cloudwatch(cx).await?.describe_alarms().alarm_names(name).send().await.classified()?;
            if let Some(alarm) = answer.metric_alarms().first() {
                add_extras(&mut after["Properties"], alarm, physical(&policy));
            }
        }
        Ok(())
    }
}
