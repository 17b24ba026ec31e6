//! A member's ingress gateways, and its gateway for the other members.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::Check;
use crate::syntax::Syntax;
use crate::{Cidr, Values, syntax};

/// It names both a Service and a Helm release.
pub(super) static GATEWAY_NAME: Syntax = Syntax::new(
    "[a-z]([a-z0-9-]*[a-z0-9])?",
    53,
    "1 to 53 lowercase letters, digits and hyphens, with a letter first and no hyphen last",
);

const OWN_RELEASES: [&str; 3] = ["istio-base", "istiod", "istio-eastwestgateway"];
/// Istio's injector skips these, and a gateway's pods cannot start without it.
pub(super) const NEVER_INJECTED: [&str; 3] = ["kube-system", "kube-public", "kube-node-lease"];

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
    /// Values for the `gateway` chart, merged over those that the service sets. Default: none.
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
        self.values.get("service").and_then(|service| service["type"].as_str()).is_none_or(|it| it == "LoadBalancer")
    }

    pub(super) fn check(&self, name: &str, check: &Check<'_>) {
        check.require(!OWN_RELEASES.contains(&name), "is the name of one of Istio's own releases; choose another");
        check.at("namespace").text(self.namespace.as_deref(), &syntax::NAME);
        let can_start = !NEVER_INJECTED.contains(&self.namespace(name));
        check.at("namespace").require(
            can_start,
            "must not be a Kubernetes system namespace, where Istio does not inject the gateway's proxy",
        );
        check.at("allowCidrs").distinct(&self.allow_cidrs);
    }
}

/// A member's gateway for the other members. It passes TLS through without terminating it.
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
    /// Values for the `gateway` chart, merged over those that the service sets. Default: none.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub values: Values,
}

impl EastWest {
    pub(super) fn check(&self, check: &Check<'_>) {
        check.at("allowCidrs").distinct(&self.allow_cidrs);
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
