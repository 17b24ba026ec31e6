//! SSH keys: a public key that EC2 puts on machines, and a private one of our own making.

use aws_sdk_ec2::primitives::Blob;
use aws_sdk_ec2::types::ResourceType;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use super::{retag, tag_differences, tag_map, tag_specification};
use crate::graph::{Input, Role, Traits, outputs};
use crate::provider::aws::error::Answer;
use crate::provider::aws::{Scope, Tags, required, tags};
use crate::provider::{Context, Difference, Failure, Observed, Resource, Result};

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

impl Resource for KeyPair {
    const TRAITS: Traits = Traits::new("aws/key-pair", Role::Owned).immutable(&["scope", "publicKey"]);
    type Outputs = KeyPairOutputs;

    async fn observe(&self, cx: &Context) -> Result<Observed<KeyPairOutputs>> {
        let name = cx.unique_name(NAME_LIMIT);
        let found = self.scope.ec2(cx).await?.describe_key_pairs().key_names(&name).send().await.optional()?;
        let Some(pair) = found.and_then(|found| found.key_pairs?.pop()) else { return Ok(Observed::Absent) };
        if !tags::are_ours(cx, &tag_map(pair.tags())) {
            return Ok(Observed::Foreign(format!("key pair {name}")));
        }
        Ok(Observed::ready(required(pair.key_pair_id(), "key pair's id")?, KeyPairOutputs { name })
            .with_differences(tag_differences(cx, &self.tags, pair.tags())))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let call = self.scope.ec2(cx).await?.import_key_pair().key_name(cx.unique_name(NAME_LIMIT));
        let call = call.public_key_material(Blob::new(self.public_key.get()?.trim()));
        Ok(call.tag_specifications(tag_specification(cx, ResourceType::KeyPair, &self.tags)).send().await?.key_pair_id)
    }

    async fn update(&self, cx: &Context, id: &str, differences: &[Difference]) -> Result<()> {
        retag(&self.scope.ec2(cx).await?, id, differences).await
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        let call = self.scope.ec2(cx).await?.delete_key_pair().key_name(cx.unique_name(NAME_LIMIT));
        call.send().await.optional().map(drop)
    }
}

/// An Ed25519 key. Its private half is stored encrypted, and never reaches AWS.
#[derive(Debug, Serialize, Deserialize)]
pub struct GeneratedSshKey {}

outputs! {
    pub struct GeneratedSshKeyOutputs {
        public_key: String,
    }
}

impl GeneratedSshKey {
    /// A cluster has one at most, under this key.
    pub const KEY: &str = "ssh/key";
}

impl Resource for GeneratedSshKey {
    const TRAITS: Traits = Traits::new("ssh/key", Role::Owned);
    type Outputs = GeneratedSshKeyOutputs;

    async fn observe(&self, cx: &Context) -> Result<Observed<GeneratedSshKeyOutputs>> {
        let Some(stored) = cx.secret(&cx.secret_handle()).await? else { return Ok(Observed::Absent) };
        let key = PrivateKey::from_openssh(stored.expose_secret()).map_err(unusable)?;
        let public_key = key.public_key().to_openssh().map_err(unusable)?;
        Ok(Observed::ready(cx.fingerprint(), GeneratedSshKeyOutputs { public_key }))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let mut seed = [0; 32];
        aws_lc_rs::rand::fill(&mut seed).map_err(unusable)?;
        let text = PrivateKey::from(Ed25519Keypair::from_seed(&seed)).to_openssh(LineEnding::LF).map_err(unusable)?;
        cx.store_secret(Some(&SecretString::from(text.as_str()))).await?;
        Ok(Some(cx.fingerprint()))
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        cx.store_secret(None).await
    }
}

fn unusable(error: impl std::fmt::Display) -> Failure {
    Failure::internal(format!("cannot make or read the SSH key: {error}"))
}
