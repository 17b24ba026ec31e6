//! What differs between a cluster and its settings, each with the call that mends it. GKE takes one change per call.

use std::collections::{BTreeMap, BTreeSet};

use google_cloud_container_v1::model::{self, ClusterUpdate, maintenance_window::Policy};
use serde::Serialize;

use super::cluster_settings::{Features, ownership};
use super::{Cluster, Endpoint, INITIAL_LABEL, api_name, below_floor, merged, minor_of};
use crate::provider::gcp::clients::Api;
use crate::provider::{Context, Difference, Result};
use crate::spec::KubernetesVersion;

pub(super) struct Change {
    pub difference: Difference,
    pub call: Call,
}

pub(super) enum Call {
    Update(Box<ClusterUpdate>),
    Labels { labels: BTreeMap<String, String>, fingerprint: String },
    LegacyAbac(bool),
    Maintenance(Box<model::MaintenancePolicy>),
    NetworkPolicy(model::NetworkPolicy),
    DeletePool(String),
}

impl From<ClusterUpdate> for Call {
    fn from(update: ClusterUpdate) -> Self {
        Self::Update(Box::new(update))
    }
}

impl Call {
    pub async fn send(self, api: &Api<'_>, path: &str) -> Result<model::Operation> {
        let gke = &api.session.gke;
        match self {
            Self::Update(update) => {
                api.mutate("clusters.update", gke.update_cluster().set_name(path).set_update(*update).send()).await
            }
            Self::Labels { labels, fingerprint } => {
                let call =
                    gke.set_labels().set_name(path).set_resource_labels(labels).set_label_fingerprint(fingerprint);
                api.mutate("clusters.setResourceLabels", call.send()).await
            }
            Self::LegacyAbac(enabled) => {
                api.mutate("clusters.setLegacyAbac", gke.set_legacy_abac().set_name(path).set_enabled(enabled).send())
                    .await
            }
            Self::Maintenance(policy) => {
                let call = gke.set_maintenance_policy().set_name(path).set_maintenance_policy(*policy);
                api.mutate("clusters.setMaintenancePolicy", call.send()).await
            }
            Self::NetworkPolicy(policy) => {
                let call = gke.set_network_policy().set_name(path).set_network_policy(policy);
                api.mutate("clusters.setNetworkPolicy", call.send()).await
            }
            Self::DeletePool(name) => {
                api.mutate(
                    "nodePools.delete",
                    gke.delete_node_pool().set_name(format!("{path}/nodePools/{name}")).send(),
                )
                .await
            }
        }
    }
}

fn change(field: &str, wanted: impl Serialize, actual: impl Serialize, call: impl Into<Call>) -> Option<Change> {
    Difference::between(field, wanted, actual).map(|difference| Change { difference, call: call.into() })
}

fn names<T: ToString>(components: Option<&Vec<T>>) -> BTreeSet<String> {
    components.into_iter().flatten().map(T::to_string).collect()
}

impl Cluster {
    /// In the order in which to make them: access first, as someone may be locked out, and the slow upgrade last.
    pub(super) fn changes(&self, cx: &Context, cluster: &model::Cluster) -> Result<Vec<Change>> {
        let early = [self.label_change(cx, cluster), self.maintenance_change(cluster), self.unclaimed_pool(cluster)];
        Ok((self.access_changes(cluster).into_iter())
            .chain(early)
            .chain(self.feature_changes(cluster))
            .chain(self.telemetry_changes(cluster))
            .chain(self.policy_changes(cluster))
            .chain(self.version_changes(cluster)?)
            .flatten()
            .collect())
    }

    fn access_changes(&self, cluster: &model::Cluster) -> [Option<Change>; 2] {
        let mut endpoints = cluster.control_plane_endpoints_config.clone().unwrap_or_default();
        let global_access = endpoints.ip_endpoints_config.and_then(|config| config.global_access);
        endpoints = model::ControlPlaneEndpointsConfig::new()
            .set_ip_endpoints_config(self.endpoint.config().set_or_clear_global_access(global_access));
        let endpoints = ClusterUpdate::new().set_desired_control_plane_endpoints_config(endpoints);
        let mut actual = Endpoint::of(cluster);
        // The names that an adopted list came with may be empty or alike, so a spec cannot repeat them.
        if let (Some(_), Some(actual), Some(wanted)) =
            (&self.adopted, &mut actual.authorized, &self.endpoint.authorized)
        {
            actual.iter_mut().for_each(|(range, name)| *name = wanted.get(range).unwrap_or(name).clone());
        }
        let endpoint = change("endpoint", &self.endpoint, actual, endpoints);

        let update = ClusterUpdate::new().set_desired_default_enable_private_nodes(self.private_nodes);
        let nodes = change("privateNodes", self.private_nodes, Features::of(cluster).private_nodes, update);
        // Public nodes need the public endpoint.
        if self.private_nodes { [nodes, endpoint] } else { [endpoint, nodes] }
    }

