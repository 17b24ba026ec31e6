//! Finds the edits that others made to an object, and tells them from what is meant to change.
//!
//! A local comparison of the fields that we set finds suspects. The API server checks those in a dry run, as only
//! it knows its defaults, how it spells quantities, how lists merge and what admission rewrites.

use meshwright_core::inventory::Difference;
use meshwright_provider::secrets::HIDDEN;
use meshwright_provider::{Class, Result};
use serde_json::{Value, json};

use crate::ObjectRef;
use crate::connection::{Connection, collection};
use crate::object::Fields;

const LONGEST_SHOWN: usize = 200;
const SELECTOR_RULES: &str = "/namespaceSelector/matchExpressions";

/// The fields of `wanted` that applying it would change in `live`.
pub async fn edits(api: &Connection, wanted: &Value, live: &Value) -> Result<Vec<Difference>> {
    let (mut wanted, live) = (wanted.clone(), &without_platform_exclusions(live.clone(), wanted));
    yield_to_istiod(&mut wanted, live);
    let mut suspects = suspects(&wanted, live);
    if suspects.iter().any(|pointer| pointer == "/spec/replicas") && is_autoscaled(api, live).await? {
        suspects.retain(|pointer| pointer != "/spec/replicas");
    }
    if suspects.is_empty() {
        return Ok(Vec::new());
    }
    let applied = match api.dry_run_apply(&wanted).await {
        Ok(applied) => without_platform_exclusions(applied, &wanted),
        // Such as an edit to a field that cannot be changed back.
        Err(failure) if failure.class == Class::Fatal => wanted,
        Err(failure) => return Err(failure),
    };
    let changed = suspects.iter().filter(|pointer| applied.pointer(pointer) != live.pointer(pointer));
    Ok(changed.map(|pointer| describe(&applied, live, pointer)).collect())
}

/// JSON pointers to the fields that `wanted` sets and `live` spells otherwise.
fn suspects(wanted: &Value, live: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (name, field) in wanted.as_object().into_iter().flatten() {
        match name.as_str() {
            "status" => {}
            "metadata" => {
                for part in ["labels", "annotations"] {
                    walk(&field[part], &live[name][part], format!("/metadata/{part}"), &mut found);
                }
            }
            // A Secret's `stringData` is stored as `data`.
            "stringData" => walk(field, &live["data"], "/data".to_owned(), &mut found),
            _ => walk(field, &live[name], format!("/{name}"), &mut found),
        }
    }
    found
}

