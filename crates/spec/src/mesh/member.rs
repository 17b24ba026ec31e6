//! One cluster's part in a mesh.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::IstioValues;
use super::gateways::{EastWest, GATEWAY_NAME, Gateway, NEVER_INJECTED};
use crate::check::Check;
use crate::syntax::Syntax;
use crate::{IstioVersion, syntax};

static API_SERVER: Syntax = Syntax::new(
    r"https://([A-Za-z0-9][\w.-]*|\[[0-9A-Fa-f:]+\])(:\d{1,5})?(/[\w.~/-]*)?",
    2000,
    "an https:// address with no user, password or query",
);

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
    /// Helm values for this member, merged over the mesh's. Default: none.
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

    pub(super) fn check(&self, check: &Check<'_>) {
        for (check, name, gateway) in check.at("gateways").entries(&self.gateways, 20, &GATEWAY_NAME) {
            gateway.check(name, &check);
        }
        check.at("network").text(self.network.as_deref(), &syntax::NAME);
        self.east_west.check(&check.at("eastWest"));
        check.at("apiServer").text(self.api_server.as_deref(), &API_SERVER);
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
