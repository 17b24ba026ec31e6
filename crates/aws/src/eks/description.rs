//! Facts that lie deep in EKS's descriptions.

use aws_sdk_eks::types::{AuthenticationMode, Cluster, LogSetup, LogType, Logging, VpcConfigResponse};
use meshwright_provider::{ProviderError, Result};
use meshwright_spec::{KubernetesVersion, eks};
use serde::Deserialize;
use serde_json::json;

use crate::required;

pub fn network(cluster: &Cluster) -> Result<&VpcConfigResponse> {
    cluster.resources_vpc_config().ok_or_else(|| ProviderError::wait("waiting for EKS to report the cluster's network"))
}

/// Only those that a spec can name. Others are left as they are.
pub fn enabled_logs(cluster: &Cluster) -> impl Iterator<Item = &str> {
    let setups = cluster.logging().map(Logging::cluster_logging).unwrap_or_default();
    let enabled = setups.iter().filter(|setup| setup.enabled() == Some(true)).flat_map(LogSetup::types);
    enabled.map(LogType::as_str).filter(|name| eks::LogType::deserialize(json!(name)).is_ok())
}

pub fn authentication_mode(cluster: &Cluster) -> &AuthenticationMode {
    cluster.access_config().and_then(|access| access.authentication_mode()).unwrap_or(&AuthenticationMode::ConfigMap)
}

pub fn key_arn(cluster: &Cluster) -> Option<&str> {
    cluster.encryption_config().first()?.provider()?.key_arn()
}

pub fn oidc_issuer(cluster: &Cluster) -> Option<&str> {
    cluster.identity()?.oidc()?.issuer()
}

pub fn parse_version(version: Option<&str>) -> Result<KubernetesVersion> {
    let version = required(version, "Kubernetes version")?;
    version
        .parse()
        .map_err(|error| ProviderError::internal(format!("EKS reports the version {version:?}, which {error}")))
}
