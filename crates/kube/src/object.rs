//! Kubernetes objects as plain JSON: naming them and reading their common fields.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use meshwright_provider::{Context, Health, Observed};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The label that marks an object or a Helm release as ours. Its value is the resource's fingerprint.
pub const OWNER_LABEL: &str = "meshwright/fingerprint";

/// Names one object of any kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    /// Ignored for kinds that have no namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl ObjectRef {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn namespace(name: &str) -> Self {
        Self::new("v1", "Namespace", "", name)
    }

    pub fn of(object: &Value) -> Self {
        Self::new(object.text("/apiVersion"), object.text("/kind"), object.text("/metadata/namespace"), object.name())
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// Kubernetes leaves out empty and zero fields, so a missing field reads as one.
pub trait Fields {
    fn text(&self, pointer: &str) -> &str;
    fn number(&self, pointer: &str) -> i64;
    fn items(&self, pointer: &str) -> &[Value];
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// One entry of a Secret, as text.
    fn decoded(&self, key: &str) -> Option<String> {
        let encoded = Some(self.text(&format!("/data/{key}"))).filter(|encoded| !encoded.is_empty())?;
        String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
    }

    fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn is_ours(&self, cx: &Context) -> bool {
        self.label(OWNER_LABEL) == Some(&cx.fingerprint())
    }

    /// The condition of that type, if it has that status.
    fn condition(&self, kind: &str, status: &str) -> Option<&Value> {
        self.items("/status/conditions").iter().find(|it| it["type"] == kind && it["status"] == status)
    }
}

impl Fields for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn number(&self, pointer: &str) -> i64 {
        self.pointer(pointer).and_then(Value::as_i64).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }
}

/// The items of a list do not say what they are, and one must before it can be changed or deleted.
pub fn of_kind(api_version: &str, kind: &str, mut item: Value) -> Value {
    item["apiVersion"] = api_version.into();
    item["kind"] = kind.into();
    item
}

/// What to report of an object that cannot be worked on, as it is terminating or someone else's.
pub fn unavailable<O>(cx: &Context, live: &Value) -> Option<Observed<O>> {
    let target = ObjectRef::of(live);
    if !live.is_ours(cx) {
        return Some(Observed::Foreign(target.to_string()));
    }
    live.is_terminating().then(|| Observed::found(target.to_string(), Health::Busy(awaiting_removal(live))))
}

/// Says that `live` is being deleted, and what holds that up.
pub fn awaiting_removal(live: &Value) -> String {
    let finalizers: Vec<_> = live.items("/metadata/finalizers").iter().filter_map(Value::as_str).collect();
    let waiting = format!("waiting for {} to be deleted", ObjectRef::of(live));
    match live.condition("NamespaceContentRemaining", "True") {
        Some(remaining) => format!("{waiting}: {}", remaining.text("/message")),
        None if finalizers.is_empty() => waiting,
        None => format!("{waiting}: it still has the finalizers {}", finalizers.join(", ")),
    }
}
