//! Reads from an inventory which versions are running.

use meshwright_core::blueprint::CLUSTER_KEY;
use meshwright_core::graph::ResourceKind;
use meshwright_core::inventory::{Entry, EntryState, Inventory};
use meshwright_kube::HelmRelease;
use meshwright_spec::{IstioVersion, KubernetesVersion};
use serde::Deserialize;
use serde_json::Value;

const ISTIO_CHARTS: [&str; 3] = ["base", "istiod", "gateway"];

fn control_plane(inventory: &Inventory) -> Option<&Entry> {
    inventory.current(&CLUSTER_KEY.into()).filter(|entry| entry.state() != EntryState::Missing)
}

fn version_in(fields: &Value) -> Option<KubernetesVersion> {
    KubernetesVersion::deserialize(&fields["version"]).ok()
}

/// What the control plane ran when it was last seen ready.
pub fn kubernetes_version(inventory: &Inventory) -> Option<KubernetesVersion> {
    let entry = control_plane(inventory).filter(|entry| entry.was_ready())?;
    entry.outputs().and_then(version_in).max(version_in(entry.reached()))
}

/// The highest version that a spec has brought the control plane to, or that the cloud is bringing it to now.
/// Once a job has stopped, what it asked of the cloud may have failed, and so does not count.
pub fn kubernetes_floor(inventory: &Inventory, job_has_stopped: bool) -> Option<KubernetesVersion> {
    let entry = control_plane(inventory)?;
    let is_underway = entry.intent.is_some() && !job_has_stopped;
    let reached = version_in(entry.reached()).filter(|_| entry.was_ready());
    reached.max(version_in(&entry.config).filter(|_| is_underway))
}

/// The oldest Istio that may be running in `member`, by its mesh's inventory.
pub fn istio_version(inventory: &Inventory, member: &str) -> Option<IstioVersion> {
    Installation::of(inventory, member).map(|installation| installation.oldest)
}

/// Istio in one member. In the middle of a hop, its releases differ.
#[derive(Clone, Copy, Debug)]
pub struct Installation {
    pub oldest: IstioVersion,
    /// The newest that any release is meant to have, whether or not it got there.
    pub newest: IstioVersion,
    /// Whether all of the member's parts are ready, its checks included.
    pub is_healthy: bool,
}

impl Installation {
    /// `None` until the member's istiod has been ready: till then, any version may be installed.
    pub fn of(inventory: &Inventory, member: &str) -> Option<Self> {
        inventory.reached::<HelmRelease>(format!("{member}/istiod"))?;
        let prefix = format!("{member}/");
        let parts = || inventory.under(&prefix).filter(|entry| entry.is_wanted());
        let releases = || parts().filter(|entry| entry.kind == HelmRelease::TRAITS.kind);
        let version = |config: &Value| {
            let chart = HelmRelease::deserialize(config).ok()?.chart;
            chart.version.parse::<IstioVersion>().ok().filter(|_| ISTIO_CHARTS.contains(&chart.name.as_str()))
        };
        Some(Self {
            oldest: releases().flat_map(|entry| [entry.reached(), &entry.config]).filter_map(version).min()?,
            newest: releases().filter_map(|entry| version(&entry.config)).max()?,
            is_healthy: parts().all(|entry| entry.state() == EntryState::Ready),
        })
    }

    pub fn is_in_mid_hop(&self) -> bool {
        self.oldest != self.newest
    }
}
