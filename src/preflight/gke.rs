//! What a GKE cluster asks of Google Cloud.

use futures::future::try_join_all;

use super::{Asked, Checks, Subject, listed, name_taken, newly};
use crate::blueprint::CLUSTER_KEY;
use crate::provider::gcp::{Scope, Survey};
use crate::provider::{Result, Services};
use crate::spec::gke::{ExistingNetwork, Network, NodePool, REGIONAL_ZONES};
use crate::spec::{Cidr, ClusterSpec, Fault, GkeSpec, KubernetesVersion};

const EXISTING: &str = "spec.gke.network.existing";
/// The addresses that Google keeps in a subnet's primary range.
const RESERVED_ADDRESSES: u64 = 4;

struct Write<'a> {
    google: Survey<'a>,
    subject: &'a Subject,
    spec: &'a ClusterSpec,
    gke: &'a GkeSpec,
    running: Option<&'a GkeSpec>,
    /// The version that the cluster will run.
    version: KubernetesVersion,
}

pub(super) async fn findings(
    services: &Services,
    subject: &Subject,
    spec: &ClusterSpec,
    gke: &GkeSpec,
    floor: KubernetesVersion,
) -> Result<Vec<Fault>> {
    let write = Write {
        google: Survey { services, scope: scope(spec, gke) },
        subject,
        spec,
        gke,
        running: subject.running_cluster().and_then(|running| running.gke.as_ref()),
        version: floor.max(subject.cluster_version().unwrap_or(floor)),
    };
    let mut checks = Checks::default();
    if write.is_new() {
        // Without a project and a location, every other look-up would only fail for the same reason.
        let mut place = Checks::default();
        place.add("spec.gke.project", write.location());
        let faults = place.run().await?;
        if !faults.is_empty() {
            return Ok(faults);
        }
        checks.add("metadata.name", write.name());
    }
    checks.add("spec.version", write.version());
    checks.add_if_asked(write.of_pools("version", |pool| pool.version), |asked| write.pool_versions(asked));
    for (path, name) in write.of_pools("machineType", |pool| Some(pool.machine_type.as_str())) {
        checks.add(&path, write.machine_type(path.clone(), name));
    }
    checks.add("spec.gke.network", write.network());
    checks.run().await
}

pub(super) fn scope(spec: &ClusterSpec, gke: &GkeSpec) -> Scope {
    Scope { account: spec.account.clone(), project: gke.project.clone(), location: gke.location.clone() }
}

/// The addresses that a cluster's pools take in one zone when they start.
#[derive(Clone, Copy, Default, PartialEq)]
struct Demand {
    nodes: u64,
    pods: u64,
}

impl Demand {
    fn of(gke: &GkeSpec) -> Self {
        gke.node_pools.values().fold(Self::default(), |sum, pool| {
            let nodes = u64::from(pool.size_per_zone.initial());
            let most_pods = u64::from(pool.max_pods_per_node.unwrap_or(gke.max_pods_per_node));
            Self { nodes: sum.nodes + nodes, pods: sum.pods + nodes * (2 * most_pods).next_power_of_two() }
        })
    }
}

impl<'a> Write<'a> {
    fn is_new(&self) -> bool {
        self.subject.cluster_version().is_none()
    }

