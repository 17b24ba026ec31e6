//! A cluster's way to a later Kubernetes, one minor at a time.
//!
//! Within a hop the graph's own edges give the order, because nodes and add-ons refer to the version that the
//! control plane reports.

use super::{Route, Stop, kubernetes_version, pinned};
use crate::blueprint::Inputs;
use crate::provider::standby::Awaited;
use crate::spec::{ClusterSpec, KubernetesVersion, Spec};

pub(super) fn route(spec: &ClusterSpec, inputs: &Inputs) -> Route {
    let (Some(reached), Some(wanted), None) = (kubernetes_version(&inputs.inventory), spec.version, &spec.external)
    else {
        return Route::default();
    };
    let stop = |minor| {
        let (version, next) = (KubernetesVersion { minor, ..wanted }, KubernetesVersion { minor: minor + 1, ..wanted });
        let mut spec = ClusterSpec { version: Some(version), ..spec.clone() };
        pinned::hold_back(&mut spec, version, &inputs.inventory, version == reached);
        let awaits = Awaited::Istio { kubernetes: next, needs: inputs.needs.clone() };
        Stop {
            name: format!("Kubernetes {version}"),
            spec: Spec::Cluster(Box::new(spec)),
            awaits: Some(awaits).filter(|awaits| !awaits.is_met(&inputs.peers)),
        }
    };
    Route { stops: (reached.minor..wanted.minor).map(stop).collect(), warnings: pinned::warnings(spec) }
}
