//! Questions that are put to Google Cloud before anything is made. All are reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::rest::{Rest, list, path_of, text};
use super::{Scope, gke};
use crate::provider::{Result, Services};
use crate::spec::gke::ReleaseChannel;
use crate::spec::{Cidr, KubernetesVersion};

pub struct Survey<'a> {
    pub services: &'a Services,
    pub scope: Scope,
}

pub struct FoundCluster {
    pub owner: Option<String>,
    pub version: Option<KubernetesVersion>,
}

pub struct Versions {
    pub control_plane: BTreeSet<KubernetesVersion>,
    pub nodes: BTreeSet<KubernetesVersion>,
}

pub struct FoundSubnet {
    pub name: String,
    pub region: String,
    pub primary: Cidr,
    pub secondary: BTreeMap<String, Cidr>,
}

impl FoundSubnet {
    fn of(subnet: &Value) -> Option<Self> {
        let range = |holder: &Value| text(holder, "ipCidrRange").parse().ok();
        let secondary = list(subnet, "secondaryIpRanges").iter();
        Some(Self {
            name: text(subnet, "name").to_owned(),
            region: last_segment(text(subnet, "region")).to_owned(),
            primary: range(subnet)?,
            secondary: secondary.filter_map(|it| Some((text(it, "rangeName").to_owned(), range(it)?))).collect(),
        })
    }

    /// Whether GKE made it for that cluster's private endpoint, which it does as soon as the create begins.
    pub fn is_for_endpoint_of(&self, cluster: &str) -> bool {
        self.name.starts_with(&format!("gke-{cluster}-")) && self.name.ends_with("-pe-subnet")
    }
}

fn last_segment(link: &str) -> &str {
    link.rsplit('/').next().unwrap_or(link)
}

fn minors(versions: &[String]) -> BTreeSet<KubernetesVersion> {
    versions.iter().filter_map(|version| KubernetesVersion::of_release(version)).collect()
}

impl Survey<'_> {
    async fn rest(&self) -> Result<Rest<'_>> {
        Rest::open(self.services, &self.scope).await
    }

    async fn shared<T: Send + Sync + 'static>(
        &self,
        what: &str,
        ask: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        self.services.recent.answer(format!("Google {:?}: {what}", self.scope), Box::pin(ask)).await
    }

    /// The zones of the location: none if there is no such region or zone.
    pub async fn zones(&self) -> Result<Arc<Vec<String>>> {
        let Scope { project, location, .. } = &self.scope;
        self.shared("zones", async {
            // Listed, as Compute Engine calls an unknown region's name an invalid request.
            let regions = self.rest().await?.list(&format!("projects/{project}/regions"), None).await?;
            let region = regions.iter().filter(|region| text(region, "name") == self.scope.region());
            let zones = region.flat_map(|region| list(region, "zones")).filter_map(Value::as_str).map(last_segment);
            Ok(zones.filter(|zone| zone.starts_with(location)).map(str::to_owned).collect())
        })
        .await
    }

    pub async fn versions(&self, channel: ReleaseChannel) -> Result<Versions> {
        let config = self.shared("server config", async {
            let (api, name) = (self.services.gcp.api(&self.scope).await?, gke::location_path(&self.scope));
            let get = || api.session.gke.get_server_config().set_name(&name).send();
            Ok(api.read("getServerConfig", get).await?.unwrap_or_default())
        });
        let (config, name) = (config.await?, gke::api_name(channel));
        let of_channel = config.channels.iter().filter(|it| it.channel.name() == Some(&name));
        let control_plane = match channel {
            ReleaseChannel::None => minors(&config.valid_master_versions),
            _ => of_channel.flat_map(|it| minors(&it.valid_versions)).collect(),
        };
        Ok(Versions { nodes: &minors(&config.valid_node_versions) | &control_plane, control_plane })
    }

    pub async fn has_machine_type(&self, zone: &str, name: &str) -> Result<bool> {
        let path = format!("projects/{}/zones/{zone}/machineTypes/{name}", self.scope.project);
        let found = self.shared(&path, async { Ok(self.rest().await?.get(&path).await?.is_some()) });
        Ok(*found.await?)
    }

    pub async fn cluster(&self, name: &str) -> Result<Option<FoundCluster>> {
        let found = gke::get_cluster(&self.services.gcp.api(&self.scope).await?, name).await?;
        Ok(found.map(|mut cluster| FoundCluster {
            owner: cluster.resource_labels.remove(gke::OWNER_LABEL),
            version: KubernetesVersion::of_release(&cluster.current_master_version),
        }))
    }

    /// A network's subnets in all regions, or `None` if there is no such network.
    pub async fn subnets(&self, project: &str, network: &str) -> Result<Option<Vec<FoundSubnet>>> {
        let (rest, network) = (self.rest().await?, format!("projects/{project}/global/networks/{network}"));
        let everywhere = format!("projects/{project}/aggregated/subnetworks");
        let (found, all) = tokio::try_join!(rest.get(&network), rest.list(&everywhere, None))?;
        let inside = all.iter().filter(|subnet| path_of(text(subnet, "network")) == network);
        Ok(found.map(|_| inside.filter_map(FoundSubnet::of).collect()))
    }
}
