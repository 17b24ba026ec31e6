//! A mesh's way to another Istio: in place, one minor and one member at a time, primaries first.
//!
//! Within a hop the graph's own edges give the order: base, istiod, gateways. A new chart changes a label of a
//! gateway's pods, so they are made again and get the new proxy.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use meshwright_core::blueprint::Inputs;
use meshwright_spec::{IstioVersion, Member, MeshSpec, Spec, ValidationError};

use super::reached::Installation;
use super::{Route, Stop};
use crate::blueprint::upgrade::standby::Awaited;

/// The newest known patch of each minor that an upgrade can pass through. Any other has at least a `.0`.
const NEWEST_PATCHES: [(u32, u32); 1] = [(31, 4)];

type Versions<'a> = BTreeMap<&'a str, IstioVersion>;

pub(super) fn route<'a>(spec: &'a MeshSpec, inputs: &'a Inputs) -> Result<Route<'a>, Vec<ValidationError>> {
    let names = spec.members.keys().map(String::as_str);
    let installed = names.filter_map(|name| Some((name, Installation::of(&inputs.inventory, name)?))).collect();
    let mesh = Mesh { spec, inputs, installed };

    let mut versions = mesh.start();
    inputs.stage_budget.require_hops(mesh.count_hops(&versions))?;
    let hops = mesh.hops(&versions);
    let mut faults: Vec<_> = mesh.members().filter_map(|(name, _)| mesh.too_far_back(name)).collect();
    faults.extend(hops.iter().filter_map(|&(name, version)| mesh.out_of_reach(name, version)));
    if !faults.is_empty() {
        return Err(faults);
    }

    let (mut route, mut stage) = (Route::default(), "before the upgrade".to_owned());
    for (name, version) in hops {
        let awaits = if version.minor > versions[name].minor { mesh.awaited_by(name, version) } else { None };
        let reached = versions.clone();
        route.stops.push(Stop { name: stage, spec: Box::new(move || at(spec, &reached)), awaits });
        stage = format!("Istio {version} in {name}");
        versions.insert(name, version);
        let warning = format!(
            "the upgrade passes through Istio {version}; to pass through another 1.{}, apply that one first",
            version.minor
        );
        if version != mesh.wanted(name) && !route.warnings.contains(&warning) {
            route.warnings.push(warning);
        }
    }
    Ok(route)
}

fn at(spec: &MeshSpec, versions: &Versions) -> Spec {
    let mut spec = spec.clone();
    for (name, member) in &mut spec.members {
        member.version = versions.get(name.as_str()).copied();
    }
    Spec::Mesh(Box::new(spec))
}

struct Mesh<'a> {
    spec: &'a MeshSpec,
    inputs: &'a Inputs,
    installed: BTreeMap<&'a str, Installation>,
}

