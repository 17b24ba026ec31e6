//! A Fargate profile. EKS changes nothing of one but its tags, and works on one per cluster at a time.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_sdk_eks::types::{self, FargateProfileSelector, FargateProfileStatus};
use meshwright_core::graph::rule::Rule;
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits, rule};
use meshwright_core::inventory::Difference;
use meshwright_core::outputs;
use meshwright_provider::{Context, Health, Marks, Observed, Resource, Result};
use meshwright_spec::eks::FargateSelector;
use serde::{Deserialize, Serialize};

use super::{CLUSTER_BUSY, Issues, retag};
use crate::clients::ScopeClients;
use crate::error::Answer;
use crate::unknown::is_unknown;
use crate::{Scope, Tags, owned, required, tags, unknown};

pub(super) const NAME_LIMIT: usize = 63;

#[derive(Debug, Serialize, Deserialize)]
pub struct FargateProfile {
    pub scope: Scope,
    pub cluster: Input<String>,
    /// A profile that replaces another gets a suffix, as both exist for a while.
    pub name: String,
    pub role: Input<String>,
    pub subnets: Input<Vec<String>>,
    pub selectors: Vec<FargateSelector>,
    /// Whether it is there already, to be taken over.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    pub tags: Tags,
}

outputs! {
    pub struct FargateProfileOutputs {
        name: String,
        arn: String,
    }
}

impl ResourceKind for FargateProfile {
    const TRAITS: Traits = Traits::new("aws/eks-fargate-profile", Role::Owned)
        .immutable(&["scope", "cluster", "name", "role", "subnets", "selectors"])
        .harmless(&["adopted", "tags"])
        .rules(&[Rule::destructive("selectors", rule::reduced, "pods that no selector matches any more are stopped")])
        .impact(Impact::Rolling, Impact::Destructive)
        .on_removal("the pods that it runs are stopped")
        .timeout(Duration::from_hours(1));
    type Outputs = FargateProfileOutputs;
}

impl Resource for FargateProfile {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<FargateProfileOutputs>> {
        let (cluster, name) = (self.cluster.get()?, cx.plain_name(&self.name, NAME_LIMIT));
        let call = self.scope.eks(cx).await?.describe_fargate_profile().cluster_name(cluster);
        let found = call.fargate_profile_name(&name).send().await.optional()?;
        let Some(profile) = found.and_then(|answer| answer.fargate_profile) else { return Ok(Observed::Absent) };
        let actual_tags = tags::from_map(profile.tags());
        let arn = required(profile.fargate_profile_arn(), "Fargate profile's ARN")?;
        if !tags::are_ours(cx, &actual_tags) {
            let which = (arn.clone(), format!("Fargate profile {name} of cluster {cluster}"));
            let compare =
                || Ok((health(cx, &profile, FargateProfileOutputs { name, arn }), self.differences(&profile)?));
            return tags::not_yet_ours(cx, self.adopted, which, (&self.tags, &actual_tags), compare);
        }
        Ok(Observed::found(arn.clone(), health(cx, &profile, FargateProfileOutputs { name, arn }))
            .with_differences(tags::differences(cx, &self.tags, &actual_tags)))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let selectors = self.selectors.iter().map(|FargateSelector { namespace, labels }| {
            let labels = (!labels.is_empty()).then(|| labels.clone().into_iter().collect());
            FargateProfileSelector::builder().namespace(namespace).set_labels(labels).build()
        });
        let call = (self.scope.eks(cx).await?.create_fargate_profile())
            .cluster_name(self.cluster.get()?)
            .fargate_profile_name(cx.plain_name(&self.name, NAME_LIMIT))
            .pod_execution_role_arn(self.role.get()?)
            .set_subnets(Some(self.subnets.get()?.clone()))
            .set_selectors(Some(selectors.collect()))
            .client_request_token(cx.client_token("create"))
            .set_tags(Some(tags::with_ownership(cx, &self.tags)));
        let answer = call.send().await.wait_until_visible(cx, &["Misconfigured PodExecutionRole Trust Policy"]);
        Ok(answer.wait_on(&[CLUSTER_BUSY])?.fargate_profile.and_then(|profile| profile.fargate_profile_arn))
    }

    async fn update(&self, cx: &Context, arn: &str, differences: &[Difference]) -> Result<()> {
        retag(cx, &self.scope.eks(cx).await?, arn, differences).await
    }

    async fn delete(&self, cx: &Context, _arn: &str) -> Result<()> {
        let call = self.scope.eks(cx).await?.delete_fargate_profile().cluster_name(self.cluster.get()?);
        call.fargate_profile_name(cx.plain_name(&self.name, NAME_LIMIT)).send().await.optional().map(drop)
    }

    async fn unmark(&self, cx: &Context, arn: &str) -> Result<()> {
        super::marks::unmark(cx, &self.scope, arn).await
    }
}

impl FargateProfile {
    fn differences(&self, profile: &types::FargateProfile) -> Result<Vec<Difference>> {
        let subnets = BTreeSet::from_iter(self.subnets.get()?);
        let differences = [
            Difference::between("role", self.role.get()?, profile.pod_execution_role_arn()),
            Difference::between("subnets", subnets, BTreeSet::from_iter(profile.subnets())),
            Difference::between("selectors", BTreeSet::from_iter(&self.selectors), selectors(profile)),
        ];
        Ok(differences.into_iter().flatten().collect())
    }
}

pub(super) fn selectors(profile: &types::FargateProfile) -> BTreeSet<FargateSelector> {
    let selector = |found: &FargateProfileSelector| FargateSelector {
        namespace: owned(found.namespace()),
        labels: tags::from_map(found.labels()),
    };
    profile.selectors().iter().map(selector).collect()
}

fn health(
    cx: &Context,
    profile: &types::FargateProfile,
    outputs: FargateProfileOutputs,
) -> Health<FargateProfileOutputs> {
    let name = &outputs.name;
    match profile.status() {
        Some(FargateProfileStatus::Active) => Health::Ready(outputs),
        Some(status @ (FargateProfileStatus::CreateFailed | FargateProfileStatus::DeleteFailed)) => {
            let issues = profile.health().map(|health| health.issues()).unwrap_or_default().iter();
            let issues = issues.map(|it| (it.code().map(|code| code.as_str()), it.message(), it.resource_ids()));
            let failure = Issues::new(issues).failure(&format!("Fargate profile {name} is {status}"));
            Health::failed(*status == FargateProfileStatus::CreateFailed, failure)
        }
        Some(FargateProfileStatus::Deleting) => Health::Busy(format!("waiting for EKS to delete profile {name}")),
        Some(status) if is_unknown(status.as_str(), FargateProfileStatus::values()) => {
            unknown::health(cx, &format!("Fargate profile {name}"), status.as_str()).unwrap_or(Health::Ready(outputs))
        }
        _ => Health::Busy(format!("waiting for EKS to create profile {name}")),
    }
}
