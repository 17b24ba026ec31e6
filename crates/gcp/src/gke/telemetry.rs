//! Whose logs and metrics a cluster sends. A component that a spec cannot name is no difference, and stays on.

use std::collections::BTreeSet;
use std::fmt::Display;

use google_cloud_container_v1::model::{self, LoggingConfig, MonitoringConfig};
use meshwright_spec::gke::{LogComponent, MetricComponent};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Cluster, api_name, spec_value};

pub(super) fn logs(cluster: &model::Cluster) -> BTreeSet<LogComponent> {
    let config = cluster.logging_config.as_ref().and_then(|config| config.component_config.as_ref());
    config.iter().flat_map(|config| &config.enable_components).filter_map(spec_value).collect()
}

pub(super) fn metrics(cluster: &model::Cluster) -> BTreeSet<MetricComponent> {
    let config = cluster.monitoring_config.as_ref().and_then(|config| config.component_config.as_ref());
    config.iter().flat_map(|config| &config.enable_components).filter_map(spec_value).collect()
}

/// `wanted`, and those of `actual` that a spec cannot name. An empty list turns everything off.
fn components<T, C>(wanted: &BTreeSet<T>, actual: Vec<C>) -> Vec<C>
where
    T: Serialize + DeserializeOwned,
    C: Display + for<'a> From<&'a str>,
{
    let unknown = actual.into_iter().filter(|it| !wanted.is_empty() && spec_value::<T>(it).is_none());
    wanted.iter().map(|it| C::from(api_name(it).as_str())).chain(unknown).collect()
}

impl Cluster {
    pub(super) fn logging_config(&self, mut config: LoggingConfig) -> LoggingConfig {
        let list = &mut config.component_config.get_or_insert_default().enable_components;
        *list = components(&self.logging, std::mem::take(list));
        config
    }

    pub(super) fn monitoring_config(&self, mut config: MonitoringConfig) -> MonitoringConfig {
        let list = &mut config.component_config.get_or_insert_default().enable_components;
        *list = components(&self.monitoring, std::mem::take(list));
        config.managed_prometheus_config.get_or_insert_default().enabled = self.managed_prometheus;
        // Answers may tell the relay's state in two ways. Terraform's provider sends only the newer.
        if let Some(datapath) = &mut config.advanced_datapath_observability_config
            && datapath.enable_relay.is_some()
        {
            datapath.relay_mode = Default::default();
        }
        config
    }
}
