//! Puts the platforms' crates together. A new cloud is registered here.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use http::Extensions;
use meshwright_aws::AwsServices;
use meshwright_aws::eks::protection;
use meshwright_core::access::{AwsScope, ClusterAccess, Identity};
use meshwright_core::id::ObjectUid;
use meshwright_core::settings::Settings;
use meshwright_gcp::GoogleServices;
use meshwright_kube::ExternalCluster;
use meshwright_provider::budget::Budget;
use meshwright_provider::milestone::Milestone;
use meshwright_provider::{Catalog, Context, Platforms, Result, Services};
use meshwright_store::Store;
use secrecy::SecretString;

use crate::blueprint::upgrade::standby::Standby;

/// Every kind of resource that this release knows.
pub static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let mut catalog = Catalog::default();
    meshwright_aws::register(&mut catalog);
    meshwright_gcp::register(&mut catalog);
    meshwright_kube::register(&mut catalog);
    meshwright_istio::resources::register(&mut catalog);
    catalog.register::<Milestone>().register::<Standby>();
    catalog
});

pub fn services(settings: Settings, store: Store) -> Arc<Services> {
    let (budget, mut clients) = (Budget::new(&settings, &store), Extensions::new());
    clients.insert(Arc::new(meshwright_aws::Clients::new(&settings, budget.clone())));
    clients.insert(Arc::new(meshwright_gcp::Clients::new(&settings, budget)));
    clients.insert(Arc::new(meshwright_kube::Clients::new(&settings)));
    Services::new(settings, store, &CATALOG, Box::new(AllPlatforms), clients)
}

pub struct AllPlatforms;

#[async_trait]
impl Platforms for AllPlatforms {
    async fn cluster_token(&self, services: &Services, cluster: &ClusterAccess) -> Result<Option<SecretString>> {
        match &cluster.identity {
            Identity::Eks { scope, name } => services.aws().cluster_token(scope, name).await.map(Some),
            Identity::Gke { scope, .. } => services.gcp().access_token(scope).await.map(Some),
            Identity::External { .. } => Ok(None),
        }
    }

    async fn cluster_exists(&self, services: &Services, cluster: &ClusterAccess) -> Result<bool> {
        match &cluster.identity {
            Identity::Eks { scope, name } => services.aws().cluster_exists(scope, name, &cluster.endpoint).await,
            Identity::Gke { scope, name, id } => services.gcp().cluster_exists(scope, name, id).await,
            Identity::External { cluster } => ExternalCluster::is_registered(services, *cluster).await,
        }
    }

    async fn is_protected(&self, cx: &Context, cluster: &ClusterAccess) -> Result<bool> {
        match &cluster.identity {
            Identity::Eks { scope, name } => protection::is_in_the_way(cx, scope, name, Some(&cluster.endpoint)).await,
            Identity::Gke { .. } | Identity::External { .. } => Ok(false),
        }
    }

    async fn lift_protection(&self, cx: &Context, cluster: &ClusterAccess) -> Result<()> {
        match &cluster.identity {
            Identity::Eks { scope, name } => protection::turn_off(cx, scope, name).await,
            Identity::Gke { .. } | Identity::External { .. } => Ok(()),
        }
    }

    async fn aws_account_id(&self, services: &Services, scope: &AwsScope) -> Result<String> {
        services.aws().account_id(scope).await
    }

    async fn require_same_external_cluster(&self, services: &Services, cluster: ObjectUid) -> Result<()> {
        ExternalCluster::require_unchanged(services, cluster).await
    }
}
