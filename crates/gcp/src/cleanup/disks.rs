//! The disks that the CSI driver made for a cluster. Only its delete, which follows the cluster's, does anything.

use meshwright_core::graph::{Impact, ResourceKind, Role, Traits};
use meshwright_provider::volumes::{CLAIM_NAME, CLAIM_NAMESPACE, Volume, next_to_delete};
use meshwright_provider::{Context, Observed, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lifetime;
use crate::clients::ScopeApi;
use crate::rest::{Rest, annotations, creation_time, list, path_of, text};
use crate::{Scope, gke};

#[derive(Debug, Serialize, Deserialize)]
pub struct ClusterDisks {
    pub scope: Scope,
    pub cluster: String,
}

impl ResourceKind for ClusterDisks {
    const TRAITS: Traits = Traits::new("gcp/cluster-disks", Role::Patch)
        .harmless(&["scope", "cluster"])
        .impact(Impact::None, Impact::Destructive)
        .on_removal("with deleteVolumes, the cluster's disks are deleted with their data");
    type Outputs = ();
}

impl Resource for ClusterDisks {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        Ok(match cx.purpose {
            Purpose::Remove if cx.is_deleting_object() => next_to_delete(cx, &self.disks(cx).await?),
            Purpose::Remove => Observed::Absent,
            _ => Observed::ready(&self.cluster, ()),
        })
    }

    async fn delete(&self, cx: &Context, path: &str) -> Result<()> {
        Rest::open(&cx.services, &self.scope).await?.delete(path).await.map(drop)
    }
}

impl ClusterDisks {
    async fn disks(&self, cx: &Context) -> Result<Vec<Volume>> {
        let path = format!("projects/{}/aggregated/disks", self.scope.project);
        let filter = format!("labels.goog-k8s-cluster-name = \"{}\"", self.cluster);
        let found = Rest::open(&cx.services, &self.scope).await?.list(&path, Some(&filter)).await?;
        if found.is_empty() {
            return Ok(Vec::new());
        }
        let namesake = gke::get_cluster(&self.scope.api(cx).await?, &self.cluster).await?;
        let Some(lifetime) = lifetime(cx, namesake.as_ref()).await? else { return Ok(Vec::new()) };
        let is_ours = |disk: &&Value| {
            text(&disk["labels"], "goog-k8s-cluster-name") == self.cluster
                && text(&disk["labels"], "goog-k8s-cluster-location") == self.scope.location
                && creation_time(disk).is_some_and(|created| lifetime.covers(created))
        };
        // Nodes' boot disks have the same labels, but no claim.
        Ok(found.iter().filter(is_ours).map(summary).filter(|volume| volume.claim.is_some()).collect())
    }
}

fn summary(disk: &Value) -> Volume {
    let made_for = annotations(disk);
    let part = |key: &str| made_for[key].as_str().map(str::to_owned);
    Volume {
        id: path_of(text(disk, "selfLink")).to_owned(),
        size_gb: text(disk, "sizeGb").parse().unwrap_or_default(),
        claim: part(CLAIM_NAMESPACE).zip(part(CLAIM_NAME)),
        user: list(disk, "users").first().and_then(Value::as_str).map(|link| path_of(link).to_owned()),
        is_changing: matches!(text(disk, "status"), "CREATING" | "DELETING" | "RESTORING"),
    }
}
