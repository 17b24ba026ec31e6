//! The `Mesh` document.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::certificates::Certificates;
use super::check::Check;
use super::observability::Observability;
use super::syntax::{self, Syntax};
use super::{Cidr, DriftPolicy, HumanDuration, IstioVersion, SecretRef, Values, lifetime};

/// It names both a Service and a Helm release.
static GATEWAY_NAME: Syntax = Syntax::new(
    "[a-z]([a-z0-9-]*[a-z0-9])?",
    53,
    "1 to 53 lowercase letters, digits and hyphens, with a letter first and no hyphen last",
);

static IMAGE: Syntax =
    Syntax::new(r"[A-Za-z0-9][\w.:/@-]*", 300, "the name of an image, such as docker.io/library/busybox:1.37");

static API_SERVER: Syntax = Syntax::new(
    r"https://([A-Za-z0-9][\w.-]*|\[[0-9A-Fa-f:]+\])(:\d{1,5})?(/[\w.~/-]*)?",
    2000,
    "an https:// address with no user, password or query",
);

/// Values of the `istiod` chart on which all members must agree, and where each comes from.
const IDENTITY_VALUES: [(&str, &str); 4] = [
    ("global/meshID", "the mesh's name"),
    ("global/multiCluster/clusterName", "the member's name"),
    ("global/network", "the member's network"),
    ("meshConfig/trustDomain", "the mesh's trustDomain"),
];

const OWN_RELEASES: [&str; 3] = ["istio-base", "istiod", "istio-eastwestgateway"];

/// Istio's injector skips these, and a gateway's pods cannot start without it.
const NEVER_INJECTED: [&str; 3] = ["kube-system", "kube-public", "kube-node-lease"];

/// An Istio mesh over one cluster or several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MeshSpec {
    /// The release of Istio for members that do not name their own.
    pub version: IstioVersion,
    /// Whether proxies log each request to their standard output. Default: false.
    #[serde(default)]
    pub access_logs: bool,
    /// The domain of workloads' identities. It cannot be changed once installed. Default: `cluster.local`.
    #[serde(default = "default_trust_domain")]
    pub trust_domain: String,
    /// Whether a delete is refused. Default: false.
    #[serde(default)]
    pub deletion_protection: bool,
    /// How long it lives before it is deleted: `1s` to `3650d`. A changed value counts from the change. Default: for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<HumanDuration>,
    /// What a scheduled drift check does with what it finds. Default: `report`.
    #[serde(default)]
    pub drift_policy: DriftPolicy,
    /// A CA of your own for the members' intermediates. Changing it starts a root rotation. Default: a new root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_ca: Option<RootCa>,
    /// How long intermediates last, and how long a root rotation waits between phases.
    #[serde(default)]
    pub certificates: Certificates,
    /// Whether each change ends with real requests from every member to every other. Default: false.
    #[serde(default)]
    pub verify_traffic: bool,
    /// The BusyBox image that sends and answers those requests. Default: `docker.io/library/busybox:1.37`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify_image: Option<String>,
    /// Where Istio's charts come from.
    #[serde(default)]
    pub charts: Charts,
    /// The registry and path of Istio's images. Default: the service's image hub, or else `docker.io/istio`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_hub: Option<String>,
    /// Helm values for every member, laid over those that the service sets. Default: none.
    #[serde(default)]
    pub values: IstioValues,
    /// The clusters of the mesh, by name: 1 to 50. A cluster is in one mesh at most.
    pub members: BTreeMap<String, Member>,
    /// Metrics, dashboards and tracing for the whole mesh. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observability: Option<Observability>,
}

fn default_trust_domain() -> String {
    "cluster.local".to_owned()
}

impl MeshSpec {
    /// The release of Istio that `member` runs.
    pub fn version_of(&self, member: &Member) -> IstioVersion {
        member.version.unwrap_or(self.version)
    }

    /// Whether the members are on more than one network, so that each has an east-west gateway.
    pub fn spans_networks(&self) -> bool {
        let mut networks = self.members.iter().map(|(name, member)| member.network(name));
        networks.next().is_some_and(|first| networks.any(|other| other != first))
    }

    /// Whether the istiod of the member `name` serves other members.
    pub fn has_remotes(&self, name: &str) -> bool {
        self.members.iter().any(|(other, member)| other != name && member.primary(other) == name)
    }

