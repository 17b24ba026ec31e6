//! Looks up the version of an add-on that EKS suggests.

use aws_sdk_eks::types::AddonVersionInfo;
use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_core::outputs;
use meshwright_provider::{Context, Observed, ProviderError, Resource, Result};
use meshwright_spec::KubernetesVersion;
use serde::{Deserialize, Serialize};

use crate::Scope;
use crate::clients::ScopeClients;
use crate::error::Answer;
use crate::paging::all;

#[derive(Debug, Serialize, Deserialize)]
pub struct AddonVersion {
    pub scope: Scope,
    pub addon: String,
    pub kubernetes: Input<KubernetesVersion>,
}

outputs! {
    pub struct AddonVersionOutputs {
        version: String,
    }
}

impl ResourceKind for AddonVersion {
    const TRAITS: Traits = Traits::new("aws/eks-addon-version", Role::Lookup).volatile(&["version"]);
    type Outputs = AddonVersionOutputs;
}

impl Resource for AddonVersion {
    async fn observe(&self, cx: &Context) -> Result<Observed<AddonVersionOutputs>> {
        let kubernetes = self.kubernetes.get()?.to_string();
        let call = self.scope.eks(cx).await?.describe_addon_versions().addon_name(&self.addon);
        let addons = all!(call.kubernetes_version(&kubernetes)).await.classified()?;
        let offered = || addons.iter().flat_map(|addon| addon.addon_versions());
        let is_default = |version: &&AddonVersionInfo| {
            version.compatibilities().iter().any(|it| it.default_version && it.cluster_version() == Some(&kubernetes))
        };
        // Not every add-on has a default. EKS lists the newest first.
        let chosen = offered().find(is_default).or_else(|| offered().next()).and_then(AddonVersionInfo::addon_version);
        let version = chosen.ok_or_else(|| {
            ProviderError::fatal(
                "NoSuchAddon",
                format!(
                    "EKS offers no add-on {} for Kubernetes {kubernetes}; check its name in spec.eks.addons",
                    self.addon
                ),
            )
        })?;
        Ok(Observed::ready(version, AddonVersionOutputs { version: version.to_owned() }))
    }
}
