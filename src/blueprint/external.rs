//! A cluster that someone else runs. Nothing is made for it, so its owner must meet a mesh's needs.

use meshwright_core::access::Exports;
use meshwright_core::blueprint::{Blueprint, Inputs};
use meshwright_core::graph::Graph;
use meshwright_kube::ExternalCluster;
use meshwright_spec::{ClusterSpec, ExternalSpec};

pub fn draw(spec: &ClusterSpec, external: &ExternalSpec, inputs: &Inputs) -> Blueprint {
    let (mut graph, mut blueprint) = (Graph::default(), Blueprint::default());
    let cluster = ExternalCluster { secret: external.secret_ref.clone(), lowest_version: spec.version };
    let cluster = graph.add("external", cluster).handle();

    if !inputs.needs.is_empty() {
        let needs = inputs.needs.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        blueprint.warnings.push(format!("whoever runs this cluster must provide what its mesh needs: {needs}"));
    }
    blueprint.output("endpoint", cluster.endpoint());
    blueprint.output("certificateAuthority", cluster.certificate_authority());
    blueprint.resolve("version", cluster.version());
    let egress_cidrs: Vec<_> = external.egress_cidrs.iter().map(ToString::to_string).collect();
    blueprint.exports = Some(Exports { access: cluster.access(), egress_cidrs: egress_cidrs.into() });
    blueprint.add_stage("", graph);
    blueprint
}