    fn of_pools<T: PartialEq>(&self, field: &str, pick: impl Fn(&'a NodePool) -> Option<T>) -> Asked<T> {
        newly(self.gke, self.running, |gke| {
            let pools = gke.node_pools.iter();
            pools.filter_map(|(name, pool)| Some((format!("spec.gke.nodePools.{name}.{field}"), pick(pool)?))).collect()
        })
    }

    /// The zones that nodes may be in, and how many of them they will be in.
    async fn zones(&self) -> Result<(Vec<String>, usize)> {
        if let Some(zones) = self.subject.output::<Vec<String>>(CLUSTER_KEY, "/zones") {
            return Ok((zones.clone(), zones.len()));
        }
        let zones = self.google.zones().await?;
        Ok((zones.to_vec(), zones.len().min(REGIONAL_ZONES.into())))
    }

    async fn location(&self) -> Result<Vec<Fault>> {
        let GkeSpec { project, location, .. } = self.gke;
        let fault = Fault::new("spec.gke.location", format!("the project {project} has no region or zone {location}"));
        Ok(Vec::from_iter(self.google.zones().await?.is_empty().then_some(fault)))
    }

    async fn name(&self) -> Result<Vec<Fault>> {
        let name = self.spec.cloud_name(&self.subject.inputs.name);
        let other = self.google.cluster(name).await?.filter(|found| found.owner != Some(self.subject.uid.to_string()));
        Ok(Vec::from_iter(
            other.map(|_| name_taken(self.spec, &format!("the GKE cluster {name} in {}", self.gke.location))),
        ))
    }

    async fn version(&self) -> Result<Vec<Fault>> {
        let (channel, version) = (self.gke.release_channel, self.version);
        let moves_version = self.subject.cluster_version() != Some(version);
        if !moves_version && self.running.is_none_or(|running| running.release_channel == channel) {
            return Ok(Vec::new());
        }
        let offered = self.google.versions(channel).await?.control_plane;
        let path = if moves_version { "spec.version" } else { "spec.gke.releaseChannel" };
        let channel = serde_json::json!(channel);
        let message =
            format!("GKE does not offer {version} with releaseChannel {channel}; it offers {}", listed(&offered));
        Ok(Vec::from_iter((!offered.contains(&version)).then(|| Fault::new(path, message))))
    }

    /// Pools that are held at the version which the cluster runs ask for nothing new.
    async fn pool_versions(&self, asked: Asked<KubernetesVersion>) -> Result<Vec<Fault>> {
        let offered = self.google.versions(self.gke.release_channel).await?.nodes;
        let is_had = |version| offered.contains(&version) || self.subject.cluster_version() == Some(version);
        let missing = asked.into_iter().filter(|(_, version)| !is_had(*version));
        let message = |version| format!("GKE does not offer {version} for nodes; it offers {}", listed(&offered));
        Ok(missing.map(|(path, version)| Fault::new(path, message(version))).collect())
    }

    async fn machine_type(&self, path: String, name: &str) -> Result<Vec<Fault>> {
        let (zones, needed) = self.zones().await?;
        let offered = try_join_all(zones.iter().map(|zone| self.google.has_machine_type(zone, name))).await?;
        let lacking: Vec<_> = zones.iter().zip(offered).filter(|(_, offered)| !offered).map(|(zone, _)| zone).collect();
        let message = format!("Compute Engine has no machine type {name} in {}", listed(&lacking));
        Ok(Vec::from_iter((zones.len() - lacking.len() < needed).then(|| Fault::new(path, message))))
    }

    async fn network(&self) -> Result<Vec<Fault>> {
        let (wanted, had) = (Demand::of(self.gke), self.running.map(Demand::of).unwrap_or_default());
        if !self.is_new() && wanted.nodes <= had.nodes && wanted.pods <= had.pods {
            return Ok(Vec::new());
        }
        match &self.gke.network {
            Network::Existing(network) => self.users_network(network).await,
            Network::Create(network) => {
                let nodes = ("spec.gke.network.create.nodeCidr".to_owned(), network.node_cidr);
                self.room(nodes, Some(("spec.gke.network.create.podCidr".to_owned(), network.pod_cidr))).await
            }
        }
    }

    async fn users_network(&self, wanted: &ExistingNetwork) -> Result<Vec<Fault>> {
        let project = wanted.project.as_deref().unwrap_or(&self.gke.project);
        let (network, name, region) = (&wanted.network, &wanted.subnetwork, self.google.scope.region());
        let Some(subnets) = self.google.subnets(project, network).await? else {
            let message = format!("the project {project} has no network {network}");
            return Ok(vec![Fault::new(format!("{EXISTING}.network"), message)]);
        };
        let mut faults = Vec::new();
        // Once the cluster exists, GKE has made a subnet of this very range.
        if let Some(range) = self.gke.control_plane_cidr.filter(|_| self.is_new()) {
            let others =
                subnets.iter().filter(|it| !it.is_for_endpoint_of(self.spec.cloud_name(&self.subject.inputs.name)));
            let mut taken =
                others.flat_map(|it| it.secondary.values().chain([&it.primary]).map(move |cidr| (it, cidr)));
            if let Some((subnet, cidr)) = taken.find(|(_, cidr)| cidr.overlaps(range)) {
                let message = format!("overlaps {cidr} of the subnet {} in {}", subnet.name, subnet.region);
                faults.push(Fault::new("spec.gke.controlPlaneCidr", message));
            }
        }
        let Some(subnet) = subnets.iter().find(|subnet| subnet.name == *name && subnet.region == region) else {
            let message = format!("the network {network} has no subnet {name} in {region}");
            faults.push(Fault::new(format!("{EXISTING}.subnetwork"), message));
            return Ok(faults);
        };
        for (field, range) in [("podRange", &wanted.pod_range), ("serviceRange", &wanted.service_range)] {
            if let Some(range) = range.as_ref().filter(|range| !subnet.secondary.contains_key(*range)) {
                let message = format!("the subnet {name} has no secondary range {range}");
                faults.push(Fault::new(format!("{EXISTING}.{field}"), message));
            }
        }
        let pods = wanted.pod_range.as_ref().and_then(|range| subnet.secondary.get(range));
        let pods = pods.map(|cidr| (format!("{EXISTING}.podRange"), *cidr));
        faults.extend(self.room((format!("{EXISTING}.subnetwork"), subnet.primary), pods).await?);
        Ok(faults)
    }

    async fn room(&self, nodes: (String, Cidr), pods: Option<(String, Cidr)>) -> Result<Vec<Fault>> {
        let (demand, zones) = (Demand::of(self.gke), self.zones().await?.1 as u64);
        let count = demand.nodes * zones;
        let shortage = |(path, range): (String, Cidr), needed: u64| {
            let size = 1u64 << (32 - range.0.prefix_len());
            let message = format!("{range} has {size} addresses, but the {count} nodes to start with need {needed}");
            (size < needed).then(|| Fault::new(path, message))
        };
        let for_pods = pods.and_then(|pods| shortage(pods, demand.pods * zones));
        Ok(shortage(nodes, count + RESERVED_ADDRESSES).into_iter().chain(for_pods).collect())
    }
}
