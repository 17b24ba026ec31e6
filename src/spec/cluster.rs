//! The `Cluster` document.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::check::Check;
use super::{EksSpec, KubernetesVersion, eks, syntax};

/// A Kubernetes cluster with all that it needs in its cloud.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterSpec {
    /// The lowest Kubernetes version to run. A cluster that its cloud has moved further is left as it is.
    pub version: KubernetesVersion,
    /// The cluster's name in the cloud. Default: `metadata.name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cloud_name: Option<String>,
    /// A cloud account from the service's configuration. Default: `default`, the service's own credentials.
    #[serde(default = "default_account")]
    pub account: String,
    /// Tags for every cloud resource of the cluster, 40 at most. Default: none.
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
    /// Makes it an Amazon EKS cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eks: Option<EksSpec>,
}

fn default_account() -> String {
    "default".to_owned()
}

impl ClusterSpec {
    /// The name in the cloud of the cluster whose `metadata.name` is `name`.
    pub fn cloud_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.cloud_name.as_deref().unwrap_or(name)
    }

    pub(super) fn check(&self, check: &Check<'_>) {
        self.version.check(&check.at("version"));
        check.at("account").text(self.account.as_str(), &syntax::NAME);
        check.at("cloudName").text(self.cloud_name.as_deref(), &eks::CLUSTER_NAME);
        eks::check_tags(&self.tags, &check.at("tags"));
        match &self.eks {
            Some(settings) => settings.check(&check.at("eks")),
            None => check.at("eks").fault("is required: it says where the cluster runs"),
        }
    }
}
