//! A mesh: Istio in each member cluster, under one root of trust.

mod control_plane;
mod gateways;
mod observability;
mod site;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use site::{Cloud, Installed, Mesh, Site};

use super::{Blueprint, Inputs, Need, charts};
use crate::graph::Graph;
use crate::provider::kube::RootCa;
use crate::settings::Settings;
use crate::spec::{Fault, MeshSpec};

const NAMESPACE: &str = "istio-system";
const CHART_REPOSITORY: &str = "https://blob.istio.io/istio-release/charts";
/// Always set, because some releases' charts default to a registry that has closed.
const IMAGE_HUB: &str = "docker.io/istio";
/// Where istiod serves its injection and validation webhooks.
const WEBHOOK_PORT: u16 = 15017;

pub fn draw(spec: &MeshSpec, inputs: &Inputs, settings: &Settings) -> Result<Blueprint, Vec<Fault>> {
    let mut blueprint = Blueprint::default();
    let mut graph = Graph::default();

    let image_hub = match &spec.image_hub {
        Some(own) => own.clone(),
        None => blueprint.pin(inputs, "imageHub", settings.image_hub.as_deref().unwrap_or(IMAGE_HUB).to_owned()),
    };
    let root = graph.add("root-ca", RootCa { trust_domain: spec.trust_domain.clone() });
    let root = root.spec_field("trustDomain", "spec.trustDomain").handle();
    let repository = charts::repository(spec.charts.repository.as_deref(), CHART_REPOSITORY, settings);
    let mesh = Mesh { id: &inputs.name, spec, inputs, settings, repository, image_hub, root };

    let (mut addresses, mut members) = (BTreeMap::new(), BTreeMap::new());
    for (name, member) in &spec.members {
        let unknown = || vec![Fault::new(format!("spec.members.{name}"), format!("there is no cluster named {name}"))];
        let cloud = Cloud::of(inputs.members.get(name).ok_or_else(unknown)?);
        let site = Site::join(&mut graph, &mesh, name, member, cloud);
        let installed = control_plane::draw(&mut graph, &site);
        addresses.insert(name, gateways::draw(&mut graph, &site, &installed));
        let control_plane = installed.into();
        members.insert(name.as_str(), Installed { site, control_plane, east_west: None, linked: Vec::new() });
    }
    observability::draw(&mut graph, &mut blueprint, &members)?;

    blueprint.resolve("imageHub", &mesh.image_hub);
    blueprint.resolve("chartRepository", &mesh.repository);
    blueprint.output("gateways", addresses);
    blueprint.output("rootCertificate", mesh.root.certificate());
    blueprint.add_stage("", graph);
    Ok(blueprint)
}

/// The needs that follow from the spec alone, so that a new cluster can meet them in its first job.
pub fn needs(mesh: &MeshSpec, member: &str) -> BTreeSet<Need> {
    let Some((name, member)) = mesh.members.get_key_value(member) else { return BTreeSet::new() };
    let mut needs = observability::needs(mesh, name);
    needs.insert(Need::WebhookPort(WEBHOOK_PORT));
    if member.gateways.values().any(gateways::has_load_balancer) {
        needs.insert(Need::LoadBalancers);
    }
    needs
}
