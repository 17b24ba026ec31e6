//! The log group that EKS makes anew when it flushes a deleted cluster's last lines.
//!
//! Only its delete does anything, mostly in the sweeps that follow a cluster's deletion. It takes its name from
//! our own log group, so it is in the inventory only if that name was ours.

use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_provider::{Context, Observed, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};

use crate::clients::ScopeClients;
use crate::{Scope, eks};

#[derive(Debug, Serialize, Deserialize)]
pub struct RevivedLogGroup {
    pub scope: Scope,
    pub name: Input<String>,
    pub cluster: String,
}

impl ResourceKind for RevivedLogGroup {
    const TRAITS: Traits = Traits::new("aws/revived-log-group", Role::Owned).harmless(&["scope", "name", "cluster"]);
    type Outputs = ();
}

impl Resource for RevivedLogGroup {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        let name = self.name.get()?;
        let present = cx.purpose != Purpose::Remove || self.is_revived(cx, name).await?;
        Ok(if present { Observed::ready(name, ()) } else { Observed::Absent })
    }

    async fn delete(&self, cx: &Context, name: &str) -> Result<()> {
        super::delete(&self.scope.logs(cx).await?, name).await
    }
}

impl RevivedLogGroup {
    /// EKS sets neither tags nor retention. A group with either, or with a live cluster, is someone's.
    async fn is_revived(&self, cx: &Context, name: &str) -> Result<bool> {
        let group = super::find(&self.scope.logs(cx).await?, name).await?;
        Ok(group.is_some_and(|group| group.tags.is_empty() && group.retention_days.is_none())
            && eks::describe_cluster(&self.scope.eks(cx).await?, &self.cluster).await?.is_none())
    }
}
