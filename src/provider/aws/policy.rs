//! Policy documents, which AWS hands back in another spelling than it was given.

use serde_json::Value;

use crate::provider::Difference;

/// `None` when both documents mean the same, or both are missing.
pub fn difference(field: impl Into<String>, wanted: Option<&Value>, actual: Option<&str>) -> Option<Difference> {
    let actual = actual.map(|text| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text)));
    Difference::between(field, wanted.map(normalised), actual.as_ref().map(normalised))
}

/// The order of a list means nothing, and a list of one is the same as its item.
fn normalised(value: &Value) -> Value {
    match value {
        Value::Array(items) if items.len() == 1 => normalised(&items[0]),
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(normalised).collect();
            items.sort_by_cached_key(Value::to_string);
            Value::Array(items)
        }
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().filter(|(name, field)| *name != "Sid" || *field != "").collect();
            fields.sort_by_key(|(name, _)| *name);
            fields.into_iter().map(|(name, field)| (name.clone(), normalised(field))).collect()
        }
        Value::Bool(_) | Value::Number(_) => Value::String(value.to_string()),
        Value::String(_) | Value::Null => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_meaning_counts() {
        let wanted = json!({"Statement": [{"Action": ["a", "b"], "Resource": ["*"]}]});
        let compare = |actual| difference("policy", Some(&wanted), actual);
        assert!(compare(Some(r#"{"Statement": {"Sid": "", "Resource": "*", "Action": ["b", "a"]}}"#)).is_none());
        assert!(compare(Some(r#"{"Statement": {"Resource": "*", "Action": "a"}}"#)).is_some());
        assert!(compare(None).is_some());
    }
}
