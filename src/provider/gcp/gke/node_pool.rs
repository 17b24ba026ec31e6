//! A node pool. We own its bounds, never its live size.

use std::collections::BTreeMap;
use std::time::Duration;

use google_cloud_container_v1::model::{self, UpdateNodePoolRequest, node_pool::Status};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::cluster_settings::ownership;
use super::pool_settings::by_key_and_effect;
use super::{ENTRY_LABEL, INITIAL_LABEL, OWNER_LABEL, PoolSettings, below_floor, cluster_path, merged, minor_of};
use crate::graph::{Impact, Input, Role, Traits, outputs};
use crate::inventory::{Entry, EntryState};
use crate::provider::adoption;
use crate::provider::gcp::clients::Api;
use crate::provider::gcp::rest::{Rest, path_of};
use crate::provider::gcp::{Scope, operation};
use crate::provider::kube::{ClusterAccess, Nodes, drain};
use crate::provider::{Context, Difference, Failure, Health, Observed, Purpose, Resource, Result};
use crate::spec::{HumanDuration, KubernetesVersion};

const NAME_LIMIT: usize = 40;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodePool {
    pub scope: Scope,
    pub cluster: Input<String>,
    pub access: Input<ClusterAccess>,
    /// Whether it is there already, to be taken over.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    /// A pool that replaces another gets a suffix, as both exist for a while.
    pub name: String,
    /// A floor.
    pub version: Input<KubernetesVersion>,
    /// Whether nodes are to run this very minor, as opposed to the control plane's, when we make or upgrade them.
    pub holds_version: bool,
    pub delete_timeout: HumanDuration,
    #[serde(flatten)]
    pub settings: PoolSettings,
}

outputs! {
    pub struct NodePoolOutputs {
        name: String,
        /// When it was last changed.
        exact_version: String,
    }
}

/// The call that mends a difference.
enum Call {
    Autoscaling(model::NodePoolAutoscaling),
    Management,
    Update(Box<UpdateNodePoolRequest>),
    Upgrade,
}

impl Resource for NodePool {
    const TRAITS: Traits = Traits::new("gcp/gke-node-pool", Role::Owned)
        .immutable(&["scope", "cluster", "name", "hardware"])
        .rolling(&["version", "machineType", "imageType", "disk", "privateNodes", "workloadIdentity"])
        .volatile(&["exactVersion"])
        .impact(Impact::Rolling, Impact::Destructive)
        // The longest that a spec may ask for. Its own timeouts end a step sooner.
        .patience(Duration::from_hours(24));
    type Outputs = NodePoolOutputs;

