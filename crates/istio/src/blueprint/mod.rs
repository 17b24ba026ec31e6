//! A mesh: Istio in each member cluster, under one root of trust.

mod conflicts;
mod control_plane;
mod east_west;
mod gateways;
mod leaving;
mod links;
mod observability;
mod pace;
mod review;
pub mod rotation;
mod site;
#[cfg(test)]
mod tests;
mod traffic;
pub mod values;

use std::collections::{BTreeMap, BTreeSet};

pub use conflicts::{claims, has_entered};
pub use links::placeholder_gateway;
use meshwright_core::blueprint::{Blueprint, Inputs, Need};
use meshwright_core::graph::{Graph, Key, ResourceKind};
use meshwright_core::settings::Settings;
use meshwright_kube::{HelmRelease, charts};
use meshwright_spec::{Gateway, MeshSpec, ValidationError};
pub use observability::{CHARTS as ADDON_CHARTS, is_storage};
use site::{Installed, Mesh, Site};

pub const NAMESPACE: &str = "istio-system";
/// Always set, because some releases' charts default to a registry that has closed.
const IMAGE_HUB: &str = "docker.io/istio";
/// Where istiod serves its injection and validation webhooks.
const WEBHOOK_PORT: u16 = 15017;

pub fn draw(spec: &MeshSpec, inputs: &Inputs, settings: &Settings) -> Result<Blueprint, Vec<ValidationError>> {
    let mut blueprint = Blueprint::default();
    let mut graph = Graph::default();

    let image_hub = match &spec.image_hub {
        Some(own) => own.clone(),
        None => blueprint.pin(inputs, "imageHub", settings.image_hub.as_deref().unwrap_or(IMAGE_HUB).to_owned()),
    };
    let rotation = rotation::Roots::of(spec, inputs);
    let roots = rotation.add_to(&mut graph, spec);
    let repository = charts::repository(spec.charts.repository.as_deref(), charts::ISTIO, settings);
    let is_running = inputs.inventory.live().any(|entry| entry.kind == HelmRelease::TRAITS.kind);
    let tcp_keepalive = blueprint.pin_changed(inputs, "tcpKeepalive", true, is_running.then_some(false));
    let ready_endpoints_only = blueprint.pin_changed(inputs, "readyEndpointsOnly", true, is_running.then_some(false));
    let id = &inputs.name;
    let mesh = Mesh { id, spec, inputs, settings, repository, image_hub, roots, tcp_keepalive, ready_endpoints_only };

    let sites = spec.members.keys().map(|name| Site::join(&mut graph, &mesh, name)).collect::<Result<Vec<_>, _>>()?;
    let faults: Vec<_> = sites.iter().flat_map(review::faults).collect();
    if !faults.is_empty() {
        return Err(faults);
    }
    blueprint.warnings.extend(review::waiting_defaults(&mesh));
    blueprint.warnings.extend(sites.iter().flat_map(|site| review::warnings(site, &sites)));

    let members = install(&mut graph, sites)?;
    let ingress = |member: &Installed| gateways::draw(&mut graph, &member.site, &member.control_plane);
    let gateways: BTreeMap<_, _> = members.keys().zip(members.values().map(ingress)).collect();
    observability::draw(&mut graph, &mut blueprint, &members)?;
    if spec.verify_traffic {
        let image = spec.verify_image.clone();
        let image = image.unwrap_or_else(|| blueprint.pin(inputs, "verifyImage", traffic::IMAGE.to_owned()));
        traffic::draw(&mut graph, &members, &image);
    }
    members.values().for_each(|member| conflicts::draw(&mut graph, &member.site));

    let east_west: BTreeMap<_, _> =
        members.iter().filter_map(|(name, member)| Some((name, &member.east_west.as_ref()?.address))).collect();
    blueprint.resolve("imageHub", &mesh.image_hub);
    blueprint.resolve("chartRepository", &mesh.repository);
    blueprint.output("gateways", gateways);
    blueprint.output("eastWestAddresses", east_west);
    blueprint.output("rootCertificate", mesh.roots.signer.certificate());
    blueprint.warnings.extend(pace::warnings(spec));
    let checks: Vec<_> = members.values().map(|member| member.site.key(control_plane::TRUST)).collect();
    rotation.conclude(&mut graph, &mut blueprint, spec, &checks);
    for stage in leaving::stages(&graph, spec, inputs) {
        blueprint.add_stage("leave", stage);
    }
    blueprint.add_stage("", graph);
    Ok(blueprint)
}

/// Puts Istio in the primaries, then in their remotes, and links them all.
fn install<'a>(
    graph: &mut Graph,
    sites: Vec<Site<'a>>,
) -> Result<BTreeMap<&'a str, Installed<'a>>, Vec<ValidationError>> {
    let installed = |graph: &mut Graph, site: Site<'a>, control_plane: Vec<Key>| {
        let east_west = east_west::draw(graph, &site, &control_plane);
        Installed { site, control_plane, east_west, linked: Vec::new() }
    };
    let (primaries, remotes): (Vec<_>, Vec<_>) = sites.into_iter().partition(Site::is_primary);
    let mut members = BTreeMap::new();
    for site in primaries {
        let control_plane = control_plane::install(graph, &site);
        members.insert(site.name, installed(graph, site, control_plane));
    }
    for site in remotes {
        let Some(primary @ Installed { east_west: Some(gateway), .. }) = members.get(site.primary()) else {
            return Err(vec![ValidationError::new(
                format!("spec.members.{}.controlPlane", site.name),
                "must name a primary",
            )]);
        };
        let control_plane = control_plane::attach(graph, &site, primary, gateway.address.clone());
        members.insert(site.name, installed(graph, site, control_plane));
    }
    links::connect(graph, &mut members);
    members.values().for_each(|member| control_plane::start_injecting(graph, member));
    Ok(members)
}

/// The needs that follow from the spec alone, so that a new cluster can meet them in its first job.
pub fn needs(mesh: &MeshSpec, member: &str) -> BTreeSet<Need> {
    let Some((name, member)) = mesh.members.get_key_value(member) else { return BTreeSet::new() };
    let mut needs = BTreeSet::new();
    if member.primary(name) == name {
        needs.insert(Need::WebhookPort(WEBHOOK_PORT));
    }
    if mesh.has_east_west_gateway(name) || member.gateways.values().any(Gateway::has_load_balancer) {
        needs.insert(Need::LoadBalancers);
    }
    needs
}

/// Whether the spec may have `member` meet `need`. Volumes also depend on a pin, so only a job asks for them.
pub fn may_need(mesh: &MeshSpec, member: &str, need: &Need) -> bool {
    match need {
        Need::Volumes => mesh.observability.as_ref().is_some_and(|spec| observability::needs_driver(spec, member)),
        other => needs(mesh, member).contains(other),
    }
}
