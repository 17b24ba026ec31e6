//! Restarts a Deployment once, unless it runs, and waits for it.
//!
//! Fargate claims a pod as it is created, so pods that are older than their profile stay pending for ever.

use std::time::Duration;

use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, Health, Observed, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::access::unless_gone;
use crate::connection::Connection;
use crate::{ObjectRef, rollout};

const ANNOTATION: &str = "meshwright/restarted-by";

#[derive(Debug, Serialize, Deserialize)]
pub struct Restart {
    pub cluster: Input<ClusterAccess>,
    pub deployment: ObjectRef,
}

impl Restart {
    async fn look(&self, cx: &Context) -> Result<Observed<()>> {
        let (api, id) = (Connection::to(cx, &self.cluster).await?, self.deployment.to_string());
        let Some(live) = api.get(&self.deployment).await? else {
            return Ok(Observed::found(&id, Health::Starting(format!("waiting for {id} to exist"))));
        };
        let Some(awaited) = rollout::awaited(&api, &live).await? else { return Ok(Observed::ready(id, ())) };
        let restarted = live["spec"]["template"]["metadata"]["annotations"][ANNOTATION] == cx.fingerprint();
        let difference = Difference::between("restarted", true, restarted);
        Ok(Observed::found(id, Health::Starting(awaited)).with_differences(difference))
    }
}

impl ResourceKind for Restart {
    const TRAITS: Traits =
        Traits::new("kube/restart", Role::Patch).identity(&["cluster", "deployment"]).timeout(Duration::from_mins(15));
    type Outputs = ();
}

impl Resource for Restart {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        match cx.purpose {
            Purpose::Converge => unless_gone(cx, &self.cluster, self.look(cx)).await,
            // A restart leaves nothing that could drift or be undone.
            Purpose::Inspect => Ok(Observed::ready(self.deployment.to_string(), ())),
            Purpose::Remove => Ok(Observed::Absent),
        }
    }

    async fn update(&self, cx: &Context, _id: &str, _differences: &[Difference]) -> Result<()> {
        let api = Connection::to(cx, &self.cluster).await?;
        let Some(live) = api.get(&self.deployment).await? else { return Ok(()) };
        let template = json!({ "metadata": { "annotations": { ANNOTATION: cx.fingerprint() } } });
        api.amend(&live, json!({ "spec": { "template": template } })).await
    }
}
