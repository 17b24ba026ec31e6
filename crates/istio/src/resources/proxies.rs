//! Lists the workloads that need a restart: for another proxy than the injector would give them now, or a wrong root.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_core::object::Finding;
use meshwright_core::outputs;
use meshwright_kube::access::unless_gone;
use meshwright_kube::connection::{Connection, collection, escape};
use meshwright_kube::object::Fields;
use meshwright_provider::{Context, Health, Observed, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::injection;

const PROXY: &str = "istio-proxy";
const PAGE: usize = 250;
/// How many workloads a condition names for each member and old version.
const MOST_NAMED: usize = 50;
/// How long Istio's workload certificates last by default.
const CERTIFICATE_LIFETIME: TimeDelta = TimeDelta::hours(24);

/// Workloads, by the version of their proxies.
type Outdated = BTreeMap<String, BTreeSet<String>>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProxyCheck {
    pub cluster: Input<ClusterAccess>,
    pub member: String,
    /// Where to try a pod, in a dry run.
    pub namespace: String,
    /// When istiod came back from a wrong root. Any older pod may have a certificate from that, or trust only that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_restored_at: Option<DateTime<Utc>>,
}

outputs! {
    pub struct ProxyCheckOutputs {
        finding: Finding,
    }
}

impl ProxyCheck {
    async fn look(&self, cx: &Context) -> Result<Observed<ProxyCheckOutputs>> {
        let api = Connection::to(cx, &self.cluster).await?;
        // Only the injector knows what is current: values may set the tag, and a remote has its primary's.
        let trial = injection::trial(&api, &self.namespace).await?;
        let Some(current) = trial.as_ref().ok().and_then(proxy_version) else {
            let cause = trial.err().unwrap_or_else(|| "a dry-run pod has no istio-proxy container".to_owned());
            return Ok(Observed::found(&self.member, Health::Starting(cause)));
        };

        let restored_at = self.root_restored_at.filter(|at| cx.now() < *at + CERTIFICATE_LIFETIME);
        let (mut outdated, mut distrusted, mut rest) = (Outdated::new(), BTreeSet::new(), String::new());
        loop {
            let path = format!("{}?limit={PAGE}&continue={}", collection("v1", None, "pods"), escape(&rest));
            let page = api.read(&path).await?.unwrap_or_default();
            for pod in page.items("/items").iter().filter(|pod| follows_injector(pod)) {
                if let Some(version) = proxy_version(pod).filter(|version| *version != current) {
                    outdated.entry(version.to_owned()).or_default().insert(workload(pod));
                }
            }
            let older = page.items("/items").iter().filter(|pod| restored_at.is_some_and(|at| had_proxy_at(pod, at)));
            distrusted.extend(older.map(workload));
            page.text("/metadata/continue").clone_into(&mut rest);
            if rest.is_empty() {
                let finding = finding(&self.member, current, &outdated, &distrusted);
                return Ok(Observed::ready(&self.member, ProxyCheckOutputs { finding }));
            }
        }
    }
}

impl ResourceKind for ProxyCheck {
    const TRAITS: Traits = Traits::new("istio/proxy-check", Role::Check).watched();
    type Outputs = ProxyCheckOutputs;
}

impl Resource for ProxyCheck {
    async fn observe(&self, cx: &Context) -> Result<Observed<ProxyCheckOutputs>> {
        unless_gone(cx, &self.cluster, self.look(cx)).await
    }
}

fn runs_a_proxy(pod: &Value) -> bool {
    pod.annotation("sidecar.istio.io/status").is_some()
        && !pod.is_terminating()
        && !matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
}

/// Whether the pod is running, and a restart would give it the injector's proxy.
fn follows_injector(pod: &Value) -> bool {
    runs_a_proxy(pod)
        && pod.annotation("sidecar.istio.io/proxyImage").is_none()
        && pod.annotation("istio.io/rev").is_none_or(|revision| revision == "default")
}

/// Kubernetes counts whole seconds, and a pod of the very second may be from the restart that was asked for.
fn had_proxy_at(pod: &Value, time: DateTime<Utc>) -> bool {
    let created = pod.text("/metadata/creationTimestamp").parse::<DateTime<Utc>>();
    runs_a_proxy(pod) && created.is_ok_and(|created| created < time.trunc_subsecs(0))
}

/// The image's tag without its variant, or else its digest. The registry is left out, as a cluster may rewrite it.
fn proxy_version(pod: &Value) -> Option<&str> {
    // A native sidecar is an init container.
    let mut containers = pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers"));
    let image = containers.find(|container| container.text("/name") == PROXY)?.text("/image");
    let name = image.rsplit('/').next()?;
    let tag = name.split_once(':').map_or("latest", |(_, tag)| tag.split('@').next().unwrap_or(tag));
    Some(tag.trim_end_matches("-distroless").trim_end_matches("-debug"))
}

/// Names a pod's workload the way `kubectl rollout restart` wants it, after its namespace.
fn workload(pod: &Value) -> String {
    let owner = pod.items("/metadata/ownerReferences").iter().find(|owner| owner["controller"] == true);
    let (kind, name) = owner.map_or(("Pod", pod.name()), |owner| (owner.text("/kind"), owner.text("/name")));
    let deployment = pod.label("pod-template-hash").and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'));
    let (kind, name) = deployment.filter(|_| kind == "ReplicaSet").map_or((kind, name), |name| ("Deployment", name));
    format!("{}/{}/{name}", pod.text("/metadata/namespace"), kind.to_lowercase())
}

fn finding(member: &str, current: &str, outdated: &Outdated, distrusted: &BTreeSet<String>) -> Finding {
    if outdated.is_empty() && distrusted.is_empty() {
        let message = "every pod has the proxy that it would get on a restart".to_owned();
        return Finding { holds: false, reason: "ProxiesCurrent".to_owned(), message };
    }
    let line = |trouble: &str, workloads: &BTreeSet<String>| {
        let mut named: Vec<_> = workloads.iter().take(MOST_NAMED).cloned().collect();
        named.extend((workloads.len() > MOST_NAMED).then(|| format!("and {} more", workloads.len() - MOST_NAMED)));
        format!("in {member}, {trouble}: {}", named.join(", "))
    };
    let wrong_root = (!distrusted.is_empty()).then(|| line("may hold a root that is not the mesh's", distrusted));
    let reason = if wrong_root.is_some() { "WrongRoot" } else { "OldProxies" };
    let old = outdated.iter().map(|(version, them)| line(&format!("on proxy {version} and not {current}"), them));
    let message = wrong_root.into_iter().chain(old).collect::<Vec<_>>().join("; ");
    Finding { holds: true, reason: reason.to_owned(), message }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_proxys_version_is_its_tag_wherever_it_comes_from() {
        for list in ["containers", "initContainers"] {
            let pod = |image| json!({ "spec": { list: [{ "name": "app", "image": "app:2" }, { "name": PROXY, "image": image }] } });
            for image in ["docker.io/istio/proxyv2:1.31.4", "mirror:5000/proxyv2:1.31.4-distroless@sha256:ab"] {
                assert_eq!(proxy_version(&pod(image)), Some("1.31.4"));
            }
            assert_eq!(proxy_version(&pod("istio/proxyv2@sha256:ab")), Some("ab"));
        }
    }

    #[test]
    fn a_pod_is_named_by_what_restarts_it() {
        let named = |kind, name, hash| {
            let owners = json!([{ "kind": kind, "name": name, "controller": true }]);
            let labels = json!({ "pod-template-hash": hash });
            workload(&json!({ "metadata": { "namespace": "shop", "ownerReferences": owners, "labels": labels } }))
        };
        assert_eq!(named("ReplicaSet", "web-5d8f", Some("5d8f")), "shop/deployment/web");
        assert_eq!(named("ReplicaSet", "web", None), "shop/replicaset/web");
        assert_eq!(named("StatefulSet", "db", None), "shop/statefulset/db");
        assert_eq!(workload(&json!({ "metadata": { "namespace": "shop", "name": "once" } })), "shop/pod/once");
    }

    #[test]
    fn pods_that_a_restart_would_not_change_are_left_out() {
        let follows = |annotation: &str, value, phase| {
            let annotations = json!({ "sidecar.istio.io/status": "{}", annotation: value });
            follows_injector(&json!({ "metadata": { "annotations": annotations }, "status": { "phase": phase } }))
        };
        assert!(follows("istio.io/rev", "default", "Running"));
        assert!(!follows("istio.io/rev", "default", "Succeeded"));
        assert!(!follows("istio.io/rev", "canary", "Running"));
        assert!(!follows("sidecar.istio.io/proxyImage", "own:1", "Running"));
    }

    #[test]
    fn a_long_list_says_how_much_it_leaves_out() {
        let workloads = (0..MOST_NAMED + 3).map(|n| format!("shop/pod/{n}")).collect();
        let found = finding("shop", "1.31.4", &[("1.30.2".to_owned(), workloads)].into(), &BTreeSet::new());
        assert!(found.holds && found.message.ends_with(", and 3 more"), "{found:?}");
    }
}
