//! A persistent volume claim of our own. It counts as deleted only once its disk is, so that nothing goes on billing.

use std::time::Duration;

use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits};
use meshwright_kube::ObjectRef;
use meshwright_kube::access::unless_gone;
use meshwright_kube::connection::{Connection, collection};
use meshwright_kube::departure::goes_with_cluster;
use meshwright_kube::object::{Fields, OWNER_LABEL, unavailable};
use meshwright_kube::unmark::unmark;
use meshwright_provider::{Context, Health, Marks, Observed, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// How long the driver of a cluster that is being deleted gets, in settle times. That delete names what is left.
const DRIVERS_TIME: u32 = 10;

/// Only its presence is compared, so a claim that a user has enlarged is no drift.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeClaim {
    pub cluster: Input<ClusterAccess>,
    pub namespace: String,
    pub name: String,
    /// `None` for the cluster's default.
    pub class: Option<String>,
    pub size_gb: u32,
    /// The Helm release that mounts it, in a Deployment of the same name.
    pub release: String,
}

impl VolumeClaim {
    /// The storage class that a mesh makes on EKS.
    pub const EBS_CLASS: &str = meshwright_spec::observability::EBS_CLASS;

    fn target(&self) -> ObjectRef {
        ObjectRef::new("v1", "PersistentVolumeClaim", &self.namespace, &self.name)
    }

    /// It is ready while unbound, as most classes make the disk only for a pod.
    async fn look(&self, cx: &Context) -> Result<Observed<()>> {
        let api = Connection::to(cx, &self.cluster).await?;
        match api.get(&self.target()).await? {
            Some(live) => Ok(unavailable(cx, &live).unwrap_or_else(|| Observed::ready(self.target().to_string(), ()))),
            None if cx.purpose == Purpose::Remove => self.look_for_disk(cx, &api).await,
            None => Ok(Observed::Absent),
        }
    }

    async fn look_for_disk(&self, cx: &Context, api: &Connection) -> Result<Observed<()>> {
        let mut volumes = api.list(&collection("v1", None, "persistentvolumes"), &[]).await?;
        volumes.retain(|it| {
            it.text("/spec/claimRef/namespace") == self.namespace && it.text("/spec/claimRef/name") == self.name
        });
        if let Some(going) = volumes.iter().find(|it| it.text("/spec/persistentVolumeReclaimPolicy") == "Delete") {
            let reason = format!("waiting for the storage driver to delete the volume {}", going.name());
            return Ok(Observed::found(self.target().to_string(), Health::Busy(reason)));
        }
        if !volumes.is_empty() {
            let names: Vec<_> = volumes.iter().map(Fields::name).collect();
            cx.note(format!("the reclaim policy keeps {}, which is billed until you delete it", names.join(", ")));
        }
        Ok(Observed::Absent)
    }

    /// No release is uninstalled from a cluster that is being deleted, but its pod would hold on to the claim.
    async fn abandoned_user(&self, cx: &Context, api: &Connection) -> Result<Option<Value>> {
        if !goes_with_cluster(cx, self.cluster.get()?).await? {
            return Ok(None);
        }
        let user = api.get(&ObjectRef::new("apps/v1", "Deployment", &self.namespace, &self.release)).await?;
        Ok(user.filter(|it| it.annotation("meta.helm.sh/release-name") == Some(&self.release) && !it.is_terminating()))
    }
}

impl ResourceKind for VolumeClaim {
    const TRAITS: Traits = Traits::new("kube/volume-claim", Role::Owned)
        .identity(&["cluster", "namespace", "name"])
        .immutable(&["class"])
        .harmless(&["sizeGb", "release"])
        .impact(Impact::Destructive, Impact::Destructive)
        .on_removal("its volume is deleted with its data")
        .timeout(Duration::from_mins(30));
    type Outputs = ();
}

impl Resource for VolumeClaim {
    const MARKS: Marks = Marks::Removable;

    /// A disk would outlive its cluster, so this asks even one that is being deleted.
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        let (seen, settle_time) = (self.look(cx).await, cx.services.settings.settle_time);
        let limit = if seen.is_ok() { settle_time * DRIVERS_TIME } else { settle_time };
        match seen {
            Ok(Observed::Absent) => Ok(Observed::Absent),
            Ok(observed) if cx.waited() < limit => Ok(observed),
            Err(failure) if cx.waited() < limit && goes_with_cluster(cx, self.cluster.get()?).await? => {
                Err(failure.into_wait())
            }
            seen => unless_gone(cx, &self.cluster, std::future::ready(seen)).await,
        }
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let metadata = json!({ "name": self.name, "labels": { OWNER_LABEL: cx.fingerprint() } });
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": self.class,
            "resources": { "requests": { "storage": format!("{}Gi", self.size_gb) } },
        });
        let claim = json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec });
        let api = Connection::to(cx, &self.cluster).await?;
        api.post(&collection("v1", Some(&self.namespace), "persistentvolumeclaims"), &claim).await?;
        Ok(Some(self.target().to_string()))
    }

    /// Both calls can be repeated. The claim goes last, as it takes no further call once it is terminating.
    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        let api = Connection::to(cx, &self.cluster).await?;
        if let Some(user) = self.abandoned_user(cx, &api).await? {
            api.delete(&user).await?;
            cx.checkpoint().await?;
        }
        api.delete_ours(cx, &self.target()).await
    }

    async fn unmark(&self, cx: &Context, _id: &str) -> Result<()> {
        unmark(cx, &self.cluster, &self.target()).await
    }
}
