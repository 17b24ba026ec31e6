//! Finds a key and its duplicates. KMS cannot search by tag, so every key of the region has to be read.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use aws_sdk_kms::Client;
use aws_sdk_kms::types::{KeyManagerType, KeyMetadata, KeyState};
use meshwright_provider::{Context, Purpose, Result};

use crate::clients::AwsServices;
use crate::error::Answer;
use crate::paging::all;
use crate::{Scope, Tags, tags};

/// How long a key is taken to keep its owner.
const KEPT_FOR: Duration = Duration::from_hours(24);

/// Whose the keys of one account and region were when they were last read. With it, the drift checks of all clusters
/// together read a key once a day.
#[derive(Default)]
pub struct Directory(Mutex<HashMap<String, Listing>>);

struct Listing {
    read_at: Instant,
    /// That in its tags, if it has ours.
    fingerprint: Option<String>,
}

impl Directory {
    /// Keeps those of `ids` that are not known to be someone else's.
    fn narrow(&self, ids: &mut Vec<String>, fingerprint: &str) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|_, listing| listing.read_at.elapsed() < KEPT_FOR);
        ids.retain(|id| known.get(id).is_none_or(|listing| listing.fingerprint.as_deref() == Some(fingerprint)));
    }

    fn note(&self, id: String, fingerprint: Option<String>) {
        let listing = Listing { read_at: Instant::now(), fingerprint };
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(id, listing);
    }
}

/// All keys with the tags of the context's resource.
pub(super) async fn find(cx: &Context, scope: &Scope) -> Result<Vec<(KeyMetadata, Tags)>> {
    let session = cx.services.aws().session(scope).await?;
    let (kms, stored) = (&session.kms, cx.entry().cloud_id.clone());
    let mut found = Vec::new();
    if let Some(id) = &stored {
        found.extend(read(kms, id).await?.filter(|(_, actual)| tags::are_ours(cx, actual)));
    }
    let in_use = cx.entry().was_ready() && cx.purpose != Purpose::Remove && !found.is_empty();
    let keys = all!(kms.list_keys()).await.classified()?;
    let mut others: Vec<_> =
        keys.into_iter().filter_map(|key| key.key_id).filter(|id| Some(id) != stored.as_ref()).collect();
    // A create or a delete must not miss a key, so it believes nothing that was read earlier.
    if in_use {
        session.keys.narrow(&mut others, &cx.fingerprint());
    }
    for id in others {
        // Other people's keys may be closed to us.
        let key = read(kms, &id).await.unless("AccessDeniedException")?.flatten();
        let fingerprint = key.as_ref().and_then(|(_, actual)| actual.get(tags::RESOURCE).cloned());
        if fingerprint.is_some() || !key.as_ref().is_some_and(|(key, _)| may_lack_its_tags(cx, key)) {
            session.keys.note(id, fingerprint);
        }
        found.extend(key.filter(|(_, actual)| tags::are_ours(cx, actual)));
    }
    // No other key can stand in for one that holds a cluster's data, so its deletion is drift that repair undoes.
    let holds_data = |key: &KeyMetadata| in_use && Some(&key.key_id) == stored.as_ref();
    found.retain(|(key, _)| holds_data(key) || key.key_state() != Some(&KeyState::PendingDeletion));
    Ok(found)
}

/// Tags can show later than their key.
fn may_lack_its_tags(cx: &Context, key: &KeyMetadata) -> bool {
    let settled_before = (cx.now() - cx.services.settings.settle_time).timestamp();
    key.creation_date().is_none_or(|created| created.secs() >= settled_before)
}

/// `None` for a key that AWS manages, too.
pub async fn read(kms: &Client, id: &str) -> Result<Option<(KeyMetadata, Tags)>> {
    let key = kms.describe_key().key_id(id).send().await.optional()?.and_then(|answer| answer.key_metadata);
    let Some(key) = key.filter(|key| key.key_manager() != Some(&KeyManagerType::Aws)) else { return Ok(None) };
    let listed = all!(kms.list_resource_tags().key_id(id)).await.classified()?;
    Ok(Some((key, listed.into_iter().map(|tag| (tag.tag_key, tag.tag_value)).collect())))
}
