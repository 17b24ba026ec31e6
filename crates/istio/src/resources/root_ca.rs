//! A mesh's root of trust. Its key is stored encrypted, and never reaches a cluster.

use chrono::{DateTime, Utc};
use meshwright_core::graph::{Impact, ResourceKind, Role, Traits};
use meshwright_core::outputs;
use meshwright_provider::{Context, Observed, ProviderError, Resource, Result, SecretHandle};
use meshwright_spec::SecretRef;
use serde::{Deserialize, Serialize};

use super::certificates::Authority;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RootCa {
    pub trust_domain: String,
    /// The user's own CA. It is copied once, so that a later write to the secret cannot change whom the mesh trusts.
    #[serde(default)]
    pub secret_ref: Option<SecretRef>,
}

outputs! {
    pub struct RootCaOutputs {
        /// The root, in PEM.
        certificate: String,
        /// From the certificate that signs intermediates up to the root, which may be one and the same.
        chain: String,
        expires_at: DateTime<Utc>,
        secret: SecretHandle,
    }
}

/// It is how a root that the service made is known in a member, so it never changes.
pub(super) fn root_name(mesh: &str) -> String {
    format!("Root CA of {mesh}")
}

impl ResourceKind for RootCa {
    const TRAITS: Traits = Traits::new("istio/root-ca", Role::Owned)
        .immutable(&["trustDomain", "secretRef"])
        .irreplaceable()
        .impact(Impact::Destructive, Impact::Destructive)
        .on_removal("its key is erased, and certificates under it are no longer trusted");
    type Outputs = RootCaOutputs;
}

impl Resource for RootCa {
    async fn observe(&self, cx: &Context) -> Result<Observed<RootCaOutputs>> {
        let secret = cx.secret_handle();
        let Some(stored) = cx.secret(&secret).await? else { return Ok(Observed::Absent) };
        let root = Authority::from_secret(&stored)?;
        let (certificate, expires_at) = (root.root_certificate(), root.expires_at()?);
        let outputs = RootCaOutputs { certificate, chain: root.certificate, expires_at, secret };
        Ok(Observed::ready(cx.fingerprint(), outputs))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let root = match &self.secret_ref {
            Some(name) => Authority::import(&cx.team_secret(name).await?, cx.now())
                .map_err(|flaw| ProviderError::blocked("InvalidRootCa", format!("the secret {} {flaw}", name.0)))?,
            None => Authority::root(&self.trust_domain, &root_name(cx.object_name()), cx.now())?,
        };
        cx.store_secret(Some(&root.to_secret())).await?;
        Ok(Some(cx.fingerprint()))
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        cx.store_secret(None).await
    }
}
