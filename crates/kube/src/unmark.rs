//! Takes our label off an object that stays.

use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::Input;
use meshwright_provider::{Context, Result};
use serde_json::{Value, json};

use crate::ObjectRef;
use crate::connection::Connection;
use crate::object::OWNER_LABEL;

pub async fn unmark(cx: &Context, cluster: &Input<ClusterAccess>, target: &ObjectRef) -> Result<()> {
    let api = Connection::to(cx, cluster).await?;
    let Some(live) = api.get_ours(cx, target).await? else { return Ok(()) };
    remove_label(&api, &live).await
}

pub async fn remove_label(api: &Connection, live: &Value) -> Result<()> {
    let annotations = json!({ super::manifest::DIGEST_ANNOTATION: null });
    api.amend(live, json!({ "metadata": { "labels": { OWNER_LABEL: null }, "annotations": annotations } })).await
}
