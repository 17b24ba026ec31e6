//! Finds everything with our labels or descriptions in a project.

use std::collections::HashMap;

use meshwright_provider::{ProviderError, Result, Services, Tagged};

use crate::clients::GoogleServices;
use crate::gke::{ENTRY_LABEL, OWNER_LABEL, location_path};
use crate::rest::{Rest, path_of, text};
use crate::{Scope, compute};

/// Those that we add to, in all regions.
const COLLECTIONS: [(&str, &str); 5] = [
    ("compute:network", "global/networks"),
    ("compute:firewall", "global/firewalls"),
    ("compute:subnetwork", "aggregated/subnetworks"),
    ("compute:router", "aggregated/routers"),
    ("compute:address", "aggregated/addresses"),
];

fn labelled(kind: &str, path: &str, labels: &HashMap<String, String>) -> Option<Tagged> {
    let label = |key| labels.get(key).map(String::as_str);
    Tagged::new(kind, path, label(OWNER_LABEL), label(ENTRY_LABEL))
}

pub async fn tagged_in_project(services: &Services, account: &str, project: &str) -> Result<Vec<Tagged>> {
    let everywhere = Scope { account: account.to_owned(), project: project.to_owned(), location: "-".to_owned() };
    let (api, mut found) = (services.gcp().api(&everywhere).await?, Vec::new());
    let list = || api.session.gke.list_clusters().set_parent(location_path(&everywhere)).send();
    let listed = api.read("clusters.list", list).await?;
    let listed = listed.ok_or_else(|| ProviderError::blocked("NOT_FOUND", "there is no such project"))?;
    if !listed.missing_zones.is_empty() {
        return Err(ProviderError::wait(format!(
            "GKE cannot list the clusters in {}",
            listed.missing_zones.join(", ")
        )));
    }
    for cluster in &listed.clusters {
        let path = format!("projects/{project}/locations/{}/clusters/{}", cluster.location, cluster.name);
        found.extend(labelled("container:cluster", &path, &cluster.resource_labels));
        for pool in &cluster.node_pools {
            let path = format!("{path}/nodePools/{}", pool.name);
            found
                .extend(pool.config.as_ref().and_then(|it| labelled("container:nodePool", &path, &it.resource_labels)));
        }
    }

    let rest = Rest::open(services, &everywhere).await?;
    for (kind, collection) in COLLECTIONS {
        for item in rest.list(&format!("projects/{project}/{collection}"), None).await? {
            let (owner, fingerprint) = compute::ownership_in(text(&item, "description")).unzip();
            found.extend(Tagged::new(kind, path_of(text(&item, "selfLink")), owner, fingerprint));
        }
    }
    Ok(found)
}
