//! A cluster's settings in the terms of GKE's API.

use std::collections::BTreeMap;

use google_cloud_container_v1::model::{self, control_plane_endpoints_config::IPEndpointsConfig};
use serde::{Deserialize, Serialize};

use super::{Cluster, ENTRY_LABEL, INITIAL_LABEL, OWNER_LABEL, api_name};
use crate::graph::Input;
use crate::provider::{Context, Result};
use crate::spec::Cidr;
use crate::spec::gke::{Addons, ReleaseChannel};

/// How a cluster sits in its network, none of which GKE can change.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    pub network: Input<String>,
    pub subnet: Input<String>,
    pub pod_range: Option<String>,
    pub service_range: Option<String>,
    pub control_plane_cidr: Option<Cidr>,
    pub max_pods_per_node: u16,
    pub dataplane_v2: bool,
}

/// Who can reach the Kubernetes API.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Endpoint {
    pub public: bool,
    /// Each range with its name. `None` allows all.
    pub authorized: Option<BTreeMap<String, String>>,
}

impl Endpoint {
    pub(super) fn of(cluster: &model::Cluster) -> Self {
        let config = cluster.control_plane_endpoints_config.as_ref().and_then(|all| all.ip_endpoints_config.clone());
        let config = config.unwrap_or_default();
        let blocks = config.authorized_networks_config.filter(|list| list.enabled).map(|list| list.cidr_blocks);
        let entry = |block: model::master_authorized_networks_config::CidrBlock| (block.cidr_block, block.display_name);
        Self {
            public: config.enable_public_endpoint.unwrap_or_default(),
            authorized: blocks.map(|blocks| blocks.into_iter().map(entry).collect()),
        }
    }

    pub(super) fn config(&self) -> IPEndpointsConfig {
        let mut list = model::MasterAuthorizedNetworksConfig::new();
        if let Some(authorized) = &self.authorized {
            let blocks = authorized.iter().map(|(range, name)| {
                model::master_authorized_networks_config::CidrBlock::new().set_cidr_block(range).set_display_name(name)
            });
            // Otherwise anyone with a machine in Google Cloud would pass.
            list = list.set_enabled(true).set_cidr_blocks(blocks).set_gcp_public_cidrs_access_enabled(false);
        }
        IPEndpointsConfig::new()
            .set_enabled(true)
            .set_enable_public_endpoint(self.public)
            .set_authorized_networks_config(list)
    }
}

/// What a running cluster has switched on.
pub(super) struct Features {
    pub private_nodes: bool,
    pub shielded_nodes: bool,
    pub legacy_abac: bool,
    pub workload_identity: bool,
    /// Whether Calico enforces network policies, which takes more than its add-on.
    pub calico: bool,
    pub managed_prometheus: bool,
    pub addons: Addons,
}

impl Features {
    pub fn of(cluster: &model::Cluster) -> Self {
        let addons = cluster.addons_config.clone().unwrap_or_default();
        let prometheus = cluster.monitoring_config.as_ref().and_then(|it| it.managed_prometheus_config.as_ref());
        Self {
            private_nodes: cluster.network_config.as_ref().and_then(|it| it.default_enable_private_nodes) == Some(true),
            shielded_nodes: cluster.shielded_nodes.as_ref().is_some_and(|nodes| nodes.enabled),
            legacy_abac: cluster.legacy_abac.as_ref().is_some_and(|abac| abac.enabled),
            workload_identity: cluster.workload_identity_config.as_ref().is_some_and(|it| !it.workload_pool.is_empty()),
            calico: cluster.network_policy.as_ref().is_some_and(|policy| policy.enabled),
            managed_prometheus: prometheus.is_some_and(|prometheus| prometheus.enabled),
            addons: Addons {
                http_load_balancing: addons.http_load_balancing.is_none_or(|addon| !addon.disabled),
                horizontal_pod_autoscaling: addons.horizontal_pod_autoscaling.is_none_or(|addon| !addon.disabled),
            },
        }
    }
}