    async fn observe(&self, cx: &Context) -> Result<Observed<NodePoolOutputs>> {
        if cx.purpose == Purpose::Remove && cx.is_deleting_object() {
            // It goes with its cluster, whose delete no disruption budget can hold up.
            return Ok(Observed::Absent);
        }
        let (api, path) = (self.scope.api(cx).await?, self.path(cx)?);
        if let Some(awaited) = super::in_progress(cx, &api, &path).await? {
            operation::limit_delete(cx, self.delete_timeout.0).await?;
            return Ok(Observed::found(path, Health::Busy(awaited)));
        }
        let Some(pool) = get(&api, &path).await? else { return Ok(Observed::Absent) };

        let label = |key: &str| pool.config.as_ref().and_then(|config| config.resource_labels.get(key).cloned());
        // A late call cannot bring an initial pool back without its cluster, so a deleted entry has no claim to one.
        let may_be_initial = cx.entry().state != EntryState::Gone && label(OWNER_LABEL) == Some(cx.owner().to_string());
        let made_with = label(INITIAL_LABEL).filter(|_| may_be_initial);
        // An adopted pool is ours by its name and its cluster, since relabelling a pool may replace its nodes.
        let Entry { id, state, was_ready, .. } = cx.entry().clone();
        let is_adopted =
            self.adopted && id.incarnation == 1 && state != EntryState::Gone && label(OWNER_LABEL).is_none();
        if is_adopted && !was_ready {
            let differences: Vec<_> = self.changes(cx, &pool)?.into_iter().map(|(difference, _)| difference).collect();
            adoption::take_over(cx, &format!("the node pool {path}"), &differences)?;
        }
        if !is_adopted && made_with.is_none() && label(ENTRY_LABEL) != Some(cx.fingerprint()) {
            return Ok(Observed::Foreign(format!("the node pool {path}")));
        }
        let is_outdated = !cx.entry().was_ready && made_with.is_some_and(|digest| digest != self.settings.digest());

        let situation = format!("the node pool is {}", pool.status);
        let health = match pool.status {
            Status::Running if is_outdated => {
                Health::Broken(Failure::blocked("Outdated", "its spec changed while it was made with the cluster"))
            }
            Status::Running => {
                Health::Ready(NodePoolOutputs { name: pool.name.clone(), exact_version: pool.version.clone() })
            }
            Status::Error | Status::RunningWithError => Health::Broken(super::ailment(situation, &pool.conditions)),
            _ => return Ok(Observed::found(path, Health::Busy(situation))),
        };
        let is_comparable = cx.purpose != Purpose::Remove && !pool.version.is_empty();
        let changes = if is_comparable { self.changes(cx, &pool)? } else { Vec::new() };
        Ok(Observed::found(path, health).with_differences(changes.into_iter().map(|(difference, _)| difference)))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let api = self.scope.api(cx).await?;
        let pool = self.settings.body(&self.cloud_name(cx), ownership(cx, ENTRY_LABEL, cx.fingerprint()));
        let nodes = self.settings.size_per_zone.starting(self.size_of_predecessor(cx, &api).await?);
        let pool = pool.set_version(self.version_to_run(&api).await?).set_initial_node_count(nodes.cast_signed());
        cx.checkpoint().await?;
        let call = api.session.gke.create_node_pool().set_parent(cluster_path(&self.scope, self.cluster.get()?));
        super::follow(cx, api.mutate("nodePools.create", call.set_node_pool(pool).send()).await?).await?;
        Ok(Some(self.path(cx)?))
    }

    async fn update(&self, cx: &Context, path: &str, _differences: &[Difference]) -> Result<()> {
        let api = self.scope.api(cx).await?;
        let pool = get(&api, path).await?.ok_or_else(|| Failure::wait("waiting for GKE to list the node pool"))?;
        let Some((_, call)) = self.changes(cx, &pool)?.into_iter().next() else { return Ok(()) };
        let gke = &api.session.gke;
        let request = match call {
            Call::Autoscaling(autoscaling) => {
                let call = gke.set_node_pool_autoscaling().set_name(path).set_autoscaling(autoscaling);
                cx.checkpoint().await?;
                return super::follow(cx, api.mutate("nodePools.setAutoscaling", call.send()).await?).await;
            }
            Call::Management => {
                let call = gke.set_node_pool_management().set_name(path).set_management(self.settings.management());
                cx.checkpoint().await?;
                return super::follow(cx, api.mutate("nodePools.setManagement", call.send()).await?).await;
            }
            Call::Update(request) => *request,
            Call::Upgrade => UpdateNodePoolRequest::new().set_node_version(self.version_to_run(&api).await?),
        };
        let call = gke.update_node_pool().with_request(request.set_name(path));
        cx.checkpoint().await?;
        super::follow(cx, api.mutate("nodePools.update", call.send()).await?).await
    }

