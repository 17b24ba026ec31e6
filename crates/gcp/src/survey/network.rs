//! The user's networks, and the ranges that are taken in them.

use std::collections::BTreeMap;

use meshwright_provider::Result;
use meshwright_spec::Cidr;
use serde_json::Value;

use super::{Survey, last_segment};
use crate::rest::{list, path_of, text};

pub struct FoundNetwork {
    path: String,
    /// In all regions.
    pub subnets: Vec<FoundSubnet>,
    /// The paths of the networks that it exchanges its subnets' routes with.
    pub peers: Vec<String>,
}

pub struct FoundSubnet {
    pub name: String,
    pub region: String,
    pub primary: Cidr,
    pub secondary: BTreeMap<String, Cidr>,
    /// What it is set aside for, if machines cannot be in it.
    pub reserved_for: Option<String>,
}

const RESERVED_PURPOSES: [&str; 6] = [
    "GLOBAL_MANAGED_PROXY",
    "INTERNAL_HTTPS_LOAD_BALANCER",
    "PEER_MIGRATION",
    "PRIVATE_NAT",
    "PRIVATE_SERVICE_CONNECT",
    "REGIONAL_MANAGED_PROXY",
];

impl FoundSubnet {
    fn of(subnet: &Value) -> Option<Self> {
        let range = |holder: &Value| text(holder, "ipCidrRange").parse().ok();
        let secondary = list(subnet, "secondaryIpRanges").iter();
        Some(Self {
            name: text(subnet, "name").to_owned(),
            region: last_segment(text(subnet, "region")).to_owned(),
            primary: range(subnet)?,
            secondary: secondary.filter_map(|it| Some((text(it, "rangeName").to_owned(), range(it)?))).collect(),
            reserved_for: subnet["purpose"].as_str().filter(|it| RESERVED_PURPOSES.contains(it)).map(str::to_owned),
        })
    }

    pub fn ranges(&self) -> impl Iterator<Item = Cidr> {
        self.secondary.values().copied().chain([self.primary])
    }

    /// Whether GKE made it for that cluster's private endpoint, which it does as soon as the create begins.
    pub fn is_for_endpoint_of(&self, cluster: &str) -> bool {
        let id = self.name.strip_prefix(&format!("gke-{cluster}-")).and_then(|rest| rest.strip_suffix("-pe-subnet"));
        id.is_some_and(|id| !id.contains('-'))
    }
}

fn project_in(path: &str) -> &str {
    path.split('/').nth(1).unwrap_or_default()
}

impl Survey<'_> {
    /// `path` starts with `projects/`.
    pub async fn network(&self, path: &str) -> Result<Option<FoundNetwork>> {
        let (rest, everywhere) = (self.rest().await?, format!("projects/{}/aggregated/subnetworks", project_in(path)));
        let (found, all) = tokio::try_join!(rest.get(path), rest.list(&everywhere, None))?;
        Ok(found.map(|network| {
            let inside = all.iter().filter(|subnet| path_of(text(subnet, "network")) == path);
            // The networks of private services are Google's, and lie within the allocated ranges.
            let peerings = list(&network, "peerings").iter().filter(|it| text(it, "state") == "ACTIVE");
            let peers =
                peerings.map(|it| path_of(text(it, "network"))).filter(|it| !it.ends_with("/servicenetworking"));
            FoundNetwork {
                path: path.to_owned(),
                subnets: inside.filter_map(FoundSubnet::of).collect(),
                peers: peers.map(str::to_owned).collect(),
            }
        }))
    }

    /// The ranges of a network that are allocated to private services, such as Cloud SQL, with their names.
    pub async fn allocated_ranges(&self, network: &FoundNetwork) -> Result<Vec<(String, Cidr)>> {
        let path = format!("projects/{}/global/addresses", project_in(&network.path));
        let all = self.rest().await?.list(&path, None).await?;
        let range = |it: &Value| {
            let cidr = format!("{}/{}", text(it, "address"), it["prefixLength"].as_u64()?).parse().ok()?;
            Some((text(it, "name").to_owned(), cidr))
        };
        Ok(all.iter().filter(|it| path_of(text(it, "network")) == network.path).filter_map(range).collect())
    }

    /// The Shared VPC host project that the project is attached to.
    pub async fn host_project(&self) -> Result<Option<String>> {
        let host = self.rest().await?.get(&format!("projects/{}/getXpnHost", self.scope.project)).await?;
        Ok(host.and_then(|host| host["name"].as_str().map(str::to_owned)))
    }
}
