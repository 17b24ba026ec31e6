//! One member's place in the graph, and what every part of it is built from.

use meshwright_core::access::ClusterAccess;
use meshwright_core::blueprint::{Inputs, Need};
use meshwright_core::graph::{Graph, Input, Key};
use meshwright_core::settings::Settings;
use meshwright_kube::{Chart, HelmRelease, Manifest, Mark, Namespace, ObjectRef, Section};
use meshwright_spec::{ClusterSpec, Member, MeshSpec, Platform, ValidationError};
use serde_json::Value;

use super::conflicts::CONFLICTS;
use super::rotation::Roles;
use crate::resources::membership;
use crate::resources::membership::MemberNeed;

/// What all members share.
pub struct Mesh<'a> {
    pub id: &'a str,
    pub spec: &'a MeshSpec,
    pub inputs: &'a Inputs,
    pub settings: &'a Settings,
    pub repository: String,
    pub image_hub: String,
    pub roots: Roles,
    pub tcp_keepalive: bool,
    pub ready_endpoints_only: bool,
}

/// Who makes a member's load balancers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Aws,
    Google,
    External,
}

impl Cloud {
    pub fn of(cluster: &ClusterSpec) -> Self {
        match cluster.platform {
            Platform::Eks(_) => Self::Aws,
            Platform::Gke(_) => Self::Google,
            Platform::External(_) => Self::External,
        }
    }
}

pub struct Site<'a> {
    pub mesh: &'a Mesh<'a>,
    /// The cluster's name, which is also its id in the mesh.
    pub name: &'a str,
    pub member: &'a Member,
    pub spec: &'a ClusterSpec,
    pub cloud: Cloud,
    pub cluster: Input<ClusterAccess>,
    /// Where its pods reach the internet from, as far as that is known.
    pub egress_cidrs: Input<Vec<String>>,
    /// What relies on a need comes after it, so that the need is withdrawn last.
    pub needs: Vec<Key>,
}

/// A member with Istio in it. Each key is something that later parts can come after.
pub struct Installed<'a> {
    pub site: Site<'a>,
    /// Once these are done, pods get proxies and Istio's objects are accepted, in a remote too.
    pub control_plane: Vec<Key>,
    /// Every member has one when the mesh spans networks. On one network, only a primary with remotes does.
    pub east_west: Option<EastWestGateway>,
    /// Once these are done, this member's proxies know the other members' Services and can reach them.
    pub linked: Vec<Key>,
}

impl Installed<'_> {
    /// Once these are done, the member can take traffic from others.
    pub fn entrance(&self) -> Vec<Key> {
        self.control_plane.iter().chain(self.east_west.as_ref().map(|gateway| &gateway.ready)).cloned().collect()
    }
}

/// The gateway in `istio-system` through which other networks reach a member.
pub struct EastWestGateway {
    pub ready: Key,
    /// A hostname or an IP address.
    pub address: Input<String>,
}

impl<'a> Site<'a> {
    /// Adds the wait for the cluster, and the mesh's needs of it.
    pub fn join(graph: &mut Graph, mesh: &'a Mesh<'a>, name: &'a str) -> Result<Self, Vec<ValidationError>> {
        let unknown =
            || vec![ValidationError::new(format!("spec.members.{name}"), format!("there is no cluster named {name}"))];
        let (member, spec) = mesh.spec.members.get(name).zip(mesh.inputs.members.get(name)).ok_or_else(unknown)?;
        let ready = graph.add(format!("{name}/cluster"), membership::Member { cluster: name.to_owned() }).handle();
        let (cluster, egress_cidrs) = (ready.access(), ready.egress_cidrs());
        let mut site =
            Self { mesh, name, member, spec, cloud: Cloud::of(spec), cluster, egress_cidrs, needs: Vec::new() };
        for need in super::needs(mesh.spec, name) {
            let key = site.key(&match &need {
                Need::WebhookPort(port) => format!("need/port-{port}"),
                Need::LoadBalancers => "need/load-balancers".to_owned(),
                Need::Volumes => "need/volumes".to_owned(),
                Need::ApiAccess(_) => "need/api-access".to_owned(),
            });
            graph
                .add(key.clone(), MemberNeed { cluster: name.to_owned(), need: need.into() })
                .after(site.key(CONFLICTS));
            site.needs.push(key);
        }
        Ok(site)
    }

    pub fn key(&self, part: &str) -> Key {
        format!("{}/{part}", self.name).into()
    }

    /// The member whose istiod serves this one, and reads the Istio objects that apply to it.
    pub fn primary(&self) -> &'a str {
        self.member.primary(self.name)
    }

    pub fn is_primary(&self) -> bool {
        self.primary() == self.name
    }

    pub fn network(&self) -> &str {
        self.member.network(self.name)
    }

    /// Whether its spec rules out that its pods call from addresses that the service knows.
    pub fn hides_egress(&self) -> bool {
        match &self.spec.platform {
            Platform::Eks(_) => false,
            Platform::Gke(gke) => !gke.private_nodes,
            Platform::External(external) => external.egress_cidrs.is_empty(),
        }
    }

    /// The suffix of its Services' names.
    pub fn cluster_domain(&self) -> &'a str {
        self.istiod_value("/global/proxy/clusterDomain").and_then(Value::as_str).unwrap_or("cluster.local")
    }

    /// What the spec sets for the `istiod` chart at a JSON pointer.
    pub fn istiod_value(&self, pointer: &str) -> Option<&'a Value> {
        let (first, rest) = pointer[1..].split_at(pointer[1..].find('/').unwrap_or(pointer.len() - 1));
        [&self.member.values, &self.mesh.spec.values].into_iter().find_map(|it| it.istiod.get(first)?.pointer(rest))
    }

    pub fn manifest(&self, object: Value) -> Manifest {
        Manifest { cluster: self.cluster.clone(), object }
    }

    /// Makes sure of a namespace. Any number of parts may ask for the same one.
    pub fn namespace(&self, graph: &mut Graph, name: &str) -> Key {
        let key = self.key(&format!("namespace/{name}"));
        graph
            .add(key.clone(), Namespace { cluster: self.cluster.clone(), name: name.to_owned() })
            .after(self.key(CONFLICTS));
        key
    }

    pub fn namespace_label(&self, namespace: &str, key: &str, value: &str) -> Mark {
        Mark {
            cluster: self.cluster.clone(),
            target: ObjectRef::namespace(namespace),
            section: Section::Labels,
            key: key.to_owned(),
            value: value.to_owned(),
        }
    }

    /// A release of one of Istio's charts, in this member's version.
    pub fn release(&self, namespace: &str, name: &str, chart: &str, values: Value) -> HelmRelease {
        let version = self.mesh.spec.version_of(self.member).to_string();
        HelmRelease {
            cluster: self.cluster.clone(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            chart: Chart { name: chart.to_owned(), version, repository: self.mesh.repository.clone() },
            values,
        }
    }
}
