//! The condition that tells which workloads an upgrade has left on old proxies, or a repair with a wrong root.

use meshwright_core::blueprint::{Blueprint, Inputs};
use meshwright_core::graph::{Handle, Key};
use meshwright_istio::blueprint::NAMESPACE;
use meshwright_istio::resources::ProxyCheck;
use meshwright_istio::resources::membership::MemberOutputs;
use meshwright_spec::MeshSpec;

const RESTART_REQUIRED: &str = "RestartRequired";

/// Adds to the last stage a look at each member's proxies, once its injector and its gateways are up to date.
pub(super) fn watch(spec: &MeshSpec, inputs: &Inputs, blueprint: &mut Blueprint) {
    let Some(graph) = blueprint.stages.last_mut().map(|stage| &mut stage.graph) else { return };
    let mut findings = Vec::new();
    for (name, member) in &spec.members {
        let (prefix, injection) = (format!("{name}/"), |name| Key::from(format!("{name}/injection")));
        let gateways = graph.under(&prefix).filter(|(_, node)| node.config["chart"]["name"] == "gateway");
        let gateways: Vec<_> = gateways.map(|(key, _)| key.clone()).collect();
        let cluster = Handle::<MemberOutputs>::new(format!("{name}/cluster")).access();
        let restored_at = inputs.inventory.output(&format!("{name}/trust").into(), "/restoredAt");
        let root_restored_at = restored_at.and_then(|at| serde_json::from_value(at).ok());
        let check = ProxyCheck { cluster, member: name.clone(), namespace: NAMESPACE.to_owned(), root_restored_at };
        let check = graph.add(format!("{name}/proxies"), check).after_all(gateways);
        findings.push(check.after_all([name.as_str(), member.primary(name)].map(injection)).handle().finding());
    }
    blueprint.conditions.insert(RESTART_REQUIRED.to_owned(), findings);
}
