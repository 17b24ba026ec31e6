//! What lives in a cluster that is being deleted goes with it, so its API server need not answer.

use meshwright_core::access::{ClusterAccess, Exports};
use meshwright_provider::{Context, Purpose, Result};
use meshwright_spec::{Kind, Spec};

/// Whether a resource is being removed from a cluster that its cloud is about to delete. Load balancers and disks
/// would outlive it. The cluster's own delete sees to the former, and a volume claim to its disk.
pub async fn goes_with_cluster(cx: &Context, access: &ClusterAccess) -> Result<bool> {
    if cx.purpose != Purpose::Remove {
        return Ok(false);
    }
    let records = cx.services.records();
    let owner = records.object(cx.owner()).await?;
    let cluster = match owner.kind {
        Kind::Cluster => Some(owner).filter(|_| cx.is_deleting_object()),
        Kind::Mesh => records.members(owner.uid).await?.into_iter().find(|member| {
            Exports::of(member).is_some_and(|exports| exports.access.get().is_ok_and(|theirs| theirs == access))
        }),
    };
    let Some(cluster) = cluster.filter(|cluster| cluster.deleted_at.is_some()) else { return Ok(false) };
    let is_in_a_cloud = matches!(cluster.typed_spec()?, Spec::Cluster(spec) if spec.external().is_none());
    let goes = is_in_a_cloud && !cluster.is_being_adopted() && !records.job_options(cluster.job_id).await?.orphan;
    if goes && cluster.uid != cx.owner() {
        cx.entry().leave_in(cluster.uid);
    }
    Ok(goes)
}