fn walk(wanted: &Value, live: &Value, pointer: String, found: &mut Vec<String>) {
    match (wanted, live) {
        (Value::Null, _) => {}
        _ if wanted == live => {}
        (Value::Object(fields), _) => {
            for (name, field) in fields {
                walk(field, &live[name], format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1")), found);
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                walk(ours, theirs, format!("{pointer}/{index}"), found);
            }
        }
        _ => found.push(pointer),
    }
}

/// istiod writes its CA into its webhooks, and closes the validating ones once it serves them.
fn yield_to_istiod(wanted: &mut Value, live: &Value) {
    if live.label("istio.io/rev").is_none() {
        return;
    }
    let validates = live["kind"] == "ValidatingWebhookConfiguration";
    let webhooks = wanted.get_mut("webhooks").and_then(Value::as_array_mut);
    for webhook in webhooks.into_iter().flatten().filter_map(Value::as_object_mut) {
        if validates {
            webhook.remove("failurePolicy");
        }
        if let Some(Value::Object(client)) = webhook.get_mut("clientConfig") {
            client.remove("caBundle");
        }
    }
}

/// AKS adds to every webhook's selector, to keep it from the platform's own namespaces, and does so again when that is
/// undone (istio/istio#58445, Azure/AKS#4002).
fn without_platform_exclusions(mut object: Value, wanted: &Value) -> Value {
    let webhooks = object.get_mut("webhooks").and_then(Value::as_array_mut);
    for (webhook, ours) in webhooks.into_iter().flatten().zip(wanted.items("/webhooks")) {
        if let Some(Value::Array(rules)) = webhook.pointer_mut(SELECTOR_RULES) {
            rules.retain(|rule| {
                let is_platforms = matches!(rule.text("/key"), "control-plane" | "kubernetes.azure.com/managedby")
                    && matches!(rule.text("/operator"), "NotIn" | "DoesNotExist");
                !is_platforms || ours.items(SELECTOR_RULES).contains(rule)
            });
        }
    }
    object
}

async fn is_autoscaled(api: &Connection, live: &Value) -> Result<bool> {
    let target = ObjectRef::of(live);
    let scalers = collection("autoscaling/v2", Some(&target.namespace), "horizontalpodautoscalers");
    Ok(api.list(&scalers, &[]).await?.iter().any(|scaler| {
        scaler.text("/spec/scaleTargetRef/kind") == target.kind
            && scaler.text("/spec/scaleTargetRef/name") == target.name
    }))
}

fn describe(wanted: &Value, live: &Value, pointer: &str) -> Difference {
    let path = pointer.replace('/', ".").replace("~1", "/").replace("~0", "~");
    // Environment variables are where people paste passwords.
    let sensitive = live["kind"] == "Secret" || pointer.contains("/env");
    let show = |object: &Value| match object.pointer(pointer) {
        None => Value::Null,
        Some(_) if sensitive => json!(HIDDEN),
        Some(value) => summary(value),
    };
    Difference { field: format!("{}{path}", ObjectRef::of(live)), wanted: show(wanted), actual: show(live) }
}

/// Short scalars as they are, and only the size of anything else.
pub fn summary(value: &Value) -> Value {
    match value {
        Value::Array(items) => json!(format!("({} items)", items.len())),
        Value::Object(fields) => json!(format!("({} fields)", fields.len())),
        Value::String(text) if text.len() > LONGEST_SHOWN => json!(format!("({} bytes)", text.len())),
        scalar => scalar.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_fields_that_we_set_are_suspects() {
        let wanted = json!({
            "metadata": { "labels": { "a/b": "ours" }, "annotations": {}, "creationTimestamp": null },
            "spec": { "ports": [{ "port": 80 }], "hosts": ["a"], "type": null },
            "status": { "ready": false },
        });
        let live = json!({
            "metadata": { "labels": { "a/b": "theirs", "added": "x" } },
            "spec": { "ports": [{ "port": 80, "protocol": "TCP" }], "hosts": [], "type": "ClusterIP" },
            "status": { "ready": true },
        });
        let mut found = suspects(&wanted, &live);
        found.sort();
        assert_eq!(found, ["/metadata/labels/a~1b", "/spec/hosts"]);
    }

    #[test]
    fn istiod_may_close_its_validating_webhook_but_nobody_may_open_the_injector() {
        let webhook = |kind, policy| {
            let metadata = json!({ "labels": { "istio.io/rev": "default" } });
            json!({ "kind": kind, "metadata": metadata, "webhooks": [{ "failurePolicy": policy }] })
        };
        let count = |kind, ours, theirs| {
            let (mut wanted, live) = (webhook(kind, ours), webhook(kind, theirs));
            yield_to_istiod(&mut wanted, &live);
            suspects(&wanted, &live).len()
        };
        assert_eq!(count("ValidatingWebhookConfiguration", "Ignore", "Fail"), 0);
        assert_eq!(count("MutatingWebhookConfiguration", "Fail", "Ignore"), 1);
    }

    #[test]
    fn a_platform_may_keep_webhooks_from_its_own_namespaces_but_from_no_others() {
        let rule = |key| json!({ "key": key, "operator": "NotIn", "values": ["x"] });
        let webhook =
            |rules: Vec<Value>| json!({ "webhooks": [{ "namespaceSelector": { "matchExpressions": rules } }] });
        let wanted = webhook(vec![rule("istio-injection")]);
        let count = |added| {
            let live = webhook(vec![rule("istio-injection"), rule("control-plane"), rule(added)]);
            suspects(&wanted, &without_platform_exclusions(live, &wanted)).len()
        };
        assert_eq!([count("kubernetes.azure.com/managedby"), count("team")], [0, 1]);
    }

    #[test]
    fn a_secret_is_never_shown() {
        let secret = |value| json!({ "kind": "Secret", "metadata": { "name": "tls" }, "data": { "key": value } });
        let difference = describe(&secret("b25l"), &secret("dHdv"), "/data/key");
        assert_eq!(json!(difference), json!({ "field": "Secret/tls.data.key", "wanted": HIDDEN, "actual": HIDDEN }));
    }
}
