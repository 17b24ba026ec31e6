//! Software that is installed into an EKS cluster.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::spec::Values;
use crate::spec::check::Check;
use crate::spec::syntax::{self, Syntax};

static ADDON_VERSION: Syntax =
    Syntax::new(r"v\d+\.\d+[\w.+-]*", 100, "an add-on's version as EKS lists it, such as v1.19.2-eksbuild.1");

/// An add-on that EKS installs and manages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = EksAddon)]
pub struct Addon {
    /// The add-on's version, such as `v1.19.2-eksbuild.1`. Default: the one that EKS suggests for the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Whether its software stays in the cluster when the add-on is removed. Default: false.
    #[serde(default)]
    pub preserve: bool,
    /// Settings that follow the add-on's configuration schema. Default: none.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub configuration: Values,
}

impl Addon {
    pub(super) fn check(&self, check: &Check<'_>) {
        check.at("version").text(self.version.as_deref(), &ADDON_VERSION);
    }
}

/// The AWS Load Balancer Controller, with an IAM role of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LoadBalancerController {
    /// Whether to install it. Set false if you run your own. Default: only when the cluster's mesh needs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// The version of its chart. Default: the service's choice, shown in `status.resolved`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// An `https://`, `http://` or `oci://` repository. Default: the service's chart mirror, or else AWS's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// Helm values, laid over those that the service sets. Default: none.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub values: Values,
}

impl LoadBalancerController {
    pub fn is_wanted(&self, needed_by_mesh: bool) -> bool {
        self.enabled.unwrap_or(needed_by_mesh)
    }

    pub(super) fn check(&self, check: &Check<'_>) {
        check.at("version").text(self.version.as_deref(), &syntax::CHART_VERSION);
        check.at("repository").text(self.repository.as_deref(), &syntax::CHART_REPOSITORY);
    }
}

/// The Cluster Autoscaler, with an IAM role of its own. It sizes node groups between their bounds to fit the pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ClusterAutoscaler {
    /// Whether to install it. Default: false.
    pub enabled: bool,
    /// The version of its chart. Default: the service's choice, shown in `status.resolved`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// An `https://`, `http://` or `oci://` repository. Default: the service's chart mirror, or else the project's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// Helm values, laid over those that the service sets. Default: none.
    #[schema(value_type = Object)]
    pub values: Values,
}

impl ClusterAutoscaler {
    pub(super) fn check(&self, has_oidc_provider: bool, check: &Check<'_>) {
        check.at("version").text(self.version.as_deref(), &syntax::CHART_VERSION);
        check.at("repository").text(self.repository.as_deref(), &syntax::CHART_REPOSITORY);
        check.at("enabled").require(has_oidc_provider || !self.enabled, "needs oidcProvider: true, for its IAM role");
    }
}
