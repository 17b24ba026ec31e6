//! Tagging EKS's resources, so that an adoption that fails can leave their tags as it found them.

use std::collections::HashMap;

use aws_sdk_eks::Client;
use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, Result, marks};

use crate::clients::ScopeClients;
use crate::error::Answer;
use crate::tags::Retag;
use crate::{Scope, difference, tags};

pub(super) async fn retag(cx: &Context, eks: &Client, arn: &str, differences: &[Difference]) -> Result<()> {
    if difference(differences, &format!("tags.{}", tags::OWNER)).is_some() {
        let found = differences
            .iter()
            .filter_map(|it| Some((it.field.strip_prefix("tags.")?.to_owned(), it.actual.as_str().map(str::to_owned))));
        marks::note_former(cx, found);
        cx.checkpoint().await?;
    }
    match Retag::next(differences) {
        Retag::Set(tags) => drop(eks.tag_resource().resource_arn(arn).set_tags(Some(tags)).send().await.classified()?),
        Retag::Remove(keys) => {
            drop(eks.untag_resource().resource_arn(arn).set_tag_keys(Some(keys)).send().await.classified()?)
        }
    }
    Ok(())
}

/// The marks go last, so that this can be repeated until it has gone through.
pub(super) async fn unmark(cx: &Context, scope: &Scope, arn: &str) -> Result<()> {
    let eks = scope.eks(cx).await?;
    let before = marks::to_restore(cx);
    let replaced: HashMap<_, _> =
        before.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))).collect();
    let mut added: Vec<_> = before.into_keys().filter(|key| !replaced.contains_key(key)).collect();
    added.extend(tags::ownership_keys());
    added.sort();
    added.dedup();
    if !replaced.is_empty() {
        eks.tag_resource().resource_arn(arn).set_tags(Some(replaced)).send().await.optional()?;
    }
    eks.untag_resource().resource_arn(arn).set_tag_keys(Some(added)).send().await.optional().map(drop)
}
