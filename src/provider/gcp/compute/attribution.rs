//! Tells which parts of load balancers were made for one cluster, from what Compute Engine shows.
//!
//! GKE's controllers build a random id into every name: that of the Service, or one of their own for the cluster.
//! That is a name's *mark*. Firewall rules give the first marks away, as they target a tag with the cluster's id in
//! it. References between the parts give the others. Only what serves a Gateway says whose it is.

use std::collections::BTreeSet;

use serde_json::Value;

use super::leftovers::creation_time;
use crate::provider::gcp::rest::{annotations, list, path_of, text};
use crate::provider::lifetime::Lifetime;

const GATEWAY: &str = "gkegw1-";

pub(super) struct Attribution<'a> {
    /// The end of the cluster's path.
    pub cluster: String,
    pub ids: Vec<String>,
    pub lifetime: Option<Lifetime>,
    pub network: &'a str,
    /// Whether the network is the cluster's own and holds no other, so that all that a controller put there is its.
    pub is_alone: bool,
    pub marks: &'a mut BTreeSet<String>,
}

fn mark(name: &str) -> Option<&str> {
    let is_hex = |text: &str, length| text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_service = |text: &str| text.starts_with('a') && is_hex(text, 32);
    match name.split('-').collect::<Vec<_>>()[..] {
        [service, ..] | ["k8s", service, ..] | ["k8s", "fw", service, ..] if is_service(service) => Some(service),
        // Endpoint groups have only the first half of this id.
        ["k8s", id, ..] | ["k8s", .., "", id] if is_hex(id, 16) => id.get(..8),
        ["k8s1", id, ..] if is_hex(id, 8) => Some(id),
        ["k8s2" | "k8s3", id, ..] if id.len() == 8 => Some(id),
        ["k8s2", role, id, ..] if role.len() <= 3 && id.len() == 8 => Some(id),
        ["gkegw1", id, ..] if id.len() == 4 => name.get(..GATEWAY.len() + id.len()),
        _ => None,
    }
}

fn mark_of(item: &Value) -> Option<&str> {
    mark(text(item, "name"))
}

/// The marks of all that `value` links to.
fn linked_marks(value: &Value) -> Vec<&str> {
    match value {
        Value::String(link) if path_of(link) != link => link.rsplit('/').next().and_then(mark).into_iter().collect(),
        Value::Array(items) => items.iter().flat_map(linked_marks).collect(),
        Value::Object(fields) => fields.values().flat_map(linked_marks).collect(),
        _ => Vec::new(),
    }
}

