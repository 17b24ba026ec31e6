//! Further copies of a resource that carry its tags, as a create that was sent twice leaves.

use meshwright_provider::{Context, Driver, Found, Result};
use serde_json::Value;

/// A duplicate that may go unasked: nothing relies on it, and the copy whose id is stored is there to stay.
pub async fn first_idle<'f>(driver: &dyn Driver, cx: &Context, found: &'f Found<Value>) -> Result<Option<&'f str>> {
    if cx.entry().cloud_id.as_ref() != Some(&found.id) {
        return Ok(None);
    }
    for duplicate in &found.duplicates {
        if !driver.is_in_use(cx, duplicate).await? {
            return Ok(Some(duplicate.as_str()));
        }
    }
    Ok(None)
}

/// The duplicate to keep in place of the copy that was found first, where no id is stored, as after a restore.
pub async fn better_copy(driver: &dyn Driver, cx: &Context, found: &Found<Value>) -> Result<Option<String>> {
    if found.duplicates.is_empty() || driver.is_in_use(cx, &found.id).await? {
        return Ok(None);
    }
    for duplicate in &found.duplicates {
        if driver.is_in_use(cx, duplicate).await? {
            return Ok(Some(duplicate.clone()));
        }
    }
    Ok(None)
}
