//! The `Mesh` document.

mod gateways;
mod member;

use std::collections::BTreeMap;

pub use gateways::{Gateway, Scheme};
pub use member::Member;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::certificates::Certificates;
use crate::check::Check;
use crate::observability::Observability;
use crate::syntax::Syntax;
use crate::{DriftPolicy, HumanDuration, IstioVersion, SecretRef, Values, lifetime, limits, syntax};

static IMAGE: Syntax =
    Syntax::new(r"[A-Za-z0-9][\w.:/@-]*", 300, "the name of an image, such as docker.io/library/busybox:1.37");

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
    /// What a drift check does with what it finds. Default: `report`.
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
    /// Helm values for every member, merged over those that the service sets. Default: none.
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
            None => check.fault(format!("must name a member of the mesh, and {primary:?} is not one")),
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
        check.at("trustDomain").text(self.trust_domain.as_str(), &syntax::DOMAIN);
        check.at("charts").at("repository").text(self.charts.repository.as_deref(), &syntax::CHART_REPOSITORY);
        check.at("imageHub").text(self.image_hub.as_deref(), &syntax::IMAGE_HUB);
        check.at("members").require(!self.members.is_empty(), "must name at least one cluster");
        for (check, name, member) in check.at("members").entries(&self.members, limits::MEMBERS, &syntax::NAME) {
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
