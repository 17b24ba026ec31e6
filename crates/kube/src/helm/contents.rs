//! Compares a deployed release with its settings, and the cluster with the release.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use meshwright_core::inventory::Difference;
use meshwright_provider::secrets::HIDDEN;
use meshwright_provider::{Context, Health, Purpose, Result};
use serde_json::{Value, json};

use super::HelmRelease;
use super::record::Record;
use crate::compare::summary;
use crate::connection::{Connection, PARALLEL_READS, collection};
use crate::object::{Fields, awaiting_removal, of_kind};
use crate::{ObjectRef, compare, rollout};

/// What one object of the manifest waits for, and how it was edited.
type Finding = (Option<String>, Vec<Difference>);

impl HelmRelease {
    pub(super) async fn inspect(
        &self,
        cx: &Context,
        api: &Connection,
        record: Record,
    ) -> Result<(Health<()>, Vec<Difference>)> {
        let bare = |version: &str| version.trim_start_matches('v').to_owned();
        let mut differences = Vec::new();
        differences.extend(Difference::between("chart.name", &self.chart.name, &record.chart_name));
        differences.extend(Difference::between(
            "chart.version",
            bare(&self.chart.version),
            bare(&record.chart_version),
        ));
        compare_values("values", Some(&self.values), Some(&record.values), &mut differences);
        // The upgrade that follows applies every object anyway.
        if cx.purpose == Purpose::Converge && !differences.is_empty() {
            return Ok((Health::Starting("the release is out of date".to_owned()), differences));
        }

        let looks: Vec<_> = record.objects.into_iter().map(|object| self.inspect_object(api, object)).collect();
        let findings: Vec<Finding> = stream::iter(looks).buffered(PARALLEL_READS).try_collect().await?;
        let (awaited, edits): (Vec<_>, Vec<_>) = findings.into_iter().unzip();
        differences.extend(edits.into_iter().flatten());
        Ok((awaited.into_iter().flatten().next().map_or(Health::Ready(()), Health::Starting), differences))
    }

    async fn inspect_object(&self, api: &Connection, mut wanted: Value) -> Result<Finding> {
        if wanted.text("/metadata/namespace").is_empty() {
            wanted["metadata"]["namespace"] = json!(self.namespace);
        }
        let target = ObjectRef::of(&wanted);
        let Some(live) = api.get(&target).await? else {
            // A finished Job may clear itself away.
            let expected = wanted["spec"]["ttlSecondsAfterFinished"].is_null();
            let missing = Difference::between(target.to_string(), "present", "missing").filter(|_| expected);
            return Ok((None, missing.into_iter().collect()));
        };
        if live.is_terminating() {
            return Ok((Some(awaiting_removal(&live)), Vec::new()));
        }
        // Helm sets this label itself, whatever the chart says.
        if let Some(Value::Object(labels)) = wanted.pointer_mut("/metadata/labels") {
            labels.remove("app.kubernetes.io/managed-by");
        }
        Ok((rollout::awaited(api, &live).await?, compare::edits(api, &wanted, &live).await?))
    }

    /// The release's Services that have a load balancer, or had one and are waiting for it to go.
    pub(super) async fn load_balancers(&self, api: &Connection) -> Result<Vec<Value>> {
        let selector = [("labelSelector", "app.kubernetes.io/managed-by=Helm")];
        let mut services = api.list(&collection("v1", None, "services"), &selector).await?;
        services.retain(|service| {
            service.annotation("meta.helm.sh/release-name") == Some(&self.name)
                && service.annotation("meta.helm.sh/release-namespace") == Some(&self.namespace)
                && service.annotation("helm.sh/resource-policy") != Some("keep")
                && (service.text("/spec/type") == "LoadBalancer" || service.is_terminating())
        });
        Ok(services.into_iter().map(|service| of_kind("v1", "Service", service)).collect())
    }
}

fn compare_values(path: &str, wanted: Option<&Value>, actual: Option<&Value>, found: &mut Vec<Difference>) {
    match (wanted, actual) {
        (Some(Value::Object(ours)), Some(Value::Object(theirs))) => {
            for name in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                compare_values(&format!("{path}.{name}"), ours.get(name), theirs.get(name), found);
            }
        }
        (Some(Value::Array(ours)), Some(Value::Array(theirs))) if ours.len() == theirs.len() => {
            for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                compare_values(&format!("{path}.{index}"), Some(ours), Some(theirs), found);
            }
        }
        // Helm keeps every number as a float.
        (Some(Value::Number(ours)), Some(Value::Number(theirs))) if ours.as_f64() == theirs.as_f64() => {}
        _ if wanted == actual => {}
        _ => found.push(Difference {
            field: path.to_owned(),
            wanted: wanted.map(summary).unwrap_or_default(),
            // Text that someone else passed to helm may be a password.
            actual: actual.map(|it| if it.is_string() { json!(HIDDEN) } else { summary(it) }).unwrap_or_default(),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_differ_by_path_without_showing_foreign_text() {
        let wanted = json!({ "sampling": 1.0, "pilot": { "replicas": 2 } });
        let actual = json!({ "sampling": 1, "pilot": { "replicas": 3 }, "password": "hunter2" });
        let mut found = Vec::new();
        compare_values("values", Some(&wanted), Some(&actual), &mut found);
        let expected = json!([
            { "field": "values.password", "wanted": null, "actual": HIDDEN },
            { "field": "values.pilot.replicas", "wanted": 2, "actual": 3 },
        ]);
        assert_eq!(json!(found), expected);
    }
}