impl Attribution<'_> {
    pub fn learn_from_rules(&mut self, rules: &[Value], owns_network: bool) {
        let is_other_clusters = |rule: &Value| text(rule, "name").starts_with("gke-") && !self.made_rule(rule);
        self.is_alone = owns_network && self.lifetime.is_some() && !rules.iter().any(is_other_clusters);
        let ours: Vec<_> = rules.iter().filter(|rule| self.targets_only_our_nodes(rule)).filter_map(mark_of).collect();
        self.marks.extend(ours.into_iter().filter(|mark| !mark.starts_with(GATEWAY)).map(str::to_owned));
    }

    pub fn may_have_parts(&self, rules: &[Value], endpoint_groups: &[Value]) -> bool {
        !self.marks.is_empty()
            || !endpoint_groups.is_empty()
            || rules.iter().any(|rule| text(rule, "name").starts_with(GATEWAY))
    }

    pub fn learn_from_parts(&mut self, parts: &[Value]) {
        // A Gateway's mark is short, so two clusters may have the same.
        let others: BTreeSet<_> =
            parts.iter().filter(|it| self.says_ours(it) == Some(false)).filter_map(mark_of).collect();
        self.marks.retain(|mark| !others.contains(mark.as_str()));
        loop {
            let mut learnt = Vec::new();
            for part in parts {
                let is_ingress_map = text(part, "name").starts_with("k8s2-um-");
                if self.made_part(part) {
                    learnt.extend(mark_of(part).into_iter().chain(linked_marks(&part["backends"])));
                } else if is_ingress_map && linked_marks(part).iter().any(|mark| self.marks.contains(*mark)) {
                    learnt.extend(mark_of(part));
                }
            }
            let known = self.marks.len();
            self.marks.extend(learnt.into_iter().filter(|mark| !others.contains(mark)).map(str::to_owned));
            if self.marks.len() == known {
                return;
            }
        }
    }

    pub fn made_part(&self, part: &Value) -> bool {
        // Users may choose the names of endpoint groups.
        let is_controllers = mark_of(part).is_some() || annotations(part)["cluster-uid"].is_string();
        let is_in_own_network = self.is_alone && is_controllers && path_of(text(part, "network")) == self.network;
        self.says_ours(part).unwrap_or_else(|| self.has_our_mark(part) || is_in_own_network)
    }

    /// Users aim rules of their own at the nodes too, and a Gateway's rule may target nothing in particular.
    pub fn made_rule(&self, rule: &Value) -> bool {
        let name = text(rule, "name");
        let is_gkes = name.starts_with("gke-") && self.short_ids().any(|id| name.contains(id));
        let is_untargeted_gateways = name.starts_with(GATEWAY) && list(rule, "targetTags").is_empty();
        (self.targets_only_our_nodes(rule) && (is_gkes || mark(name).is_some()))
            || (is_untargeted_gateways && (self.is_alone || self.has_our_mark(rule)))
    }

    /// `None` if it names no cluster.
    fn says_ours(&self, part: &Value) -> Option<bool> {
        let named = annotations(part)["k8sCluster"].as_str()?.ends_with(&self.cluster);
        let in_time = self.lifetime.zip(creation_time(part)).is_some_and(|(lifetime, time)| lifetime.covers(time));
        Some(named && in_time && text(part, "name").starts_with(GATEWAY))
    }

    fn has_our_mark(&self, item: &Value) -> bool {
        mark_of(item).is_some_and(|mark| self.marks.contains(mark))
    }

    fn short_ids(&self) -> impl Iterator<Item = &str> {
        self.ids.iter().filter_map(|id| id.get(..8))
    }

    /// GKE tags nodes `gke-NAME-<start of the cluster's id>-node`.
    fn targets_only_our_nodes(&self, rule: &Value) -> bool {
        let is_ours =
            |tag: &str| tag.starts_with("gke-") && self.short_ids().any(|id| tag.ends_with(&format!("-{id}-node")));
        let tags = list(rule, "targetTags");
        !tags.is_empty() && tags.iter().all(|tag| tag.as_str().is_some_and(is_ours))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_parts_of_one_load_balancer_share_a_mark() {
        let service = "a0123456789abcdef0123456789abcde";
        for name in [service.to_owned(), format!("k8s-fw-{service}"), format!("k8s-{service}-http-hc")] {
            assert_eq!(mark(&name), Some(service));
        }
        for name in ["k8s-fw-l7--b74c81ed5ad4dc2c", "k8s-b74c81ed5ad4dc2c-node", "k8s1-b74c81ed-shop-web-80-0f3a1c2d"] {
            assert_eq!(mark(name), Some("b74c81ed"));
        }
        for name in ["k8s2-um-x7k2m9q4-shop-web-1", "k8s2-tcp-x7k2m9q4-shop-web-1", "k8s3-x7k2m9q4-1-shop-web-deny"] {
            assert_eq!(mark(name), Some("x7k2m9q4"));
        }
        assert_eq!(mark("gkegw1-nv9e-l7-default-global"), Some("gkegw1-nv9e"));
        for name in ["web", "k8s-ingress", "k8s-fw-l7", "gkemcg1-store-external-http-1", "my-b74c81ed5ad4dc2c"] {
            assert_eq!(mark(name), None);
        }
    }

    #[test]
    fn only_a_rule_that_was_made_for_this_very_cluster_is_a_leftover() {
        let (ids, marks) = (vec!["0123abcdef".to_owned()], &mut BTreeSet::new());
        let cluster = Attribution { cluster: String::new(), ids, lifetime: None, network: "", is_alone: false, marks };
        let made = |name: &str, tags: &[&str]| cluster.made_rule(&json!({ "name": name, "targetTags": tags }));
        let (rule, nodes) = ("k8s-fw-l7--b74c81ed5ad4dc2c", "gke-shop-0123abcd-node");
        assert!(made(rule, &[nodes]) && made("gke-shop-0123abcd-vms", &[nodes]));
        assert!(!made(rule, &["gke-shop-99999999-node"]) && !made(rule, &[nodes, "web"]) && !made(rule, &[]));
        assert!(!made("allow-ssh", &[nodes]) && !made("gke-allow-ssh", &[nodes]));
        assert!(!made("gkegw1-nv9e-l7-default-global", &[]));
    }
}
