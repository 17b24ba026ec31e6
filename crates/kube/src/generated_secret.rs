//! A Secret with a random password or key, which exists nowhere but in the cluster.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use meshwright_core::access::ClusterAccess;
use meshwright_core::crypto::random_bytes;
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, Marks, Observed, ProviderError, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::ObjectRef;
use crate::access::unless_gone;
use crate::connection::{Connection, collection};
use crate::object::{Fields, OWNER_LABEL, unavailable};

/// They make 32 characters, a length that also suits an AES key.
const RANDOM_BYTES: usize = 24;

/// Only missing entries are written, so a password that a user has put in stays.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GeneratedSecret {
    pub cluster: Input<ClusterAccess>,
    pub namespace: String,
    pub name: String,
    /// The key of the random entry.
    pub random_key: String,
    /// Entries that are no secret, such as a user name.
    pub plain: BTreeMap<String, String>,
}

impl GeneratedSecret {
    fn target(&self) -> ObjectRef {
        ObjectRef::new("v1", "Secret", &self.namespace, &self.name)
    }

    fn missing_keys<'a>(&'a self, live: &'a Value) -> impl Iterator<Item = &'a String> {
        self.plain.keys().chain([&self.random_key]).filter(|key| live["data"][key].text("").is_empty())
    }

    fn missing_data(&self, live: &Value) -> Result<BTreeMap<String, String>> {
        let bytes = random_bytes()
            .map_err(|error| ProviderError::internal(format!("cannot generate a password or key: {error}")))?;
        let random = BASE64_URL_SAFE_NO_PAD.encode(&bytes[..RANDOM_BYTES]);
        let entry = |key: &String| (key.clone(), BASE64_STANDARD.encode(self.plain.get(key).unwrap_or(&random)));
        Ok(self.missing_keys(live).map(entry).collect())
    }

    async fn look(&self, cx: &Context) -> Result<Observed<()>> {
        let api = Connection::to(cx, &self.cluster).await?;
        let Some(live) = api.get(&self.target()).await? else { return Ok(Observed::Absent) };
        if let Some(observed) = unavailable(cx, &live) {
            return Ok(observed);
        }
        let gaps =
            self.missing_keys(&live).flat_map(|key| Difference::between(format!("data.{key}"), "set", "missing"));
        Ok(Observed::ready(self.target().to_string(), ()).with_differences(gaps))
    }
}

impl ResourceKind for GeneratedSecret {
    const TRAITS: Traits = Traits::new("kube/generated-secret", Role::Owned)
        .identity(&["cluster", "namespace", "name"])
        .rolling(&["randomKey", "plain"])
        .impact(Impact::Destructive, Impact::Destructive)
        .on_removal("its password or key exists nowhere else");
    type Outputs = ();
}

impl Resource for GeneratedSecret {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        unless_gone(cx, &self.cluster, self.look(cx)).await
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let metadata = json!({ "name": self.name, "labels": { OWNER_LABEL: cx.fingerprint() } });
        let data = self.missing_data(&Value::Null)?;
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data });
        let api = Connection::to(cx, &self.cluster).await?;
        api.post(&collection("v1", Some(&self.namespace), "secrets"), &secret).await?;
        Ok(Some(self.target().to_string()))
    }

    async fn update(&self, cx: &Context, _id: &str, _differences: &[Difference]) -> Result<()> {
        let api = Connection::to(cx, &self.cluster).await?;
        let Some(live) = api.get_ours(cx, &self.target()).await? else { return Ok(()) };
        let data = self.missing_data(&live)?;
        api.amend(&live, json!({ "data": data })).await
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        Connection::to(cx, &self.cluster).await?.delete_ours(cx, &self.target()).await
    }

    async fn unmark(&self, cx: &Context, _id: &str) -> Result<()> {
        super::unmark::unmark(cx, &self.cluster, &self.target()).await
    }
}
