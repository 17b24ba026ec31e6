//! Placeholders such as `${params.region}`. The dot keeps them apart from a shell script's variables.
//!
//! A parameter replaces a whole value of a tree that is already parsed, and what it brings is not looked at again.
//! Only the instance's name, which can be nothing but a name, may be part of a text or of a key.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Values, Volume};

pub const PARAMETERS: &str = "params";
pub const INSTANCE: &str = "instance";
pub const INSTANCE_NAME: &str = "${instance.name}";

/// `NAME`, if `text` is `${scope.NAME}` and nothing else.
pub fn whole<'a>(text: &'a str, scope: &str) -> Option<&'a str> {
    let name = text.strip_prefix("${")?.strip_prefix(scope)?.strip_prefix('.')?.strip_suffix('}')?;
    (!name.contains('}')).then_some(name)
}

pub fn mentions(text: &str, scope: &str) -> bool {
    text.contains(&["${", scope, "."].concat())
}

/// The placeholders of parameters that `values` lacks stay as they are.
pub fn fill(tree: &Value, instance: &str, values: &Values) -> Value {
    let named = |text: &str| text.replace(INSTANCE_NAME, instance);
    match tree {
        Value::String(text) => match whole(text, PARAMETERS).and_then(|name| values.get(name)) {
            Some(value) => value.clone(),
            None => Value::String(named(text)),
        },
        Value::Array(items) => items.iter().map(|item| fill(item, instance, values)).collect(),
        Value::Object(map) => map.iter().map(|(key, value)| (named(key), fill(value, instance, values))).collect(),
        _ => tree.clone(),
    }
}

/// How much [`fill`] would add to `tree`.
pub fn growth(tree: &Value, values: &Values) -> Volume {
    let volumes = values.iter().map(|(name, value)| (name.as_str(), Volume::of(value))).collect();
    growth_by(tree, &volumes)
}

fn growth_by(tree: &Value, volumes: &BTreeMap<&str, Volume>) -> Volume {
    match tree {
        Value::String(text) => whole(text, PARAMETERS).and_then(|name| volumes.get(name).copied()).unwrap_or_default(),
        Value::Array(items) => items.iter().map(|item| growth_by(item, volumes)).sum(),
        Value::Object(map) => map.values().map(|value| growth_by(value, volumes)).sum(),
        _ => Volume::default(),
    }
}
