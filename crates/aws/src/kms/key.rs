//! A symmetric KMS key. KMS deletes no key at once, so one that is scheduled for deletion counts as gone.

use aws_sdk_kms::Client;
use aws_sdk_kms::types::{KeyMetadata, KeyState, Tag};
use meshwright_core::graph::rule::Rule;
use meshwright_core::graph::{Impact, ResourceKind, Role, Traits, rule};
use meshwright_core::inventory::Difference;
use meshwright_core::outputs;
use meshwright_provider::{Context, Marks, Observed, Purpose, Resource, Result};
use meshwright_spec::Spec;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::search::find;
use crate::clients::ScopeClients;
use crate::error::Answer;
use crate::tags::Retag;
use crate::unknown::is_unknown;
use crate::{Scope, Tags, difference, differs, eks, owned, policy, required, tags};

/// The name of a key's only policy.
const POLICY_NAME: &str = "default";

const UNKNOWN_PRINCIPAL: [&str; 1] = ["invalid principals"];

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KmsKey {
    pub scope: Scope,
    pub rotate: bool,
    pub deletion_window_days: u8,
    /// `None` leaves access to the account's IAM policies.
    pub policy: Option<Value>,
    pub tags: Tags,
}

outputs! {
    pub struct KmsKeyOutputs {
        id: String,
        arn: String,
    }
}

impl ResourceKind for KmsKey {
    const TRAITS: Traits = Traits::new("aws/kms-key", Role::Owned)
        .immutable(&["scope"])
        .harmless(&["rotate", "deletionWindowDays", "tags"])
        .rules(&[Rule::rolling(
            "policy",
            rule::changed,
            "the cluster stops working if the new policy denies it the use of the key",
        )])
        .impact(Impact::Destructive, Impact::Destructive)
        .on_removal("what it encrypted can no longer be read");
    type Outputs = KmsKeyOutputs;
}

impl Resource for KmsKey {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<KmsKeyOutputs>> {
        let kms = self.scope.kms(cx).await?;
        let Some(((key, actual_tags), duplicates)) =
            cx.choose(find(cx, &self.scope).await?, |(key, _)| key.key_id.clone())
        else {
            return Ok(Observed::Absent);
        };
        let outputs = KmsKeyOutputs { id: key.key_id.clone(), arn: required(key.arn(), "key's ARN")? };
        let observed = Observed::ready(&key.key_id, outputs).with_duplicates(duplicates);
        let state = key.key_state().map(KeyState::as_str).filter(|state| !is_unknown(state, KeyState::values()));
        let state = state.and_then(|state| Difference::between("state", KeyState::Enabled.as_str(), state));
        if state.is_some() || cx.purpose == Purpose::Remove {
            return Ok(observed.with_differences(state));
        }
        let rotates = kms.get_key_rotation_status().key_id(&key.key_id).send().await.classified()?.key_rotation_enabled;
        Ok(observed
            .with_differences(Difference::between("rotate", self.rotate, rotates))
            .with_differences(self.policy_difference(cx, &kms, &key).await?)
            .with_differences(tags::differences(cx, &self.tags, &actual_tags)))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let kms = self.scope.kms(cx).await?;
        let call = kms
            .create_key()
            .description(format!("Encrypts the data of cluster {}", cx.object_name()))
            .set_policy(self.policy.as_ref().map(Value::to_string))
            .set_tags(tag_list(tags::with_ownership::<Tags>(cx, &self.tags))?);
        Ok(call.send().await.wait_until_visible(cx, &UNKNOWN_PRINCIPAL)?.key_metadata.map(|key| key.key_id))
    }