impl<'a> Mesh<'a> {
    fn members(&self) -> impl Iterator<Item = (&'a str, &'a Member)> + use<'a> {
        self.spec.members.iter().map(|(name, member)| (name.as_str(), member))
    }

    fn wanted(&self, name: &str) -> IstioVersion {
        self.spec.version_of(&self.spec.members[name])
    }

    fn is_remote(&self, name: &str) -> bool {
        self.spec.members[name].primary(name) != name
    }

    /// Each member's version at the first stop.
    fn start(&self) -> Versions<'a> {
        // A remote's health is no matter of its own version, as it runs no istiod.
        let unfinished =
            self.installed.iter().filter(|(name, it)| it.is_in_mid_hop() || !(it.is_healthy || self.is_remote(name)));
        let stuck = unfinished.max_by_key(|(name, it)| (it.is_in_mid_hop(), it.newest, !self.is_remote(name)));
        let own = |name| match self.installed.get(name) {
            // A release that would not come up must not stand between its member and a patch or a step back.
            Some(it)
                if stuck.is_some_and(|(stuck, _)| *stuck == name) && self.wanted(name).minor <= it.newest.minor =>
            {
                self.wanted(name)
            }
            Some(it) => it.newest,
            None => self.wanted(name),
        };
        let version = |name, member: &'a Member| {
            let primary = member.primary(name);
            // A remote that joins now must not be ahead of its primary.
            let joins = !self.installed.contains_key(name) && self.spec.members.contains_key(primary);
            if joins { own(name).min(own(primary)) } else { own(name) }
        };
        self.members().map(|(name, member)| (name, version(name, member))).collect()
    }

    /// The length of [`Self::hops`], which a mistyped version can make too long to build.
    fn count_hops(&self, start: &Versions<'a>) -> usize {
        let moving = start.iter().filter(|(name, from)| **from != self.wanted(name));
        moving.map(|(name, from)| (from.minor..self.wanted(name).minor).len().max(1)).sum()
    }

    /// All members reach one minor before any goes to the next. Primaries are first on the way back too, because it
    /// is their istiod that gives a remote's gateways their proxy.
    fn hops(&self, start: &Versions<'a>) -> Vec<(&'a str, IstioVersion)> {
        let mut hops = Vec::new();
        for (&name, &from) in start.iter().filter(|(name, from)| **from != self.wanted(name)) {
            let wanted = self.wanted(name);
            hops.extend((from.minor + 1..wanted.minor).map(|minor| (name, self.passing_through(minor, start))));
            hops.push((name, wanted));
        }
        hops.sort_by_key(|&(name, to)| (to.minor, Reverse(to < start[name]), self.is_remote(name), name));
        hops
    }

    /// A patch that the mesh already has or wants elsewhere, or else the newest known.
    fn passing_through(&self, minor: u32, start: &Versions) -> IstioVersion {
        let in_use = start.iter().flat_map(|(name, version)| [*version, self.wanted(name)]);
        in_use.filter(|version| version.minor == minor).max().unwrap_or_else(|| {
            let known = NEWEST_PATCHES.iter().find(|(known, _)| *known == minor);
            IstioVersion { minor, patch: known.map_or(0, |(_, patch)| *patch), ..self.spec.version }
        })
    }

    /// A primary's istiod calls its remotes' API servers too, so it waits for those that are on their way.
    fn awaited_by(&self, name: &str, istio: IstioVersion) -> Option<Awaited> {
        let served = self.members().filter(|(other, member)| *other == name || member.primary(other) == name);
        let mut waits = served.filter_map(|(cluster, _)| {
            let kubernetes = *istio.supported_kubernetes()?.start();
            let is_on_its_way = self.inputs.members.get(cluster)?.version? >= kubernetes;
            is_on_its_way.then(|| Awaited::Kubernetes { cluster: cluster.to_owned(), kubernetes, istio })
        });
        waits.find(|awaits| !awaits.is_met(&self.inputs.peers))
    }

    fn too_far_back(&self, name: &str) -> Option<ValidationError> {
        let (running, wanted) = (self.installed.get(name)?.newest, self.wanted(name));
        if wanted.minor + 1 < running.minor {
            let message = format!(
                "cannot go back from {running} to {wanted} in {name}: Istio can be downgraded by one minor at most, \
                 to 1.{}",
                running.minor - 1
            );
            return Some(self.fault(name, message));
        }
        let (kubernetes, newest) = (self.inputs.peers.kubernetes.get(name)?, *wanted.supported_kubernetes()?.end());
        (wanted.minor < running.minor && *kubernetes > newest).then(|| {
            let message = format!(
                "cannot go back to {wanted} in {name}: that supports Kubernetes up to {newest}, and the cluster runs \
                 {kubernetes}"
            );
            self.fault(name, message)
        })
    }

    /// A release on the way that needs a Kubernetes which the member neither has nor is going to have.
    fn out_of_reach(&self, name: &str, istio: IstioVersion) -> Option<ValidationError> {
        let oldest = *istio.supported_kubernetes()?.start();
        let kubernetes = self.inputs.members.get(name)?.version.max(self.inputs.peers.kubernetes.get(name).copied())?;
        (kubernetes < oldest).then(|| {
            let message = format!(
                "cannot be reached in {name}: the upgrade passes through Istio {istio}, which needs Kubernetes \
                 {oldest}, and the cluster stays at {kubernetes}; raise the cluster's version too"
            );
            self.fault(name, message)
        })
    }

    fn fault(&self, name: &str, message: String) -> ValidationError {
        match self.spec.members[name].version {
            Some(_) => ValidationError::new(format!("spec.members.{name}.version"), message),
            None => ValidationError::new("spec.version", message),
        }
    }
}