    pub fn has_east_west_gateway(&self, name: &str) -> bool {
        self.spans_networks() || self.has_remotes(name)
    }

    pub fn east_west_scheme(&self, member: &Member) -> Scheme {
        member.east_west.scheme.unwrap_or(if self.spans_networks() { Scheme::InternetFacing } else { Scheme::Internal })
    }

    fn check_control_plane(&self, name: &str, member: &Member, check: &Check<'_>) {
        let primary = member.primary(name);
        match self.members.get(primary).map(|theirs| theirs.primary(primary)) {
            None => check.fault(format!("must name a member of the mesh, and {primary:?} is none")),
            Some(theirs) if theirs == primary => {}
            Some(theirs) => check.fault(format!(
                "must name a member that runs istiod, but {primary:?} is itself a remote of {theirs:?}; \
                 name a member without a controlPlane"
            )),
        }
    }

    pub(super) fn check(&self, check: &Check<'_>) {
        self.version.check(&check.at("version"));
        if let Some(own) = &self.root_ca {
            own.secret_ref.check(&check.at("rootCa").at("secretRef"));
        }
        lifetime::check(self.ttl, &check.at("ttl"));
        self.certificates.check(&check.at("certificates"));
        check.at("verifyImage").text(self.verify_image.as_deref(), &IMAGE);
        self.values.check(&check.at("values"));
        check.at("trustDomain").text(self.trust_domain.as_str(), &syntax::DOMAIN);
        check.at("charts").at("repository").text(self.charts.repository.as_deref(), &syntax::CHART_REPOSITORY);
        check.at("imageHub").text(self.image_hub.as_deref(), &syntax::IMAGE_HUB);
        check.at("members").require(!self.members.is_empty(), "must name at least one cluster");
        for (check, name, member) in check.at("members").entries(&self.members, 50, &syntax::NAME) {
            member.check(&check);
            self.check_control_plane(name, member, &check.at("controlPlane"));
        }
        if let Some(observability) = &self.observability {
            observability.check(self, &check.at("observability"));
        }
    }
}

/// A certificate authority of your own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RootCa {
    /// The secret that holds, in PEM, the CA's key, its certificate and any above it up to the root.
    pub secret_ref: SecretRef,
}

/// Where Istio's charts come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Charts {
    /// An `https://`, `http://` or `oci://` repository. Default: the service's chart mirror, or else Istio's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
}

/// Helm values for the releases of Istio's control plane.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct IstioValues {
    /// Values for the `base` chart. Default: none.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub base: Values,
    /// Values for the `istiod` chart. Default: none.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub istiod: Values,
}

impl IstioValues {
    fn check(&self, check: &Check<'_>) {
        for (path, source) in IDENTITY_VALUES {
            let mut keys = path.split('/');
            let top = keys.next().and_then(|key| self.istiod.get(key));
            if keys.fold(top, |value, key| value?.get(key)).is_some() {
                let place = path.split('/').fold(check.at("istiod"), |check, key| check.at(key));
                place.fault(format!("must not be set: it is {source}"));
            }
        }
    }
}

/// One cluster's part in a mesh.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Member {
    /// The member whose istiod serves this one, which is then a remote. It cannot be changed once installed.
    /// Default: it runs its own, as a primary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_plane: Option<String>,
    /// Ingress gateways, by name, each behind a load balancer of its own: 20 at most. Default: none.
    #[serde(default)]
    pub gateways: BTreeMap<String, Gateway>,
    /// Members whose pods reach each other directly share a network name. It cannot be changed once installed.
    /// Default: the cluster's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    /// The gateway for traffic from other members. It exists if the mesh spans networks or this member has remotes.
    #[serde(default)]
    pub east_west: EastWest,
    /// Where other members reach this cluster's Kubernetes API. Default: where the service reaches it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_server: Option<String>,
    /// The release of Istio for this member. Default: the mesh's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<IstioVersion>,
    /// Helm values for this member, laid over the mesh's. Default: none.
    #[serde(default)]
    pub values: IstioValues,
    /// Namespaces whose new pods get a sidecar. Default: none.
    #[serde(default)]
    #[schema(max_items = 500)]
    pub inject_namespaces: Vec<String>,
}

