//! What a cluster's spec pins besides its version. A pin is chosen for the wanted Kubernetes, and may not fit one on
//! the way.

use serde_json::Value;

use crate::inventory::Inventory;
use crate::spec::{ClusterSpec, EksSpec, KubernetesVersion};

/// Makes `spec` fit for the stop at `version`. At the first stop, what was pinned before stays as it is.
pub(super) fn hold_back(spec: &mut ClusterSpec, version: KubernetesVersion, inventory: &Inventory, is_first: bool) {
    let stop = Holding { version, inventory, is_first };
    for pool in spec.gke.iter_mut().flat_map(|gke| gke.node_pools.values_mut()) {
        pool.version = stop.capped(pool.version);
    }
    if let Some(eks) = &mut spec.eks {
        stop.addons(eks);
        stop.node_images(eks);
    }
}

struct Holding<'a> {
    version: KubernetesVersion,
    inventory: &'a Inventory,
    is_first: bool,
}

impl Holding<'_> {
    /// Nodes may trail their control plane, but never lead it.
    fn capped(&self, own: Option<KubernetesVersion>) -> Option<KubernetesVersion> {
        own.map(|own| own.min(self.version))
    }

    fn reached(&self, key: &str, pointer: &str) -> Option<String> {
        Some(self.inventory.reached::<Value>(key)?.pointer(pointer)?.as_str()?.to_owned())
    }

    /// The setting that `key` has, if this is the first stop and it was pinned rather than found by its `lookup`.
    fn earlier_pin(&self, key: &str, pointer: &str, lookup: &str) -> Option<String> {
        self.reached(key, pointer).filter(|_| self.is_first && self.was_pinned(key, lookup))
    }

    fn was_pinned(&self, key: &str, lookup: &str) -> bool {
        self.inventory.current(&format!("{key}/{lookup}").into()).is_none()
    }

    /// A release or an image belongs to one Kubernetes version, so the wanted one comes only with the last hop.
    fn node_images(&self, eks: &mut EksSpec) {
        for (name, group) in &mut eks.managed_node_groups {
            if group.version.is_none_or(|own| own > self.version) {
                group.release = self.earlier_pin(&format!("node-group/{name}"), "/software/release", "image");
            }
        }
        for (name, group) in eks.self_managed_node_groups.iter_mut().filter(|(_, group)| group.image_id.is_some()) {
            group.image_id = self.reached(&format!("self-managed-group/{name}/launch-template"), "/machine/own/image");
        }
    }

    /// A pin that does not change holds throughout. Otherwise each hop takes what EKS suggests for it.
    fn addons(&self, eks: &mut EksSpec) {
        for (name, addon) in &mut eks.addons {
            let key = format!("addon/{name}");
            if addon.version.is_none() || addon.version != self.reached(&key, "/version") {
                addon.version = self.earlier_pin(&key, "/version", "version");
            }
        }
    }
}