impl Cluster {
    pub(super) fn body(&self, cx: &Context) -> Result<model::Cluster> {
        let place = &self.placement;
        let ranges = model::IPAllocationPolicy::new()
            .set_use_ip_aliases(true)
            .set_cluster_secondary_range_name(place.pod_range.clone().unwrap_or_default())
            .set_services_secondary_range_name(place.service_range.clone().unwrap_or_default());
        let mut network = model::NetworkConfig::new().set_default_enable_private_nodes(self.private_nodes);
        if place.dataplane_v2 {
            network = network.set_datapath_provider(model::DatapathProvider::AdvancedDatapath);
        }
        let control_plane_range = (place.control_plane_cidr)
            .map(|range| model::PrivateClusterConfig::new().set_master_ipv4_cidr_block(range.to_string()));
        let pools = self
            .initial_pools
            .values()
            .map(|pool| pool.settings.body(&pool.name, ownership(cx, INITIAL_LABEL, pool.settings.digest())));
        Ok(model::Cluster::new()
            .set_name(&self.name)
            .set_description(&self.description)
            .set_initial_cluster_version(self.version.to_string())
            .set_release_channel(self.channel())
            .set_network(place.network.get()?)
            .set_subnetwork(place.subnet.get()?)
            .set_ip_allocation_policy(ranges)
            .set_network_config(network)
            .set_or_clear_private_cluster_config(control_plane_range)
            .set_control_plane_endpoints_config(
                model::ControlPlaneEndpointsConfig::new().set_ip_endpoints_config(self.endpoint.config()),
            )
            .set_default_max_pods_constraint(
                model::MaxPodsConstraint::new().set_max_pods_per_node(place.max_pods_per_node),
            )
            .set_shielded_nodes(model::ShieldedNodes::new().set_enabled(self.shielded_nodes))
            .set_legacy_abac(model::LegacyAbac::new().set_enabled(self.legacy_abac))
            .set_or_clear_workload_identity_config(self.workload_identity.then(|| self.workload_identity_config()))
            .set_or_clear_network_policy(self.calico.then(|| self.network_policy()))
            .set_addons_config(self.addons_config().set_network_policy_config(self.policy_addon()))
            .set_logging_config(self.logging_config())
            .set_monitoring_config(self.monitoring_config())
            .set_or_clear_maintenance_policy(self.daily_window().map(|window| {
                model::MaintenancePolicy::new()
                    .set_window(model::MaintenanceWindow::new().set_daily_maintenance_window(window))
            }))
            .set_resource_labels(self.labels.clone().into_iter().chain(ownership(cx, ENTRY_LABEL, cx.fingerprint())))
            .set_node_pools(pools))
    }

    pub(super) fn channel(&self) -> model::ReleaseChannel {
        match self.release_channel {
            ReleaseChannel::None => model::ReleaseChannel::new(),
            channel => model::ReleaseChannel::new().set_channel(api_name(channel).as_str()),
        }
    }

    pub(super) fn workload_identity_config(&self) -> model::WorkloadIdentityConfig {
        let pool = self.workload_identity.then(|| format!("{}.svc.id.goog", self.scope.project));
        model::WorkloadIdentityConfig::new().set_workload_pool(pool.unwrap_or_default())
    }

    pub(super) fn network_policy(&self) -> model::NetworkPolicy {
        let policy = model::NetworkPolicy::new();
        if self.calico {
            policy.set_enabled(true).set_provider(model::network_policy::Provider::Calico)
        } else {
            policy
        }
    }

    pub(super) fn policy_addon(&self) -> model::NetworkPolicyConfig {
        model::NetworkPolicyConfig::new().set_disabled(!self.calico)
    }

    pub(super) fn addons_config(&self) -> model::AddonsConfig {
        let load_balancing = model::HttpLoadBalancing::new().set_disabled(!self.addons.http_load_balancing);
        let autoscaling = model::HorizontalPodAutoscaling::new().set_disabled(!self.addons.horizontal_pod_autoscaling);
        model::AddonsConfig::new().set_http_load_balancing(load_balancing).set_horizontal_pod_autoscaling(autoscaling)
    }

    pub(super) fn logging_config(&self) -> model::LoggingConfig {
        let names: Vec<_> = self.logging.iter().map(api_name).collect();
        let components = model::LoggingComponentConfig::new().set_enable_components(names.iter().map(String::as_str));
        model::LoggingConfig::new().set_component_config(components)
    }

    pub(super) fn monitoring_config(&self) -> model::MonitoringConfig {
        let names: Vec<_> = self.monitoring.iter().map(api_name).collect();
        let components =
            model::MonitoringComponentConfig::new().set_enable_components(names.iter().map(String::as_str));
        let prometheus = model::ManagedPrometheusConfig::new().set_enabled(self.managed_prometheus);
        model::MonitoringConfig::new().set_component_config(components).set_managed_prometheus_config(prometheus)
    }

    pub(super) fn daily_window(&self) -> Option<model::DailyMaintenanceWindow> {
        self.daily_maintenance_start.as_ref().map(|start| model::DailyMaintenanceWindow::new().set_start_time(start))
    }
}

/// The labels that make a cluster or a pool ours.
pub(super) fn ownership(cx: &Context, label: &str, value: String) -> BTreeMap<String, String> {
    BTreeMap::from([(OWNER_LABEL.to_owned(), cx.owner().to_string()), (label.to_owned(), value)])
}
