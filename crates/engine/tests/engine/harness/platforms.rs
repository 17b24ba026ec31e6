//! The scripted resources are in no account and no cluster, so nothing is ever asked of a platform.

use async_trait::async_trait;
use meshwright_core::access::{AwsScope, ClusterAccess};
use meshwright_core::id::ObjectUid;
use meshwright_provider::{Context, Platforms, Result, Services};
use secrecy::SecretString;

pub struct NoPlatforms;

#[async_trait]
impl Platforms for NoPlatforms {
    async fn cluster_token(&self, _: &Services, _: &ClusterAccess) -> Result<Option<SecretString>> {
        unreachable!()
    }

    async fn cluster_exists(&self, _: &Services, _: &ClusterAccess) -> Result<bool> {
        unreachable!()
    }

    async fn is_protected(&self, _: &Context, _: &ClusterAccess) -> Result<bool> {
        unreachable!()
    }

    async fn lift_protection(&self, _: &Context, _: &ClusterAccess) -> Result<()> {
        unreachable!()
    }

    async fn aws_account_id(&self, _: &Services, _: &AwsScope) -> Result<String> {
        unreachable!()
    }

    async fn require_same_external_cluster(&self, _: &Services, _: ObjectUid) -> Result<()> {
        unreachable!()
    }
}
