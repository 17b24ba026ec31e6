//! A readable name for a key. Aliases take no tags, so it is known by its derived name.

use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, Observed, Resource, Result};
use serde::{Deserialize, Serialize};

use crate::Scope;
use crate::clients::ScopeClients;
use crate::error::Answer;
use crate::paging::all;

#[derive(Debug, Serialize, Deserialize)]
pub struct KeyAlias {
    pub scope: Scope,
    /// The key's id.
    pub key: Input<String>,
}

fn name(cx: &Context) -> String {
    format!("alias/meshwright/{}", cx.unique_name(128))
}

impl ResourceKind for KeyAlias {
    const TRAITS: Traits = Traits::new("aws/kms-alias", Role::Owned).immutable(&["scope"]).harmless(&["key"]);
    type Outputs = ();
}

impl Resource for KeyAlias {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        let name = name(cx);
        let aliases = all!(self.scope.kms(cx).await?.list_aliases()).await.classified()?;
        let Some(alias) = aliases.iter().find(|alias| alias.alias_name() == Some(&name)) else {
            return Ok(Observed::Absent);
        };
        Ok(Observed::ready(name, ()).with_differences(Difference::between(
            "key",
            self.key.get()?,
            alias.target_key_id(),
        )))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        self.scope
            .kms(cx)
            .await?
            .create_alias()
            .alias_name(name(cx))
            .target_key_id(self.key.get()?)
            .send()
            .await
            .classified()?;
        Ok(Some(name(cx)))
    }

    async fn update(&self, cx: &Context, name: &str, _differences: &[Difference]) -> Result<()> {
        self.scope
            .kms(cx)
            .await?
            .update_alias()
            .alias_name(name)
            .target_key_id(self.key.get()?)
            .send()
            .await
            .classified()?;
        Ok(())
    }

    async fn delete(&self, cx: &Context, name: &str) -> Result<()> {
        self.scope.kms(cx).await?.delete_alias().alias_name(name).send().await.optional().map(drop)
    }
}
