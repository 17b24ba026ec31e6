//! Typed references from one resource's settings to another's outputs.
//!
//! In JSON a reference is an object with one reserved key, which the document parser refuses in user input.

use std::collections::BTreeSet;
use std::ops::Deref;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::Key;

const REFERENCE: &str = "$meshwright/ref";
const CONCAT: &str = "$meshwright/concat";

/// A setting that is either known now or comes from other resources' outputs.
/// It can stand anywhere in a resource's settings, inside `json!` too.
#[derive(Clone, Debug, PartialEq)]
pub enum Input<T> {
    Known(T),
    Deferred(Value),
}

#[derive(Debug, thiserror::Error)]
#[error("a setting refers to an output that is not known yet")]
pub struct Unresolved;

impl<T> Input<T> {
    /// The value. The engine resolves every reference before it hands settings to a provider.
    pub fn get(&self) -> Result<&T, Unresolved> {
        match self {
            Self::Known(value) => Ok(value),
            Self::Deferred(_) => Err(Unresolved),
        }
    }
}

impl Input<String> {
    pub fn concat(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::Deferred(json!({ CONCAT: parts.into_iter().collect::<Vec<_>>() }))
    }
}

impl<T: Serialize> Input<Vec<T>> {
    pub fn list(items: impl IntoIterator<Item = Input<T>>) -> Self {
        Self::Deferred(json!(items.into_iter().collect::<Vec<_>>()))
    }

    /// One item of a list. Past its end, the input never resolves.
    pub fn at(&self, index: usize) -> Input<T> {
        let list = json!(self);
        Input::Deferred(match reference(&list) {
            Some((key, pointer)) => json!({ REFERENCE: format!("{key}#{pointer}/{index}") }),
            None => list[index].clone(),
        })
    }
}

impl<T> From<T> for Input<T> {
    fn from(value: T) -> Self {
        Self::Known(value)
    }
}

impl From<&str> for Input<String> {
    fn from(value: &str) -> Self {
        Self::Known(value.to_owned())
    }
}

impl<T: Serialize> Serialize for Input<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Known(value) => value.serialize(serializer),
            Self::Deferred(expression) => expression.serialize(serializer),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Input<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::Known)
    }
}

/// What a kind of resource offers to others. Declare it with [`crate::outputs`].
pub trait Outputs: Serialize + DeserializeOwned + Send + Sync {
    /// Has a method for each field that refers to it.
    type References: From<Key> + AsRef<Key>;
}

impl Outputs for () {
    type References = Key;
}

/// A resource in a graph, with one method per output.
pub struct Handle<O: Outputs>(O::References);

impl<O: Outputs> Handle<O> {
    pub fn new(key: impl Into<Key>) -> Self {
        Self(key.into().into())
    }
}

impl<O: Outputs> Deref for Handle<O> {
    type Target = O::References;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<O: Outputs> Clone for Handle<O> {
    fn clone(&self) -> Self {
        Self::new(self)
    }
}

impl<O: Outputs> From<&Handle<O>> for Key {
    fn from(handle: &Handle<O>) -> Self {
        handle.0.as_ref().clone()
    }
}

impl AsRef<Key> for Key {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl<T> Input<T> {
    #[doc(hidden)]
    pub fn output_of(key: &Key, snake_case: &str) -> Self {
        let mut words = snake_case.split('_');
        let mut field = words.next().unwrap_or_default().to_owned();
        for word in words {
            let (first, rest) = word.split_at(word.len().min(1));
            field.extend([first.to_uppercase().as_str(), rest]);
        }
        Self::Deferred(json!({ REFERENCE: format!("{key}#/{field}") }))
    }
}

/// Declares a kind's outputs, and on its [`Handle`] a method per field that refers to it.
#[macro_export]
macro_rules! outputs {
    ($(#[$doc:meta])* pub struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type),*
        }

        const _: () = {
            pub struct References($crate::graph::Key);

            impl $crate::graph::Outputs for $name {
                type References = References;
            }

            impl From<$crate::graph::Key> for References {
                fn from(key: $crate::graph::Key) -> Self {
                    Self(key)
                }
            }

            impl AsRef<$crate::graph::Key> for References {
                fn as_ref(&self) -> &$crate::graph::Key {
                    &self.0
                }
            }

            #[allow(dead_code, reason = "an output may be only for the user to see")]
            impl References {
                $(pub fn $field(&self) -> $crate::graph::Input<$type> {
                    $crate::graph::Input::output_of(&self.0, stringify!($field))
                })*
            }
        };
    };
}

fn reference(value: &Value) -> Option<(Key, &str)> {
    let (key, pointer) = value.get(REFERENCE)?.as_str()?.rsplit_once('#')?;
    Some((key.into(), pointer))
}

pub(super) fn referenced_keys(value: &Value) -> BTreeSet<Key> {
    let mut keys = BTreeSet::new();
    collect_keys(value, &mut keys);
    keys
}

fn collect_keys(value: &Value, keys: &mut BTreeSet<Key>) {
    match (reference(value), value) {
        (Some((key, _)), _) => keys.extend([key]),
        (_, Value::Object(fields)) => fields.values().for_each(|field| collect_keys(field, keys)),
        (_, Value::Array(items)) => items.iter().for_each(|item| collect_keys(item, keys)),
        _ => {}
    }
}

pub fn is_reference(value: &Value) -> bool {
    value.get(REFERENCE).or(value.get(CONCAT)).is_some()
}

pub fn is_resolved(value: &Value) -> bool {
    referenced_keys(value).is_empty()
}

/// Replaces each reference that `output` (of a key, at a JSON pointer) can answer, and leaves the others.
pub fn resolve(value: &Value, output: &impl Fn(&Key, &str) -> Option<Value>) -> Value {
    if let Some((key, pointer)) = reference(value) {
        return output(&key, pointer).unwrap_or_else(|| value.clone());
    }
    match value {
        Value::Array(items) => items.iter().map(|item| resolve(item, output)).collect(),
        Value::Object(fields) => {
            let resolved: Value = fields.iter().map(|(name, field)| (name.clone(), resolve(field, output))).collect();
            let parts = resolved.get(CONCAT).and_then(Value::as_array);
            let joined = parts.and_then(|parts| parts.iter().map(Value::as_str).collect::<Option<String>>());
            joined.map_or(resolved, Value::String)
        }
        scalar => scalar.clone(),
    }
}

/// Puts `placeholder` wherever a reference is left.
pub fn without_references(value: &Value, placeholder: &Value) -> Value {
    match value {
        _ if is_reference(value) => placeholder.clone(),
        Value::Array(items) => items.iter().map(|item| without_references(item, placeholder)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), without_references(field, placeholder))).collect()
        }
        scalar => scalar.clone(),
    }
}
