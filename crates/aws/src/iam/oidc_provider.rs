//! Registers a cluster's token issuer with IAM.

use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, Marks, Observed, Resource, Result};
use serde::{Deserialize, Serialize};

use super::{IamOutputs, STS_AUDIENCE, issuer_of, tag_list, tag_map};
use crate::clients::ScopeClients;
use crate::error::Answer;
use crate::tags::Retag;
use crate::{Scope, Tags, differs, tags};

#[derive(Debug, Serialize, Deserialize)]
pub struct OidcProvider {
    pub scope: Scope,
    pub issuer: Input<String>,
    pub tags: Tags,
}

impl ResourceKind for OidcProvider {
    const TRAITS: Traits = Traits::new("aws/oidc-provider", Role::Owned)
        .identity(&["scope", "issuer"])
        .harmless(&["tags"])
        .impact(Impact::None, Impact::Destructive)
        .on_removal("pods lose every role that trusts it");
    type Outputs = IamOutputs;
}

impl Resource for OidcProvider {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<IamOutputs>> {
        let iam = self.scope.iam(cx).await?;
        let issuer = self.issuer.get()?.trim_start_matches("https://");
        let listed = iam.list_open_id_connect_providers().send().await.classified()?;
        let mut arns = listed.open_id_connect_provider_list().iter().filter_map(|entry| entry.arn());
        let Some(arn) = arns.find(|arn| issuer_of(arn) == Some(issuer)) else { return Ok(Observed::Absent) };
        let found = iam.get_open_id_connect_provider().open_id_connect_provider_arn(arn).send().await.optional()?;
        let Some(provider) = found else { return Ok(Observed::Absent) };
        let actual_tags = tag_map(provider.tags());
        if !tags::are_ours(cx, &actual_tags) {
            return Ok(Observed::Foreign(format!("OIDC provider {arn}")));
        }
        let audience = provider.client_id_list().iter().find(|audience| *audience == STS_AUDIENCE);
        Ok(Observed::ready(arn, IamOutputs { arn: arn.to_owned() })
            .with_differences(Difference::between("audience", STS_AUDIENCE, audience))
            .with_differences(tags::differences(cx, &self.tags, &actual_tags)))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        // No thumbprint: IAM checks the issuer's certificate against its own trusted roots.
        let call = self.scope.iam(cx).await?.create_open_id_connect_provider().url(self.issuer.get()?);
        let tags = tag_list(tags::with_ownership::<Tags>(cx, &self.tags))?;
        Ok(call.client_id_list(STS_AUDIENCE).set_tags(tags).send().await.classified()?.open_id_connect_provider_arn)
    }

    async fn update(&self, cx: &Context, arn: &str, differences: &[Difference]) -> Result<()> {
        let iam = self.scope.iam(cx).await?;
        if differs(differences, "audience") {
            let call = iam.add_client_id_to_open_id_connect_provider().open_id_connect_provider_arn(arn);
            call.client_id(STS_AUDIENCE).send().await.classified()?;
            return Ok(());
        }
        match Retag::next(differences) {
            Retag::Set(tags) => {
                let call = iam.tag_open_id_connect_provider().open_id_connect_provider_arn(arn);
                call.set_tags(tag_list(tags)?).send().await.classified()?;
            }
            Retag::Remove(keys) => {
                let call = iam.untag_open_id_connect_provider().open_id_connect_provider_arn(arn);
                call.set_tag_keys(Some(keys)).send().await.classified()?;
            }
        }
        Ok(())
    }

    async fn delete(&self, cx: &Context, arn: &str) -> Result<()> {
        let call = self.scope.iam(cx).await?.delete_open_id_connect_provider().open_id_connect_provider_arn(arn);
        call.send().await.optional().map(drop)
    }

    async fn unmark(&self, cx: &Context, arn: &str) -> Result<()> {
        let call = self.scope.iam(cx).await?.untag_open_id_connect_provider().open_id_connect_provider_arn(arn);
        call.set_tag_keys(Some(tags::ownership_keys())).send().await.optional().map(drop)
    }
}
