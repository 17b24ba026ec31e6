//! Reads a running cluster into a spec, for adopting it.

use std::collections::{BTreeMap, HashMap};

use google_cloud_container_v1::model;
use serde_json::{Value, json};

use super::cluster_settings::Features;
use super::{Endpoint, OWNER_LABEL, get_cluster, minor_of};
use crate::provider::adoption::{Reading, tidied};
use crate::provider::gcp::{Clients, Scope};
use crate::provider::{Failure, Result};

impl Clients {
    pub async fn read_cluster(&self, scope: &Scope, name: &str) -> Result<Option<Reading>> {
        let Some(cluster) = get_cluster(&self.api(scope).await?, name).await? else { return Ok(None) };
        if let Some(owner) = cluster.resource_labels.get(OWNER_LABEL) {
            let message = format!("it belongs to the object {owner}; if that is gone, remove its labels meshwright-*");
            return Err(Failure::fatal("AlreadyOwned", message));
        }
        if cluster.autopilot.as_ref().is_some_and(|autopilot| autopilot.enabled) {
            return Err(Failure::fatal("Autopilot", "it is an Autopilot cluster, whose nodes are Google's"));
        }

        let version = minor_of(&cluster.current_master_version)?;
        let (mut pools, mut warnings) = (BTreeMap::new(), Vec::new());
        for pool in &cluster.node_pools {
            match unsupported(pool) {
                Some(reason) => warnings.push(format!("the node pool {} stays yours, as {reason}", pool.name)),
                None => drop(pools.insert(&pool.name, node_pool(pool, minor_of(&pool.version)? < version)?)),
            }
        }
        let mut gke = settings(&cluster);
        gke["project"] = json!(scope.project);
        gke["location"] = json!(scope.location);
        gke["network"] = json!({ "existing": network(&cluster, scope) });
        gke["adopted"] = json!({ "id": cluster.id, "nodePools": pools.keys().collect::<Vec<_>>() });
        gke["nodePools"] = json!(pools);
        let spec = json!({ "version": version, "tags": without_googles(&cluster.resource_labels), "gke": gke });
        Ok(Some(Reading { spec: tidied(spec, &["components"]), warnings }))
    }
}

fn text(value: &str) -> Option<&str> {
    Some(value).filter(|value| !value.is_empty())
}

fn without_googles(labels: &HashMap<String, String>) -> BTreeMap<&String, &String> {
    let is_googles = |key: &str| key.starts_with("goog-") || key == "disable-legacy-endpoints";
    labels.iter().filter(|(key, _)| !is_googles(key)).collect()
}

fn network(cluster: &model::Cluster, scope: &Scope) -> Value {
    let ranges = cluster.ip_allocation_policy.clone().unwrap_or_default();
    let path = cluster.network_config.as_ref().map(|config| config.network.as_str()).unwrap_or_default();
    json!({
        "project": path.split('/').nth(1).filter(|host| *host != scope.project),
        "network": cluster.network,
        "subnetwork": cluster.subnetwork,
        "podRange": text(&ranges.cluster_secondary_range_name),
        "serviceRange": text(&ranges.services_secondary_range_name),
    })
}

