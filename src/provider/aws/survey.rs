//! Questions that are put to AWS before anything is made. All are reads, and each is one call.
//!
//! Ids go in filters, because asking by id fails the whole call when one does not exist.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use aws_sdk_ec2::types::{Filter, ImageState, LocationType};
use aws_sdk_eks::types::VersionStatus;
use aws_sdk_kms::types::{KeySpec, KeyState, KeyUsageType};

use super::clients::Session;
use super::error::Answer;
use super::{Scope, Tags, ec2, eks, logs, owned, tags};
use crate::id::ObjectUid;
use crate::provider::{Result, Services};
use crate::spec::KubernetesVersion;

pub struct Survey<'a> {
    pub services: &'a Services,
    pub scope: Scope,
}

pub struct FoundCluster {
    pub owner: Option<String>,
    pub version: Option<KubernetesVersion>,
}

pub struct FoundSubnet {
    pub zone: String,
    pub is_default: bool,
    pub free_addresses: u32,
}

/// Sets of names, by name.
type Index = BTreeMap<String, BTreeSet<String>>;

fn any_of(name: &str, values: &BTreeSet<&str>) -> Filter {
    Filter::builder().name(name).set_values(Some(values.iter().map(|value| (*value).to_owned()).collect())).build()
}

fn owner(found: &Tags) -> Option<String> {
    found.get(tags::OWNER).cloned()
}

