//! What code that knows no cloud has to ask of the one that holds a cluster.

use async_trait::async_trait;
use meshwright_core::access::{AwsScope, ClusterAccess};
use meshwright_core::id::ObjectUid;
use secrecy::SecretString;

use crate::{Context, Result, Services};

/// The program implements it, with one arm for each platform.
#[async_trait]
pub trait Platforms: Send + Sync {
    /// A token for the API server, from the cluster's cloud. `None` for a cluster that is in none.
    async fn cluster_token(&self, services: &Services, cluster: &ClusterAccess) -> Result<Option<SecretString>>;

    async fn cluster_exists(&self, services: &Services, cluster: &ClusterAccess) -> Result<bool>;

    /// Whether a delete has to turn off the cloud's own deletion protection. Fails if it may not.
    async fn is_protected(&self, cx: &Context, cluster: &ClusterAccess) -> Result<bool>;

    async fn lift_protection(&self, cx: &Context, cluster: &ClusterAccess) -> Result<()>;

    /// The id of the AWS account to which the credentials for `scope` lead now.
    async fn aws_account_id(&self, services: &Services, scope: &AwsScope) -> Result<String>;

    /// Fails if the kubeconfig of an external cluster now leads to another one.
    async fn require_same_external_cluster(&self, services: &Services, cluster: ObjectUid) -> Result<()>;
}
