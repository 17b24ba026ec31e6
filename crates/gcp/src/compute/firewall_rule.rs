//! A firewall rule that lets one range reach one TCP port of a cluster's nodes and their pods.

use google_cloud_compute_v1::model::firewall::Allowed;
use google_cloud_compute_v1::model::{self};
use meshwright_core::graph::rule::Rule;
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits, rule};
use meshwright_core::inventory::Difference;
use meshwright_provider::{Context, Marks, Observed, Resource, Result};
use serde::{Deserialize, Serialize};

use super::Collection;
use crate::Scope;
use crate::clients::ScopeApi;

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

impl ResourceKind for FirewallRule {
    const TRAITS: Traits = Traits::new("gcp/firewall-rule", Role::Owned)
        .immutable(&["scope", "network"])
        .rules(&[
            Rule::rolling("source", rule::changed, "the traffic that it allowed is cut off"),
            Rule::rolling("targetTag", rule::changed, "the traffic that it allowed is cut off"),
            Rule::rolling("port", rule::changed, "the traffic that it allowed is cut off"),
        ])
        .impact(Impact::Rolling, Impact::Rolling)
        .on_removal("the traffic that it allowed is cut off");
    type Outputs = ();
}

impl Resource for FirewallRule {
    const MARKS: Marks = super::MARKS;

    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        super::observe(cx, &self.scope, |rule: model::Firewall, path| {
            let wanted = self.changeable(&[])?;
            let differences = [
                Difference::between("allowed", openings(&wanted.allowed), openings(&rule.allowed)),
                Difference::between("sourceRanges", wanted.source_ranges, rule.source_ranges),
                Difference::between("targetTags", wanted.target_tags, rule.target_tags),
                Difference::between("disabled", false, rule.disabled.unwrap_or_default()),
            ];
            Ok(Observed::ready(path, ()).with_differences(differences.into_iter().flatten()))
        })
        .await
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        super::insert(cx, &self.scope, self.changeable(&[])?.set_network(self.network.get()?).set_direction("INGRESS"))
            .await
    }

    async fn update(&self, cx: &Context, _path: &str, _differences: &[Difference]) -> Result<()> {
        let (api, name) = (self.scope.api(cx).await?, super::name(cx));
        let body = self.changeable(&model::Firewall::get(&api, &name).await?.unwrap_or_default().allowed)?;
        cx.checkpoint().await?;
        let call = api.session.firewalls.patch().set_project(&self.scope.project).set_firewall(name);
        super::follow(cx, api.mutate("firewalls.patch", call.set_body(body).send()).await?).await
    }

    async fn delete(&self, cx: &Context, _path: &str) -> Result<()> {
        super::delete::<model::Firewall>(cx, &self.scope, &super::name(cx)).await
    }
}

impl FirewallRule {
    /// A patch replaces a whole list, so the entry for TCP is built from the one in `allowed`.
    fn changeable(&self, allowed: &[Allowed]) -> Result<model::Firewall> {
        let tcp = allowed.iter().find(|it| it.ip_protocol.as_deref() == Some("tcp")).cloned().unwrap_or_default();
        Ok(model::Firewall::new()
            .set_allowed([tcp.set_ip_protocol("tcp").set_ports([self.port.to_string()])])
            .set_source_ranges([self.source.get()?])
            .set_target_tags([&self.target_tag])
            .set_disabled(false))
    }
}

/// Without the fields that this release does not know, which are no difference.
fn openings(allowed: &[Allowed]) -> Vec<Allowed> {
    allowed
        .iter()
        .map(|it| Allowed::new().set_or_clear_ip_protocol(it.ip_protocol.clone()).set_ports(&it.ports))
        .collect()
}