    fn label_change(&self, cx: &Context, cluster: &model::Cluster) -> Option<Change> {
        let actual: BTreeMap<_, _> = cluster.resource_labels.clone().into_iter().collect();
        let earlier = cx.earlier::<Self>().into_iter().map(|settings| settings.labels);
        let marks = ownership(cx, super::ENTRY_LABEL, cx.fingerprint());
        let labels = merged(self.labels.clone().into_iter().chain(marks).collect(), earlier, actual.clone());
        change(
            "labels",
            labels.clone(),
            actual,
            Call::Labels { labels, fingerprint: cluster.label_fingerprint.clone() },
        )
    }

    /// Exclusions stay, and so does a recurring window unless the settings have a daily one.
    fn maintenance_change(&self, cluster: &model::Cluster) -> Option<Change> {
        let policy = cluster.maintenance_policy.clone().unwrap_or_default();
        let mut window = policy.window.clone().unwrap_or_default();
        let actual = window.daily_maintenance_window().map(|daily| daily.start_time.clone());
        window.policy = self.daily_window().map(|daily| Policy::DailyMaintenanceWindow(Box::new(daily)));
        let window = Some(window).filter(|window| window.policy.is_some() || !window.maintenance_exclusions.is_empty());
        let call = Call::Maintenance(Box::new(policy.set_or_clear_window(window)));
        change("dailyMaintenanceStart", &self.daily_maintenance_start, actual, call)
    }

    fn unclaimed_pool(&self, cluster: &model::Cluster) -> Option<Change> {
        let unclaimed = cluster.node_pools.iter().find(|pool| {
            pool.config.as_ref().is_some_and(|config| config.resource_labels.contains_key(INITIAL_LABEL))
                && !self.initial_pools.values().any(|initial| initial.name == pool.name)
        })?;
        change("initialPools", (), &unclaimed.name, Call::DeletePool(unclaimed.name.clone()))
    }

    fn feature_changes(&self, cluster: &model::Cluster) -> [Option<Change>; 4] {
        let actual = Features::of(cluster);
        let addons = ClusterUpdate::new().set_desired_addons_config(self.addons_config());
        let shielding = model::ShieldedNodes::new().set_enabled(self.shielded_nodes);
        let identity = ClusterUpdate::new().set_desired_workload_identity_config(self.workload_identity_config());
        [
            change("addons", self.addons, actual.addons, addons),
            change("legacyAbac", self.legacy_abac, actual.legacy_abac, Call::LegacyAbac(self.legacy_abac)),
            change(
                "shieldedNodes",
                self.shielded_nodes,
                actual.shielded_nodes,
                ClusterUpdate::new().set_desired_shielded_nodes(shielding),
            ),
            change("workloadIdentity", self.workload_identity, actual.workload_identity, identity),
        ]
    }

    fn telemetry_changes(&self, cluster: &model::Cluster) -> [Option<Change>; 3] {
        let logging = cluster.logging_config.as_ref().and_then(|config| config.component_config.as_ref());
        let monitoring = cluster.monitoring_config.clone().unwrap_or_default();
        let has_prometheus = Features::of(cluster).managed_prometheus;
        let monitor = || ClusterUpdate::new().set_desired_monitoring_config(self.monitoring_config());
        [
            change(
                "logging",
                self.logging.iter().map(api_name).collect::<BTreeSet<_>>(),
                names(logging.map(|config| &config.enable_components)),
                ClusterUpdate::new().set_desired_logging_config(self.logging_config()),
            ),
            change(
                "monitoring",
                self.monitoring.iter().map(api_name).collect::<BTreeSet<_>>(),
                names(monitoring.component_config.as_ref().map(|config| &config.enable_components)),
                monitor(),
            ),
            change("managedPrometheus", self.managed_prometheus, has_prometheus, monitor()),
        ]
    }

    /// The add-on comes on before enforcement does, and goes off after it.
    fn policy_changes(&self, cluster: &model::Cluster) -> [Option<Change>; 2] {
        let addon = cluster.addons_config.as_ref().and_then(|addons| addons.network_policy_config.as_ref());
        let update = model::AddonsConfig::new().set_network_policy_config(self.policy_addon());
        let update = ClusterUpdate::new().set_desired_addons_config(update);
        let addon = change("calico.addon", self.calico, addon.is_some_and(|addon| !addon.disabled), update);
        let is_enforced = Features::of(cluster).calico;
        let enforcement =
            change("calico.enforcement", self.calico, is_enforced, Call::NetworkPolicy(self.network_policy()));
        if self.calico { [addon, enforcement] } else { [enforcement, addon] }
    }

    /// The channel goes first, as the new version may be on offer only there.
    fn version_changes(&self, cluster: &model::Cluster) -> Result<[Option<Change>; 2]> {
        let actual = cluster.release_channel.clone().unwrap_or_default().channel.to_string();
        let update = ClusterUpdate::new().set_desired_release_channel(self.channel());
        let channel = change("releaseChannel", self.channel().channel.to_string(), actual, update);

        let current = minor_of(&cluster.current_master_version)?;
        let next = KubernetesVersion::new(current.major, current.minor + 1);
        let call = ClusterUpdate::new().set_desired_master_version(next.to_string()).into();
        let version = below_floor(self.version, &cluster.current_master_version)?;
        Ok([channel, version.map(|difference| Change { difference, call })])
    }
}
