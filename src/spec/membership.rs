//! The rules between a mesh and its clusters.

use std::collections::BTreeMap;

use super::check::Check;
use super::findings::Findings;
use super::{ClusterSpec, Fault, MeshSpec};

/// The faults, with paths in the mesh's document, of running `mesh` on `clusters`. A member that is not among them is
/// no fault: a mesh may be submitted before its clusters.
pub fn validate_members(mesh: &MeshSpec, clusters: &BTreeMap<String, &ClusterSpec>) -> Vec<Fault> {
    let findings = Findings::default();
    check(mesh, clusters, &Check::document(&findings).at("spec"));
    findings.into_faults()
}

pub(super) fn check(mesh: &MeshSpec, clusters: &BTreeMap<String, &ClusterSpec>, spec: &Check<'_>) {
    for (name, member) in &mesh.members {
        let Some(cluster) = clusters.get(name) else {
            continue;
        };
        let check = spec.at("members").at(name);

        let istio = mesh.version_of(member);
        let knows_istio = check.has_intact(&["version"]) && (member.version.is_some() || spec.has_intact(&["version"]));
        if let Some(supported) = istio.supported_kubernetes()
            && knows_istio
            && let Some(kubernetes) = cluster.version
            && kubernetes.is_plausible()
            && !supported.contains(&kubernetes)
        {
            let (oldest, newest) = supported.into_inner();
            check.fault(format!(
                "Istio {istio} supports Kubernetes {oldest} to {newest}, but the cluster {name:?} has {kubernetes}"
            ));
        }

        // A cluster that asks for the controller itself is held to this by its own rules.
        if let Some(eks) = &cluster.eks
            && eks.load_balancer_controller.enabled.is_none()
            && !eks.oidc_provider
            && !member.gateways.is_empty()
        {
            check.at("gateways").fault(format!(
                "need the load balancer controller, which needs spec.eks.oidcProvider to be true in the cluster {name:?}"
            ));
        }
    }
}