    /// GKE drains the nodes first.
    async fn delete(&self, cx: &Context, path: &str) -> Result<()> {
        // GKE drains too, but overrides a disruption budget after an hour. It will have to do if the API is silent.
        let nodes = Nodes::labelled(format!("cloud.google.com/gke-nodepool={}", self.cloud_name(cx)));
        match drain::drain_before_removal(cx, self.access.get()?, &nodes).await {
            Err(failure) if failure.code == "ClusterUnreachable" => cx.checkpoint().await?,
            drained => drained?,
        }
        let api = self.scope.api(cx).await?;
        let call = api.session.gke.delete_node_pool().set_name(path);
        super::follow_delete(cx, api.mutate("nodePools.delete", call.send()).await).await
    }
}

async fn get(api: &Api<'_>, path: &str) -> Result<Option<model::NodePool>> {
    api.read("nodePools.get", || api.session.gke.get_node_pool().set_name(path).send()).await
}

impl NodePool {
    fn cloud_name(&self, cx: &Context) -> String {
        cx.plain_name(&self.name, NAME_LIMIT)
    }

    fn path(&self, cx: &Context) -> Result<String> {
        Ok(format!("{}/nodePools/{}", cluster_path(&self.scope, self.cluster.get()?), self.cloud_name(cx)))
    }

    /// Per zone, and rounded up. Only a pool's instance groups tell its live size.
    async fn size_of_predecessor(&self, cx: &Context, api: &Api<'_>) -> Result<Option<u32>> {
        let Some(outputs) = cx.predecessor_outputs::<NodePoolOutputs>().await? else { return Ok(None) };
        let path = format!("{}/nodePools/{}", cluster_path(&self.scope, self.cluster.get()?), outputs.name);
        let Some(pool) = get(api, &path).await? else { return Ok(None) };
        let (compute, mut nodes) = (Rest::open(&cx.services, &self.scope).await?, 0_u64);
        for link in &pool.instance_group_urls {
            nodes += compute.get(path_of(link)).await?.and_then(|group| group["targetSize"].as_u64()).unwrap_or(0);
        }
        Ok(u32::try_from(nodes.div_ceil(pool.locations.len().max(1) as u64)).ok())
    }

    /// Nodes must not lead the control plane, as the newest patch of its own minor might.
    async fn version_to_run(&self, api: &Api<'_>) -> Result<String> {
        let control_plane = super::existing_cluster(api, self.cluster.get()?).await?.current_master_version;
        let own = *self.version.get()?;
        let trails = self.holds_version && own < minor_of(&control_plane)?;
        Ok(if trails { own.to_string() } else { control_plane })
    }

    /// What differs, in the order in which to mend it: what replaces no node goes first.
    fn changes(&self, cx: &Context, pool: &model::NodePool) -> Result<Vec<(Difference, Call)>> {
        let (wanted, config) = (&self.settings, pool.config.clone().unwrap_or_default());
        let autoscaling = pool.autoscaling.clone().unwrap_or_default();
        let bounds = autoscaling.enabled.then_some([autoscaling.min_node_count, autoscaling.max_node_count]);
        let (size, fixed) = (wanted.size_per_zone, pool.initial_node_count.max(1).cast_unsigned());
        let is_as_found = self.adopted && bounds.is_none() && [size.min, size.max] == [fixed, fixed];
        let bounds = Difference::between("sizePerZone", [size.min, size.max], bounds).filter(|_| !is_as_found);
        let flags = |it: model::NodeManagement| json!({ "autoRepair": it.auto_repair, "autoUpgrade": it.auto_upgrade });
        let management = pool.management.clone().unwrap_or_default();
        let management = Difference::between("management", flags(wanted.management()), flags(management));

        let updates = self.marking_updates(cx, &config).into_iter().chain(self.rolling_updates(pool, &config));
        let changes = [(bounds, Call::Autoscaling(wanted.bounded(autoscaling))), (management, Call::Management)]
            .into_iter()
            .chain(updates.map(|(difference, request)| (difference, Call::Update(Box::new(request)))))
            .chain([(below_floor(*self.version.get()?, &pool.version)?, Call::Upgrade)]);
        Ok(changes.filter_map(|(difference, call)| Some((difference?, call))).collect())
    }