impl Member {
    /// The primary of the member that is listed under `cluster`, which may be that member itself.
    pub fn primary<'a>(&'a self, cluster: &'a str) -> &'a str {
        self.control_plane.as_deref().unwrap_or(cluster)
    }

    /// The network of the member that is listed under `cluster`.
    pub fn network<'a>(&'a self, cluster: &'a str) -> &'a str {
        self.network.as_deref().unwrap_or(cluster)
    }

    fn check(&self, check: &Check<'_>) {
        for (check, name, gateway) in check.at("gateways").entries(&self.gateways, 20, &GATEWAY_NAME) {
            gateway.check(name, &check);
        }
        check.at("network").text(self.network.as_deref(), &syntax::NAME);
        self.east_west.check(&check.at("eastWest"));
        check.at("apiServer").text(self.api_server.as_deref(), &API_SERVER);
        self.values.check(&check.at("values"));
        if let Some(version) = self.version {
            version.check(&check.at("version"));
        }
        for (check, namespace) in check.at("injectNamespaces").items(&self.inject_namespaces) {
            check.text(namespace.as_str(), &syntax::NAME);
            let is_system = namespace == "istio-system" || NEVER_INJECTED.contains(&namespace.as_str());
            check.require(!is_system, "is a system namespace, whose pods must not get sidecars");
        }
        check.at("injectNamespaces").distinct(&self.inject_namespaces);
    }
}

/// An ingress gateway and its load balancer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Gateway {
    /// Who can reach the load balancer. Default: `internal`.
    #[serde(default)]
    pub scheme: Scheme,
    /// Whether the load balancer sends traffic across zones. Default: false.
    #[serde(default)]
    pub cross_zone: bool,
    /// The namespace of the gateway's pods. Default: the gateway's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The only addresses that may connect. Default: all that can reach the load balancer.
    #[serde(default)]
    #[schema(max_items = 60)]
    pub allow_cidrs: Vec<Cidr>,
    /// Values for the `gateway` chart, laid over those that the service sets. Default: none.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub values: Values,
}

impl Gateway {
    /// The namespace of the gateway that is listed under `name`.
    pub fn namespace<'a>(&'a self, name: &'a str) -> &'a str {
        self.namespace.as_deref().unwrap_or(name)
    }

    /// True unless free-form values ask for another type of Service.
    pub fn has_load_balancer(&self) -> bool {
        keeps_load_balancer(&self.values)
    }

    fn check(&self, name: &str, check: &Check<'_>) {
        check.require(!OWN_RELEASES.contains(&name), "is the name of one of Istio's own releases; choose another");
        check.at("namespace").text(self.namespace.as_deref(), &syntax::NAME);
        let can_start = !NEVER_INJECTED.contains(&self.namespace(name));
        check.at("namespace").require(can_start, "must not be one of Kubernetes' own, where a gateway cannot start");
        check.at("allowCidrs").distinct(&self.allow_cidrs);
    }
}

fn keeps_load_balancer(values: &Values) -> bool {
    values.get("service").and_then(|service| service["type"].as_str()).is_none_or(|it| it == "LoadBalancer")
}

/// A member's gateway for the other members. It passes TLS on without opening it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EastWest {
    /// Who can reach the load balancer. Default: `internet-facing` if the mesh spans networks, otherwise `internal`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheme: Option<Scheme>,
    /// The only addresses that may connect. Default: all that can reach the load balancer.
    #[serde(default)]
    #[schema(max_items = 60)]
    pub allow_cidrs: Vec<Cidr>,
    /// Values for the `gateway` chart, laid over those that the service sets. Default: none.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub values: Values,
}

impl EastWest {
    fn check(&self, check: &Check<'_>) {
        check.at("allowCidrs").distinct(&self.allow_cidrs);
        let values = check.at("values");
        for key in ["name", "networkGateway"] {
            values.at(key).require(!self.values.contains_key(key), "must not be set: the mesh finds the gateway by it");
        }
        let message = "must be LoadBalancer, as other members need an address";
        values.at("service").at("type").require(keeps_load_balancer(&self.values), message);
    }
}

/// Whether a load balancer has public addresses, or only addresses in the cluster's network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    InternetFacing,
    #[default]
    Internal,
}