fn settings(cluster: &model::Cluster) -> Value {
    let network = cluster.network_config.clone().unwrap_or_default();
    let features = Features::of(cluster);
    let policy = match features.calico {
        _ if network.datapath_provider == model::DatapathProvider::AdvancedDatapath => "dataplaneV2",
        true => "calico",
        false => "none",
    };
    let channel = cluster.release_channel.clone().unwrap_or_default().channel;
    let endpoint = Endpoint::of(cluster);
    let authorized: BTreeMap<_, _> = endpoint
        .authorized
        .into_iter()
        .flatten()
        .zip(1..)
        .map(|((range, _), n)| (format!("range-{n}"), range))
        .collect();
    let logging = cluster.logging_config.clone().and_then(|config| config.component_config).unwrap_or_default();
    let monitoring = cluster.monitoring_config.clone().unwrap_or_default();
    let metrics = monitoring.component_config.unwrap_or_default().enable_components;
    let window =
        cluster.maintenance_policy.as_ref().and_then(|policy| policy.window.as_ref()?.daily_maintenance_window());
    json!({
        "description": text(&cluster.description),
        "releaseChannel": if channel.value() == Some(0) { "none".to_owned() } else { channel.to_string() },
        "privateNodes": features.private_nodes,
        "privateEndpoint": !endpoint.public,
        "controlPlaneCidr": cluster.private_cluster_config.as_ref().and_then(|it| text(&it.master_ipv4_cidr_block)),
        "authorizedNetworks": authorized,
        "maxPodsPerNode": cluster.default_max_pods_constraint.as_ref().map(|most| most.max_pods_per_node),
        "shieldedNodes": features.shielded_nodes,
        "legacyAbac": features.legacy_abac,
        "workloadIdentity": features.workload_identity,
        "networkPolicy": policy,
        "addons": features.addons,
        "logging": { "components": logging.enable_components.iter().map(ToString::to_string).collect::<Vec<_>>() },
        "monitoring": {
            "components": metrics.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "managedPrometheus": features.managed_prometheus,
        },
        "maintenance": { "dailyStart": window.map(|daily| &daily.start_time) },
    })
}

fn unsupported(pool: &model::NodePool) -> Option<String> {
    let image = pool.config.as_ref().map(|config| config.image_type.to_uppercase()).unwrap_or_default();
    let autoscaling = pool.autoscaling.clone().unwrap_or_default();
    if !["COS_CONTAINERD", "UBUNTU_CONTAINERD"].contains(&image.as_str()) {
        Some(format!("its image type is {image}"))
    } else if autoscaling.autoprovisioned || autoscaling.total_max_node_count > 0 {
        Some("its size is not set per zone".to_owned())
    } else {
        (pool.status != model::node_pool::Status::Running).then(|| format!("it is {}", pool.status))
    }
}

fn node_pool(pool: &model::NodePool, trails: bool) -> Result<Value> {
    let (config, management) = (pool.config.clone().unwrap_or_default(), pool.management.clone().unwrap_or_default());
    let fixed = pool.initial_node_count.max(1);
    let (min, max) = pool
        .autoscaling
        .as_ref()
        .filter(|it| it.enabled)
        .map_or((fixed, fixed), |it| (it.min_node_count, it.max_node_count));
    let capacity = [(config.spot, "spot"), (config.preemptible, "preemptible")].into_iter().find(|(is, _)| *is);
    let taints = config
        .taints
        .iter()
        .map(|it| tidied(json!({ "key": it.key, "value": text(&it.value), "effect": it.effect.to_string() }), &[]));
    let accelerators =
        config.accelerators.iter().map(|it| json!({ "type": it.accelerator_type, "count": it.accelerator_count }));
    Ok(json!({
        "machineType": config.machine_type,
        "sizePerZone": { "min": min, "max": max },
        "version": trails.then(|| minor_of(&pool.version)).transpose()?,
        "capacity": capacity.map(|(_, name)| name),
        "imageType": config.image_type,
        "minCpuPlatform": text(&config.min_cpu_platform),
        "disk": { "sizeGb": config.disk_size_gb, "type": config.disk_type },
        "localSsdCount": config.local_ssd_count,
        "accelerators": accelerators.collect::<Vec<_>>(),
        "serviceAccount": text(&config.service_account).filter(|account| *account != "default"),
        "oauthScopes": config.oauth_scopes,
        "labels": config.labels,
        "taints": taints.collect::<Vec<_>>(),
        "networkTags": config.tags,
        "metadata": without_googles(&config.metadata),
        "maxPodsPerNode": pool.max_pods_constraint.as_ref().map(|most| most.max_pods_per_node),
        "secureBoot": config.shielded_instance_config.as_ref().is_some_and(|shield| shield.enable_secure_boot),
        "autoRepair": management.auto_repair,
        "autoUpgrade": management.auto_upgrade,
    }))
}
