//! How the add-ons are reached, and by whom.

use meshwright_core::graph::Key;
use serde_json::{Value, json};

use super::addon::{Addon, Drawing, GRAFANA, KIALI};
use crate::blueprint::NAMESPACE;
use crate::blueprint::site::Installed;

/// A policy in `istio-system` selects pods in every namespace, so its label must be one that only we use.
const ADDON_LABEL: &str = "meshwright/addon";
pub const UNTRACED: (&str, &str) = ("meshwright/traced", "false");

pub fn pod_labels(addon: &Addon) -> Value {
    json!({ "sidecar.istio.io/inject": "true", ADDON_LABEL: addon.name, UNTRACED.0: UNTRACED.1 })
}

/// Sends only calls to these ports through the sidecar. Scrapes, downloads and calls to the API server go round it,
/// so they work whatever the mesh's outbound policy.
pub fn pod_annotations(ports: &[u16]) -> Value {
    let mut annotations = json!({ "traffic.sidecar.istio.io/includeOutboundIPRanges": "" });
    if !ports.is_empty() {
        let ports: Vec<_> = ports.iter().map(u16::to_string).collect();
        annotations["traffic.sidecar.istio.io/includeOutboundPorts"] = json!(ports.join(","));
    }
    annotations
}

/// The Service to which all members send one kind of data. It is the same in each, because DNS is local and Istio
/// joins Services by name; only the hub has pods behind it. It is not the chart's own, so the hub can move.
pub struct Intake {
    pub name: &'static str,
    pub receiver: &'static Addon,
    pub protocol: &'static str,
    pub port: u16,
}

impl Drawing<'_> {
    pub fn intake(&mut self, at: &Installed, intake: &Intake) -> Key {
        let spec = json!({
            "selector": { ADDON_LABEL: intake.receiver.name },
            "ports": [{ "name": intake.protocol, "protocol": "TCP", "port": intake.port, "targetPort": intake.port }],
        });
        self.object(at, ("v1", "Service"), intake.name, spec, &[])
    }

    /// Closes an add-on in a member to all that the rules do not allow. Its release must come after this.
    pub fn authorization_policy(&mut self, at: &Installed, addon: &Addon, rules: &[Value]) -> Key {
        let mut spec = json!({ "selector": { "matchLabels": { ADDON_LABEL: addon.name } } });
        if !rules.is_empty() {
            spec["rules"] = json!(rules);
        }
        let primary = self.members.get(at.site.primary()).unwrap_or(at);
        self.object(primary, ("security.istio.io/v1", "AuthorizationPolicy"), addon.name, spec, &[])
    }

    /// A rule that admits these add-ons, from any member.
    pub fn rule(&self, callers: &[&Addon], operation: Value) -> Value {
        let domain = &self.hub.site.mesh.spec.trust_domain;
        let principals: Vec<_> = callers.iter().map(|it| format!("{domain}/ns/{NAMESPACE}/sa/{}", it.name)).collect();
        json!({ "from": [{ "source": { "principals": principals } }], "to": [{ "operation": operation }] })
    }

    /// A rule that admits the add-ons that show data, which have log-ins of their own.
    pub fn viewers_rule(&self, operation: Value) -> Value {
        self.rule(&[&GRAFANA, &KIALI], operation)
    }
}
