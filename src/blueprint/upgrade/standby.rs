//! The wait through which a cluster's upgrade and its mesh's keep in step.
//!
//! Each side waits only for the other to move *up*, and neighbouring Istio minors share a Kubernetes version. So one
//! of the two can always go on, and a wait that has ended stays over.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use meshwright_core::blueprint::{Need, Peers};
use meshwright_core::graph::{ResourceKind, Role, Traits};
use meshwright_core::object::{Object, Phase};
use meshwright_provider::{Context, Health, Observed, Resource, Result};
use meshwright_spec::{IstioVersion, Kind, KubernetesVersion, Spec};
use meshwright_store::{members, objects};
use serde::{Deserialize, Serialize};

use crate::reconcile::{needs, peers};

/// Ends when there is reason to plan again. Whether the hop may then begin is for the blueprint to say.
#[derive(Debug, Serialize, Deserialize)]
pub struct Standby {
    pub awaits: Awaited,
    /// Differs from that of the last wait, so that one which has ended never stands for this one.
    pub turn: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Awaited {
    /// By a cluster that has met `needs`: an Istio that supports `kubernetes`.
    Istio { kubernetes: KubernetesVersion, needs: BTreeSet<Need> },
    /// By a mesh: the oldest Kubernetes that `istio` supports.
    Kubernetes { cluster: String, kubernetes: KubernetesVersion, istio: IstioVersion },
}

impl Awaited {
    /// Versions that are not known hold nothing up.
    pub fn is_met(&self, peers: &Peers) -> bool {
        match self {
            Self::Istio { kubernetes, .. } => {
                peers.istio.and_then(IstioVersion::supported_kubernetes).is_none_or(|range| kubernetes <= range.end())
            }
            Self::Kubernetes { cluster, kubernetes, .. } => {
                peers.kubernetes.get(cluster).is_none_or(|it| it >= kubernetes)
            }
        }
    }
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Istio { kubernetes, .. } => {
                write!(
                    f,
                    "Kubernetes {kubernetes} waits until the mesh has upgraded this cluster's Istio to a version that \
                     supports it"
                )
            }
            Self::Kubernetes { cluster, kubernetes, istio } => {
                write!(f, "Istio {istio} waits until cluster {cluster} has reached Kubernetes {kubernetes}")
            }
        }
    }
}

impl Standby {
    /// The object that is still waited for.
    async fn holder(&self, cx: &Context) -> Result<Option<Object>> {
        let mut db = cx.services.store.pool().acquire().await?;
        let own = objects::get(&mut *db, cx.owner()).await?;
        if self.awaits.is_met(&peers::of(&mut db, &own).await?) {
            return Ok(None);
        }
        Ok(match &self.awaits {
            // The mesh may in turn be waiting for a need that is new.
            Awaited::Istio { needs, .. } if needs::of(&mut db, &own).await? != *needs => None,
            Awaited::Istio { .. } => members::mesh_of(&mut *db, own.uid).await?,
            Awaited::Kubernetes { cluster, kubernetes, .. } => {
                let is_on_its_way = |cluster: &Object| matches!(cluster.typed_spec(), Ok(Spec::Cluster(spec)) if spec.version >= Some(*kubernetes));
                objects::find(&mut *db, Kind::Cluster, cluster).await?.filter(is_on_its_way)
            }
        })
    }
}

impl ResourceKind for Standby {
    /// The other side may have several hops to make, or a failure to be mended.
    const TRAITS: Traits = Traits::new("upgrade/standby", Role::Check).timeout(Duration::from_hours(24));
    type Outputs = ();
}

impl Resource for Standby {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        let health = match self.holder(cx).await? {
            None => Health::Ready(()),
            Some(other) if other.phase() == Phase::Failed => Health::Starting(format!(
                "{}, but job {} of {} {} stopped: retry or correct it",
                self.awaits, other.job_id, other.kind, other.name
            )),
            Some(_) => Health::Starting(self.awaits.to_string()),
        };
        Ok(Observed::found(cx.object_name(), health))
    }
}
