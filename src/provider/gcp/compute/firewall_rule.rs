//! A firewall rule that lets one range reach one TCP port of a cluster's nodes and their pods.

use google_cloud_compute_v1::model::{self, firewall::Allowed};
use serde::{Deserialize, Serialize};

use crate::graph::{Input, Role, Traits};
use crate::provider::gcp::Scope;
use crate::provider::{Context, Difference, Observed, Resource, Result};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FirewallRule {
    /// With the network's project.
    pub scope: Scope,
    pub network: Input<String>,
    pub source: Input<String>,
    pub target_tag: String,
    pub port: u16,
}

impl Resource for FirewallRule {
    const TRAITS: Traits = Traits::new("gcp/firewall-rule", Role::Owned).immutable(&["scope", "network"]);
    type Outputs = ();

    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        super::observe(cx, &self.scope, |rule: model::Firewall, path| {
            let wanted = self.changeable()?;
            let differences = [
                Difference::between("allowed", wanted.allowed, rule.allowed),
                Difference::between("sourceRanges", wanted.source_ranges, rule.source_ranges),
                Difference::between("targetTags", wanted.target_tags, rule.target_tags),
                Difference::between("disabled", false, rule.disabled.unwrap_or_default()),
            ];
            Ok(Observed::ready(path, ()).with_differences(differences.into_iter().flatten()))
        })
        .await
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        super::insert(cx, &self.scope, self.changeable()?.set_network(self.network.get()?).set_direction("INGRESS"))
            .await
    }

    async fn update(&self, cx: &Context, _path: &str, _differences: &[Difference]) -> Result<()> {
        let api = self.scope.api(cx).await?;
        let call = api.session.firewalls.patch().set_project(&self.scope.project).set_firewall(super::name(cx));
        super::follow(cx, api.mutate("firewalls.patch", call.set_body(self.changeable()?).send()).await?).await
    }

    async fn delete(&self, cx: &Context, _path: &str) -> Result<()> {
        super::delete::<model::Firewall>(cx, &self.scope, &super::name(cx)).await
    }
}

impl FirewallRule {
    fn changeable(&self) -> Result<model::Firewall> {
        Ok(model::Firewall::new()
            .set_allowed([Allowed::new().set_ip_protocol("tcp").set_ports([self.port.to_string()])])
            .set_source_ranges([self.source.get()?])
            .set_target_tags([&self.target_tag])
            .set_disabled(false))
    }
}
