//! A public SSH key that EC2 puts on machines.

use aws_sdk_ec2::primitives::Blob;
use aws_sdk_ec2::types::ResourceType;
use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_core::outputs;
use meshwright_provider::{Context, Health, Marks, Observed, ProviderError, Resource, Result};
use serde::{Deserialize, Serialize};
use ssh_key::PublicKey;

use super::{retag, tag_differences, tag_map, tag_specification};
use crate::clients::ScopeClients;
use crate::error::Answer;
use crate::{Scope, Tags, required, tags};

const NAME_LIMIT: usize = 128;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyPair {
    pub scope: Scope,
    pub public_key: Input<String>,
    pub tags: Tags,
}

outputs! {
    pub struct KeyPairOutputs {
        name: String,
    }
}

impl ResourceKind for KeyPair {
    const TRAITS: Traits =
        Traits::new("aws/key-pair", Role::Owned).immutable(&["scope", "publicKey"]).harmless(&["tags"]);
    type Outputs = KeyPairOutputs;
}

impl Resource for KeyPair {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<KeyPairOutputs>> {
        let name = cx.unique_name(NAME_LIMIT);
        let call = self.scope.ec2(cx).await?.describe_key_pairs().key_names(&name).include_public_key(true);
        let found = call.send().await.optional()?;
        let Some(pair) = found.and_then(|found| found.key_pairs?.pop()) else { return Ok(Observed::Absent) };
        if !tags::are_ours(cx, &tag_map(pair.tags())) {
            return Ok(Observed::Foreign(format!("key pair {name}")));
        }
        // A database that was restored from before a key was generated has generated another since. Machines keep
        // the key that they started with, so none notices when the pair is made afresh.
        let material = |key: &str| PublicKey::from_openssh(key.trim()).ok().map(|key| key.key_data().clone());
        let health = match (pair.public_key().and_then(material), material(self.public_key.get()?)) {
            (Some(actual), Some(wanted)) if actual != wanted => Health::CreateFailed(ProviderError::blocked(
                "OtherKey",
                format!("the key pair {name} holds another public key"),
            )),
            _ => Health::Ready(KeyPairOutputs { name }),
        };
        Ok(Observed::found(required(pair.key_pair_id(), "key pair's id")?, health).with_differences(tag_differences(
            cx,
            &self.tags,
            pair.tags(),
        )))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let call = self.scope.ec2(cx).await?.import_key_pair().key_name(cx.unique_name(NAME_LIMIT));
        let call = call.public_key_material(Blob::new(self.public_key.get()?.trim()));
        Ok(call
            .tag_specifications(tag_specification(cx, ResourceType::KeyPair, &self.tags))
            .send()
            .await
            .classified()?
            .key_pair_id)
    }

    async fn update(&self, cx: &Context, id: &str, differences: &[Difference]) -> Result<()> {
        retag(&self.scope.ec2(cx).await?, id, differences).await
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        let call = self.scope.ec2(cx).await?.delete_key_pair().key_name(cx.unique_name(NAME_LIMIT));
        call.send().await.optional().map(drop)
    }

    async fn unmark(&self, cx: &Context, id: &str) -> Result<()> {
        super::unmark(cx, &self.scope, id).await
    }
}
