//! The parts of a running cluster whose names the spec chooses, and which someone else may have made first.

use meshwright_core::id::ObjectUid;
use meshwright_provider::Result;

use super::{Survey, any_of, owner};
use crate::ec2::SecurityGroupRule;
use crate::eks::CLUSTER_ADMIN_POLICY;
use crate::error::Answer;
use crate::paging::all;
use crate::{Tags, iam, owned, tags};

pub enum ClusterPart {
    Addon(String),
    NodeGroup(String),
    FargateProfile(String),
    /// An entry that makes the principal a cluster administrator already serves one that `is_admin`.
    AccessEntry {
        principal: String,
        is_admin: bool,
    },
    PodIdentity {
        namespace: String,
        service_account: String,
    },
    OidcProvider {
        issuer: String,
    },
    Rule(Box<SecurityGroupRule>),
}

impl Survey<'_> {
    /// The name or id of what stands in the place of `part`, and is not `asker`'s.
    pub async fn holder(&self, cluster: &str, part: &ClusterPart, asker: ObjectUid) -> Result<Option<String>> {
        let found = Box::pin(self.find_part(cluster, part)).await?;
        Ok(found.filter(|(_, tags)| owner(tags) != Some(asker.to_string())).map(|(id, _)| id))
    }

    async fn find_part(&self, cluster: &str, part: &ClusterPart) -> Result<Option<(String, Tags)>> {
        let eks = &self.session().await?.eks;
        Ok(match part {
            ClusterPart::Addon(name) => {
                let found = eks.describe_addon().cluster_name(cluster).addon_name(name).send().await.optional()?;
                found.and_then(|it| it.addon).map(|it| (name.clone(), tags::from_map(it.tags())))
            }
            ClusterPart::NodeGroup(name) => {
                let found = eks.describe_nodegroup().cluster_name(cluster).nodegroup_name(name).send().await;
                found.optional()?.and_then(|it| it.nodegroup).map(|it| (name.clone(), tags::from_map(it.tags())))
            }
            ClusterPart::FargateProfile(name) => {
                let call = eks.describe_fargate_profile().cluster_name(cluster).fargate_profile_name(name);
                let found = call.send().await.optional()?;
                found.and_then(|it| it.fargate_profile).map(|it| (name.clone(), tags::from_map(it.tags())))
            }
            ClusterPart::AccessEntry { principal, is_admin } => {
                self.access_entry(cluster, principal, *is_admin).await?.map(|tags| (principal.clone(), tags))
            }
            ClusterPart::PodIdentity { namespace, service_account } => {
                self.pod_identity(cluster, namespace, service_account).await?
            }
            ClusterPart::OidcProvider { issuer } => self.oidc_provider(issuer).await?,
            ClusterPart::Rule(rule) => self.equal_rule(rule).await?,
        })
    }

    async fn access_entry(&self, cluster: &str, principal: &str, is_admin: bool) -> Result<Option<Tags>> {
        let eks = &self.session().await?.eks;
        let found = eks.describe_access_entry().cluster_name(cluster).principal_arn(principal).send().await;
        // A cluster that reads only aws-auth refuses the question, and has no entries.
        let found = found.unless("InvalidRequestException").optional()?.flatten();
        let Some(entry) = found.and_then(|answer| answer.access_entry) else { return Ok(None) };
        if is_admin {
            let call = eks.list_associated_access_policies().cluster_name(cluster).principal_arn(principal);
            let policies = all!(call).await.classified()?;
            let mut everywhere =
                policies.iter().filter(|it| it.access_scope().is_none_or(|it| it.namespaces().is_empty()));
            if everywhere.any(|it| it.policy_arn().is_some_and(|arn| arn.ends_with(CLUSTER_ADMIN_POLICY))) {
                return Ok(None);
            }
        }
        Ok(Some(tags::from_map(entry.tags())))
    }

    async fn pod_identity(&self, cluster: &str, namespace: &str, account: &str) -> Result<Option<(String, Tags)>> {
        let eks = &self.session().await?.eks;
        let call = eks.list_pod_identity_associations().cluster_name(cluster);
        let listed = call.namespace(namespace).service_account(account).send().await.optional()?;
        let Some(id) = listed.and_then(|answer| answer.associations?.pop()?.association_id) else { return Ok(None) };
        let call = eks.describe_pod_identity_association().cluster_name(cluster).association_id(&id);
        Ok(call.send().await.optional()?.and_then(|it| it.association).map(|it| (id, tags::from_map(it.tags()))))
    }

    async fn oidc_provider(&self, issuer: &str) -> Result<Option<(String, Tags)>> {
        let (session, caller) = tokio::try_join!(self.session(), self.caller())?;
        let (partition, issuer) = (self.scope.partition().id, issuer.trim_start_matches("https://"));
        let arn = format!("arn:{partition}:iam::{}:oidc-provider/{issuer}", caller.account_id);
        let found = session.iam.get_open_id_connect_provider().open_id_connect_provider_arn(&arn).send().await;
        Ok(found.optional()?.map(|provider| (arn, iam::tag_map(provider.tags()))))
    }

    async fn equal_rule(&self, wanted: &SecurityGroupRule) -> Result<Option<(String, Tags)>> {
        let of_group = any_of("group-id", &[wanted.group.get()?.as_str()].into());
        let call = self.session().await?.ec2.describe_security_group_rules().filters(of_group);
        for rule in all!(call).await.classified()? {
            if wanted.allows_the_same_as(&rule)? {
                let tags = rule.tags().iter().map(|tag| (owned(tag.key()), owned(tag.value()))).collect();
                return Ok(Some((owned(rule.security_group_rule_id()), tags)));
            }
        }
        Ok(None)
    }
}
