//! The add-ons for metrics and traces. One member, the hub, runs them, and the others send to it through the mesh.
//!
//! Every add-on has a sidecar, so that it is reached by mutual TLS from any network and can be guarded by identity.
//! They live in `istio-system`, where the credentials that the service issues cannot borrow their accounts.

mod addon;
mod grafana;
mod kiali;
mod prometheus;
mod storage;
#[cfg(test)]
mod tests;
mod tracing;
mod traffic;

use std::collections::BTreeMap;

use addon::Drawing;
use meshwright_core::blueprint::Blueprint;
use meshwright_core::graph::Graph;
use meshwright_kube::charts::Upstream;
use meshwright_spec::{ValidationError, Values};
use serde_json::json;
pub use storage::{is_storage, needs_driver};

use super::site::{Installed, Site};

pub const CHARTS: [Upstream; 4] =
    [addon::PROMETHEUS.chart, addon::GRAFANA.chart, addon::KIALI.chart, addon::JAEGER.chart];

/// Values for a member's `istiod` chart, over the mesh's own and under the user's.
pub fn istiod_values(site: &Site) -> Values {
    let is_traced = site.mesh.spec.observability.as_ref().is_some_and(|spec| spec.tracing().is_some());
    // A remote's proxies take their settings from its primary.
    (is_traced && site.is_primary())
        .then(|| ("meshConfig".to_owned(), tracing::mesh_config(site)))
        .into_iter()
        .collect()
}

pub fn draw(
    graph: &mut Graph,
    blueprint: &mut Blueprint,
    members: &BTreeMap<&str, Installed>,
) -> Result<(), Vec<ValidationError>> {
    let spec = members.values().next().and_then(|any| any.site.mesh.spec.observability.as_ref());
    let Some(spec) = spec else { return Ok(()) };
    let stranger = || vec![ValidationError::new("spec.observability.member", "must be a member of the mesh")];
    let hub = members.get(spec.member.as_str()).ok_or_else(stranger)?;
    let inputs = hub.site.mesh.inputs;
    let is_running = inputs.inventory.live().any(|entry| entry.id.key.as_str().contains("/observability/"));
    let has_requests =
        blueprint.pin_changed(inputs, "observability.resourceRequests", true, is_running.then_some(false));
    if !has_requests {
        let warning = "the add-ons request no CPU or memory, so they are the first to be evicted; a refresh of the mesh \
                       gives them requests, and restarts them without their data";
        blueprint.warnings.push(warning.to_owned());
    }
    let has_volumes = storage::is_enabled(blueprint, spec, &hub.site, is_running)?;
    let outputs = json!({ "member": spec.member });
    let mut drawing = Drawing { graph, blueprint, spec, members, hub, has_requests, has_volumes, outputs };

    let mut sources = Vec::new();
    sources.extend(spec.prometheus().map(|wanted| prometheus::draw(&mut drawing, wanted)));
    sources.extend(spec.tracing().map(|wanted| tracing::draw(&mut drawing, wanted)));
    sources.extend(spec.grafana().map(|wanted| grafana::draw(&mut drawing, wanted)));
    if let Some(wanted) = spec.kiali() {
        kiali::draw(&mut drawing, wanted, sources);
    }
    drawing.blueprint.output("observability", drawing.outputs);
    Ok(())
}
