//! Intermediates renew by themselves: the mesh is revisited when one is due, and its settings then differ.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::json;

use super::control_plane::CERTIFICATES;
use super::site::{Installed, Mesh, Site};
use crate::blueprint::Blueprint;
use crate::graph::Handle;
use crate::provider::kube::{IntermediateCa, IntermediateCaOutputs};

/// How long Istio's workload certificates last by default.
const WORKLOAD_LIFETIME: Duration = Duration::from_hours(24);

fn renew_at(site: &Site) -> Option<DateTime<Utc>> {
    serde_json::from_value(site.mesh.inputs.inventory.output(&site.key(CERTIFICATES), "/renewAt")?).ok()
}

/// The last time at which the member's intermediate fell due.
pub fn last_due(site: &Site) -> Option<DateTime<Utc>> {
    let inputs = site.mesh.inputs;
    let before =
        || IntermediateCa::deserialize(&inputs.inventory.current(&site.key(CERTIFICATES))?.config).ok()?.due_at;
    renew_at(site).filter(|at| *at <= inputs.now).or_else(before)
}

/// Shows when each certificate ends, and has the mesh revisited for the next renewal.
pub fn schedule(blueprint: &mut Blueprint, mesh: &Mesh, members: &BTreeMap<&str, Installed>) {
    let mut intermediates = BTreeMap::new();
    for site in members.values().map(|member| &member.site).filter(|site| site.is_primary()) {
        intermediates.insert(site.name, Handle::<IntermediateCaOutputs>::new(site.key(CERTIFICATES)).expires_at());
        blueprint.revisit_by(renew_at(site));
    }
    let root = mesh.roots.signer.expires_at();
    blueprint.output("certificateExpiry", json!({ "root": root, "intermediates": intermediates }));

    let pace = mesh.spec.certificates;
    if pace.intermediate_lifetime.0 / 3 < WORKLOAD_LIFETIME {
        let warning = "with certificates.intermediateLifetime under 3d, an intermediate can expire before the \
                       workloads that it signed for have renewed";
        blueprint.warnings.push(warning.to_owned());
    }
    if pace.rotation_wait.0 < WORKLOAD_LIFETIME {
        let warning = "with certificates.rotationWait under 24h, a root rotation can cut off workloads that have not \
                       renewed their certificates";
        blueprint.warnings.push(warning.to_owned());
    }
}