    fn marking_updates(
        &self,
        cx: &Context,
        config: &model::NodeConfig,
    ) -> [(Option<Difference>, UpdateNodePoolRequest); 3] {
        let earlier: Vec<_> = cx.earlier::<Self>().into_iter().map(|pool| pool.settings).collect();
        let wanted = &self.settings;

        let actual_labels: BTreeMap<_, _> = config.labels.clone().into_iter().collect();
        let labels = merged(wanted.labels.clone(), earlier.iter().map(|it| it.labels.clone()), actual_labels.clone());
        let actual_taints = by_key_and_effect(config.taints.clone());
        let taints = merged(wanted.taints(), earlier.iter().map(PoolSettings::taints), actual_taints.clone());
        let values = |taints: &BTreeMap<String, model::NodeTaint>| -> BTreeMap<_, _> {
            taints.iter().map(|(key, taint)| (key.clone(), taint.value.clone())).collect()
        };
        let actual_tags = as_keys(&config.tags);
        let tags = merged(
            as_keys(&wanted.network_tags),
            earlier.iter().map(|it| as_keys(&it.network_tags)),
            actual_tags.clone(),
        );
        let (tags, actual_tags): (Vec<_>, Vec<_>) = (tags.into_keys().collect(), actual_tags.into_keys().collect());

        let request = UpdateNodePoolRequest::new;
        [
            (
                Difference::between("labels", &labels, actual_labels),
                request().set_labels(model::NodeLabels::new().set_labels(labels)),
            ),
            (
                Difference::between("taints", values(&taints), values(&actual_taints)),
                request().set_taints(model::NodeTaints::new().set_taints(taints.into_values())),
            ),
            (
                Difference::between("networkTags", &tags, actual_tags),
                request().set_tags(model::NetworkTags::new().set_tags(tags)),
            ),
        ]
    }

    fn rolling_updates(
        &self,
        pool: &model::NodePool,
        config: &model::NodeConfig,
    ) -> [(Option<Difference>, UpdateNodePoolRequest); 4] {
        let wanted = &self.settings;
        // GKE takes these together, and so replaces the nodes only once.
        let machine = |machine_type: &str, disk_type: &str, size: i32| json!({ "machineType": machine_type, "disk": { "type": disk_type, "sizeGb": size } });
        let wanted_machine = machine(&wanted.machine_type, &wanted.disk.disk_type, wanted.disk.size_gb.into());
        let actual_machine = machine(&config.machine_type, &config.disk_type, config.disk_size_gb);
        let is_private = pool.network_config.as_ref().and_then(|network| network.enable_private_nodes);
        let metadata_server = config.workload_metadata_config.as_ref().map(|server| &server.mode);
        let has_identity = metadata_server == Some(&model::workload_metadata_config::Mode::GkeMetadata);

        let request = UpdateNodePoolRequest::new;
        [
            (
                Difference::between("machine", wanted_machine, actual_machine),
                (request().set_machine_type(&wanted.machine_type))
                    .set_disk_type(&wanted.disk.disk_type)
                    .set_disk_size_gb(wanted.disk.size_gb),
            ),
            (
                Difference::between("imageType", wanted.image(), config.image_type.to_uppercase()),
                request().set_image_type(wanted.image()),
            ),
            (
                Difference::between("privateNodes", wanted.private_nodes, is_private.unwrap_or_default()),
                request().set_node_network_config(
                    model::NodeNetworkConfig::new().set_enable_private_nodes(wanted.private_nodes),
                ),
            ),
            (
                Difference::between("workloadIdentity", wanted.workload_identity, has_identity),
                request().set_workload_metadata_config(wanted.metadata_server()),
            ),
        ]
    }
}

fn as_keys<'a>(tags: impl IntoIterator<Item = &'a String>) -> BTreeMap<String, ()> {
    tags.into_iter().map(|tag| (tag.clone(), ())).collect()
}
