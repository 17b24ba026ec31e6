//! EKS's own deletion protection. The service turns off only a protection that its settings have asked for.

use aws_sdk_eks::types;
use meshwright_core::blueprint::CLUSTER_KEY;
use meshwright_core::inventory::{Difference, Entry};
use meshwright_provider::{Context, ProviderError, Result};

use super::{Cluster, describe_cluster};
use crate::Scope;
use crate::clients::ScopeClients;
use crate::error::Answer;

pub(super) const FIELD: &str = "deletionProtection";

/// Whether any settings that may be in effect have it. A job that was to turn it off may never have got that far.
fn was_asked_for(cluster: &Entry) -> bool {
    cluster.possible_configs().any(|config| config[FIELD] == true)
}

impl Cluster {
    pub(super) fn protection_difference(&self, cx: &Context, cluster: &types::Cluster) -> Option<Difference> {
        let actual = cluster.deletion_protection().unwrap_or_default();
        Difference::between(FIELD, self.deletion_protection, actual).filter(|_| was_asked_for(&cx.entry()))
    }
}

/// Whether a protection must be turned off before the object's cluster can be deleted. Fails if that is not for the
/// service to do. A later cluster of the same name has another `endpoint`.
pub async fn is_in_the_way(cx: &Context, scope: &Scope, name: &str, endpoint: Option<&str>) -> Result<bool> {
    let cluster = describe_cluster(&scope.eks(cx).await?, name).await?;
    let cluster = cluster.filter(|cluster| endpoint.is_none_or(|endpoint| cluster.endpoint() == Some(endpoint)));
    if cluster.and_then(|cluster| cluster.deletion_protection) != Some(true) {
        return Ok(false);
    }
    let entries = cx.entries(&[CLUSTER_KEY]).await?;
    let is_ours = entries.live().any(was_asked_for);
    if is_ours && !cx.services.records().object(cx.owner()).await?.typed_spec()?.is_protected() {
        return Ok(true);
    }
    let message = "the cluster's deletion protection is on in EKS; turn it off there, then retry";
    Err(ProviderError::blocked("DeletionProtected", message))
}

/// The cluster's description shows when the update has ended.
pub async fn turn_off(cx: &Context, scope: &Scope, name: &str) -> Result<()> {
    let call = scope.eks(cx).await?.update_cluster_config().name(name).deletion_protection(false);
    cx.checkpoint().await?;
    call.send().await.wait_on(&super::update::NOTHING_TO_DO).wait_on(&[super::CLUSTER_BUSY]).map(drop)
}
