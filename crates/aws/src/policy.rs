//! Policy documents, which AWS hands back in another spelling than it was given.

use meshwright_core::inventory::Difference;
use serde_json::{Value, json};

/// The version of a document that names none.
const DEFAULT_VERSION: &str = "2008-10-17";

/// `None` when both documents mean the same, or both are missing.
pub fn difference(field: impl Into<String>, wanted: Option<&Value>, actual: Option<&str>) -> Option<Difference> {
    let actual = actual.map(|text| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text)));
    Difference::between(field, wanted.map(document), actual.as_ref().map(document))
}

fn document(value: &Value) -> Value {
    let mut document = normalised(value);
    if let Some(fields) = document.as_object_mut() {
        fields.retain(|name, field| name != "Version" || *field != DEFAULT_VERSION);
    }
    document
}

/// AWS stores an account's id as the ARN of its root, and everyone as `{"AWS": "*"}` or as `"*"`.
fn principal(value: &Value) -> Value {
    let account = |name: &Value| {
        let root = name.as_str().and_then(|arn| arn.strip_prefix("arn:")?.strip_suffix(":root")?.split_once(":iam::"));
        root.map_or_else(|| name.clone(), |(_, id)| id.into())
    };
    let mut principal = if *value == "*" { json!({ "AWS": "*" }) } else { value.clone() };
    match principal.get_mut("AWS") {
        Some(Value::Array(names)) => *names = names.iter().map(account).collect(),
        Some(name) => *name = account(name),
        None => {}
    }
    normalised(&principal)
}

/// The order of a list and repeats in it mean nothing, and a list of one is the same as its item.
fn normalised(value: &Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(normalised).collect();
            items.sort_by_cached_key(Value::to_string);
            items.dedup();
            if items.len() == 1 { items.remove(0) } else { Value::Array(items) }
        }
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().filter(|(name, field)| *name != "Sid" || *field != "").collect();
            fields.sort_by_key(|(name, _)| *name);
            let is_principal = |name: &str| name == "Principal" || name == "NotPrincipal";
            let normalise = |name: &str, field| if is_principal(name) { principal(field) } else { normalised(field) };
            fields.into_iter().map(|(name, field)| (name.clone(), normalise(name, field))).collect()
        }
        Value::Bool(_) | Value::Number(_) => Value::String(value.to_string()),
        Value::String(_) | Value::Null => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_is_the_same_principal_as_its_root() {
        let differs = |wanted: Value, actual: Value| {
            let actual = json!({ "Version": "2008-10-17", "Statement": [{ "Principal": actual }] }).to_string();
            difference("policy", Some(&json!({ "Statement": { "Principal": wanted } })), Some(&actual)).is_some()
        };
        let (id, root) = ("111122223333", "arn:aws-cn:iam::111122223333:root");
        assert!(!differs(json!({ "AWS": id }), json!({ "AWS": root })));
        assert!(!differs(json!({ "AWS": [id, root] }), json!({ "AWS": root })));
        assert!(!differs(json!("*"), json!({ "AWS": "*" })));
        assert!(differs(json!({ "AWS": "444455556666" }), json!({ "AWS": root })));
        assert!(differs(json!({ "AWS": id }), json!({ "AWS": "arn:aws:iam::111122223333:role/root" })));
    }

    #[test]
    fn only_meaning_counts() {
        let wanted = json!({"Statement": [{"Action": ["a", "b"], "Resource": ["*"]}]});
        let compare = |actual| difference("policy", Some(&wanted), actual);
        assert!(compare(Some(r#"{"Statement": {"Sid": "", "Resource": "*", "Action": ["b", "a"]}}"#)).is_none());
        assert!(compare(Some(r#"{"Statement": {"Resource": "*", "Action": "a"}}"#)).is_some());
        assert!(compare(None).is_some());
    }
}