    async fn update(&self, cx: &Context, id: &str, differences: &[Difference]) -> Result<()> {
        let kms = self.scope.kms(cx).await?;
        if let Some(state) = difference(differences, "state") {
            if state.actual == KeyState::PendingDeletion.as_str() {
                kms.cancel_key_deletion().key_id(id).send().await.classified()?;
            } else {
                kms.enable_key().key_id(id).send().await.classified()?;
            }
        } else if differs(differences, "rotate") {
            if self.rotate {
                kms.enable_key_rotation().key_id(id).send().await.classified()?;
            } else {
                kms.disable_key_rotation().key_id(id).send().await.classified()?;
            }
        } else if let Some(policy) = difference(differences, "policy") {
            let document = self.policy.as_ref().unwrap_or(&policy.wanted).to_string();
            let call = kms.put_key_policy().key_id(id).policy_name(POLICY_NAME).policy(document);
            call.send().await.wait_until_visible(cx, &UNKNOWN_PRINCIPAL)?;
        } else {
            match Retag::next(differences) {
                Retag::Set(tags) => {
                    drop(kms.tag_resource().key_id(id).set_tags(tag_list(tags)?).send().await.classified()?)
                }
                Retag::Remove(keys) => {
                    drop(kms.untag_resource().key_id(id).set_tag_keys(Some(keys)).send().await.classified()?)
                }
            }
        }
        Ok(())
    }

    async fn delete(&self, cx: &Context, id: &str) -> Result<()> {
        let call = self.scope.kms(cx).await?.schedule_key_deletion().key_id(id);
        let scheduled = call.pending_window_in_days(self.deletion_window_days.into()).send().await;
        // That is the answer when it is scheduled already.
        scheduled.unless("KMSInvalidStateException").optional().map(drop)
    }

    /// KMS does not tell what a key has encrypted. A copy is idle if no output has named it, the cluster has another
    /// key, and no service holds a grant on it.
    async fn is_in_use(&self, cx: &Context, id: &str) -> Result<bool> {
        let published = cx.last_outputs::<KmsKeyOutputs>();
        if published.as_ref().is_some_and(|outputs| outputs.id == id) || self.encrypts_the_cluster(cx, id).await? {
            return Ok(true);
        }
        if published.is_none() && cx.entry().create_sent_at().is_some() {
            return Ok(false);
        }
        let grants = self.scope.kms(cx).await?.list_grants().key_id(id).send().await.unless("AccessDeniedException")?;
        Ok(grants.is_none_or(|answer| !answer.grants().is_empty()))
    }

    async fn unmark(&self, cx: &Context, id: &str) -> Result<()> {
        let call = self.scope.kms(cx).await?.untag_resource().key_id(id);
        call.set_tag_keys(Some(tags::ownership_keys())).send().await.optional().map(drop)
    }
}

impl KmsKey {
    /// EKS is asked, because a restored database may have settled on the wrong copy.
    async fn encrypts_the_cluster(&self, cx: &Context, id: &str) -> Result<bool> {
        let owner = cx.services.records().object(cx.owner()).await?;
        let Spec::Cluster(spec) = owner.typed_spec()? else { return Ok(false) };
        let cluster = eks::describe_cluster(&self.scope.eks(cx).await?, spec.cloud_name(&owner.name)).await?;
        Ok(cluster.as_ref().and_then(eks::key_arn).is_some_and(|arn| arn.ends_with(id)))
    }

    async fn policy_difference(&self, cx: &Context, kms: &Client, key: &KeyMetadata) -> Result<Option<Difference>> {
        let was_set = cx.earlier::<Self>().iter().any(|earlier| earlier.policy.is_some());
        let Some(wanted) = self.policy.clone().or_else(|| was_set.then(|| self.default_policy(key))) else {
            return Ok(None);
        };
        let actual = kms.get_key_policy().key_id(&key.key_id).policy_name(POLICY_NAME).send().await.classified()?;
        Ok(policy::difference("policy", Some(&wanted), actual.policy()))
    }

    fn default_policy(&self, key: &KeyMetadata) -> Value {
        let account = format!("arn:{}:iam::{}:root", self.scope.partition().id, owned(key.aws_account_id()));
        let statement =
            json!({ "Effect": "Allow", "Principal": { "AWS": account }, "Action": "kms:*", "Resource": "*" });
        json!({ "Version": "2012-10-17", "Statement": [statement] })
    }
}

fn tag_list(tags: impl IntoIterator<Item = (String, String)>) -> Result<Option<Vec<Tag>>> {
    let tags = tags.into_iter().map(|(key, value)| Tag::builder().tag_key(key).tag_value(value).build());
    Ok(Some(tags.collect::<Result<_, _>>().classified()?))
}