impl Survey<'_> {
    pub(super) async fn session(&self) -> Result<Arc<Session>> {
        Box::pin(self.services.aws.session(&self.scope)).await
    }

    async fn shared<T: Send + Sync + 'static>(
        &self,
        what: &str,
        ask: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        self.services.recent.answer(format!("AWS {:?}: {what}", self.scope), Box::pin(ask)).await
    }

    pub async fn versions(&self) -> Result<Arc<BTreeSet<KubernetesVersion>>> {
        self.shared("versions", async {
            let call = self.session().await?.eks.describe_cluster_versions();
            let listed = call.into_paginator().items().send().try_collect().await?;
            let offered = listed.iter().filter(|it| it.version_status() != Some(&VersionStatus::Unsupported));
            Ok(offered.filter_map(|it| it.cluster_version()?.parse().ok()).collect())
        })
        .await
    }

    /// Newest first.
    pub async fn addon_versions(&self, addon: &str, kubernetes: KubernetesVersion) -> Result<Arc<Vec<String>>> {
        self.shared(&format!("add-on {addon} for {kubernetes}"), async {
            let call = self.session().await?.eks.describe_addon_versions().addon_name(addon);
            let call = call.kubernetes_version(kubernetes.to_string());
            let listed = call.into_paginator().items().send().try_collect().await?;
            Ok(listed.iter().flat_map(|it| it.addon_versions()).map(|it| owned(it.addon_version())).collect())
        })
        .await
    }

    /// The zones that EKS takes, in the order in which they are chosen.
    pub async fn zones(&self) -> Result<Arc<Vec<String>>> {
        self.shared("zones", async { ec2::usable_zones(&self.session().await?.ec2).await }).await
    }

    /// The architectures of those of `types` that the region has.
    pub async fn architectures(&self, types: &BTreeSet<&str>) -> Result<Arc<Index>> {
        self.shared(&format!("architectures of {types:?}"), async {
            let call = self.session().await?.ec2.describe_instance_types().filters(any_of("instance-type", types));
            let listed = call.into_paginator().items().send().try_collect().await?;
            let entries = listed.iter().filter_map(|it| {
                let architectures = it.processor_info()?.supported_architectures().iter().map(ToString::to_string);
                Some((it.instance_type()?.to_string(), architectures.collect()))
            });
            Ok(entries.collect())
        })
        .await
    }

    /// The zones that offer each of `types`.
    pub async fn offerings(&self, types: &BTreeSet<&str>) -> Result<Arc<Index>> {
        self.shared(&format!("offerings of {types:?}"), async {
            let call = self.session().await?.ec2.describe_instance_type_offerings();
            let call = call.location_type(LocationType::AvailabilityZone).filters(any_of("instance-type", types));
            let mut zones = Index::new();
            for offer in call.into_paginator().items().send().try_collect().await? {
                let instance_type = owned(offer.instance_type().map(|it| it.as_str()));
                zones.entry(instance_type).or_default().extend(offer.location);
            }
            Ok(zones)
        })
        .await
    }

    pub async fn cluster(&self, name: &str) -> Result<Option<FoundCluster>> {
        Ok(eks::describe_cluster(&self.session().await?.eks, name).await?.map(|cluster| FoundCluster {
            owner: owner(&tags::from_map(cluster.tags())),
            version: cluster.version().and_then(|version| version.parse().ok()),
        }))
    }

    pub async fn is_log_group_taken(&self, name: &str, asker: ObjectUid) -> Result<bool> {
        let group = logs::find(&self.session().await?.logs, name).await?;
        Ok(group.is_some_and(|group| owner(&group.tags) != Some(asker.to_string())))
    }

    /// The id of the VPC with this id or, without one, of the default VPC.
    pub async fn vpc(&self, id: Option<&str>) -> Result<Option<String>> {
        let (name, value) = id.map_or(("is-default", "true"), |id| ("vpc-id", id));
        let answer = self.session().await?.ec2.describe_vpcs().filters(any_of(name, &[value].into())).send().await?;
        Ok(answer.vpcs().first().map(|vpc| owned(vpc.vpc_id())))
    }

    /// All of a VPC's subnets, by id.
    pub async fn subnets(&self, vpc: &str) -> Result<BTreeMap<String, FoundSubnet>> {
        let call = self.session().await?.ec2.describe_subnets().filters(any_of("vpc-id", &[vpc].into()));
        let listed = call.into_paginator().items().send().try_collect().await?;
        let entries = listed.iter().map(|subnet| {
            let found = FoundSubnet {
                zone: owned(subnet.availability_zone()),
                is_default: subnet.default_for_az() == Some(true),
                free_addresses: subnet.available_ip_address_count().unwrap_or_default().unsigned_abs(),
            };
            (owned(subnet.subnet_id()), found)
        });
        Ok(entries.collect())
    }

    /// The VPC of each of `ids` that exists.
    pub async fn security_groups(&self, ids: &BTreeSet<&str>) -> Result<BTreeMap<String, String>> {
        let call = self.session().await?.ec2.describe_security_groups().filters(any_of("group-id", ids));
        let listed = call.into_paginator().items().send().try_collect().await?;
        Ok(listed.iter().map(|group| (owned(group.group_id()), owned(group.vpc_id()))).collect())
    }

    /// Those of `names` that exist.
    pub async fn key_pairs(&self, names: &BTreeSet<&str>) -> Result<BTreeSet<String>> {
        let answer = self.session().await?.ec2.describe_key_pairs().filters(any_of("key-name", names)).send().await?;
        Ok(answer.key_pairs().iter().map(|pair| owned(pair.key_name())).collect())
    }

    /// The architecture of each of `ids` that can be launched.
    pub async fn images(&self, ids: &BTreeSet<&str>) -> Result<BTreeMap<String, String>> {
        let call = self.session().await?.ec2.describe_images().filters(any_of("image-id", ids));
        let answer = call.include_deprecated(true).send().await?;
        let usable = answer.images().iter().filter(|image| image.state() == Some(&ImageState::Available));
        Ok(usable.map(|image| (owned(image.image_id()), owned(image.architecture().map(|it| it.as_str())))).collect())
    }

    /// Why a KMS key cannot encrypt a cluster's data or disks.
    pub async fn key_problem(&self, arn: &str) -> Result<Option<String>> {
        let answer = self.session().await?.kms.describe_key().key_id(arn).send().await.optional()?;
        let Some(key) = answer.and_then(|answer| answer.key_metadata) else {
            return Ok(Some("does not exist".to_owned()));
        };
        let is_symmetric = key.key_spec() == Some(&KeySpec::SymmetricDefault)
            && key.key_usage() == Some(&KeyUsageType::EncryptDecrypt);
        Ok(match key.key_state() {
            _ if !is_symmetric => Some("is not a symmetric encryption key".to_owned()),
            Some(KeyState::Enabled) | None => None,
            Some(state) => Some(format!("is {state}, not Enabled")),
        })
    }
}
