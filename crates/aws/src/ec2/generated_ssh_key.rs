//! An SSH key of our own making, for a spec that brings none.

use meshwright_core::graph::{Impact, ResourceKind, Role, Traits};
use meshwright_core::outputs;
use meshwright_provider::{Context, Observed, ProviderError, Resource, Result};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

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

impl ResourceKind for GeneratedSshKey {
    const TRAITS: Traits = Traits::new("ssh/key", Role::Owned)
        .impact(Impact::Destructive, Impact::Destructive)
        .on_removal("the private key is erased");
    type Outputs = GeneratedSshKeyOutputs;
}

impl Resource for GeneratedSshKey {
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

fn unusable(error: impl std::fmt::Display) -> ProviderError {
    ProviderError::internal(format!("cannot make or read the SSH key: {error}"))
}
