//! A primary's running istiod: restarting it, and asking it what it knows.
//!
//! It is asked through a port forward, so no firewall has to open, and a gateway's hostname need not resolve here.

use meshwright_core::access::ClusterAccess;
use meshwright_kube::ObjectRef;
use meshwright_kube::connection::{Connection, collection};
use meshwright_kube::object::Fields;
use meshwright_kube::port_forward::PortForward;
use meshwright_provider::{Context, ProviderError, Result};
use serde_json::{Value, json};

pub const NAME: &str = "istiod";
const MONITORING_PORT: u16 = 15014;
const RESTART_ANNOTATION: &str = "meshwright/restarted-for";

pub struct Istiod {
    pub deployment: Value,
}

/// What each pod shows on one of its debug pages, by the pod's name, or why the pages are closed to us.
pub type Reports = Result<Vec<(String, Value)>, String>;

impl Istiod {
    pub async fn find(api: &Connection, namespace: &str) -> Result<Option<Self>> {
        let deployment = api.get(&ObjectRef::new("apps/v1", "Deployment", namespace, NAME)).await?;
        Ok(deployment.map(|deployment| Self { deployment }))
    }

    pub fn was_restarted_for(&self, occasion: &str) -> bool {
        self.deployment["spec"]["template"]["metadata"]["annotations"][RESTART_ANNOTATION] == occasion
    }

    /// Replaces its pods, once for each `occasion`. Proxies keep their configuration meanwhile.
    pub async fn restart(&self, api: &Connection, occasion: &str) -> Result<()> {
        let template = json!({ "metadata": { "annotations": { RESTART_ANNOTATION: occasion } } });
        api.amend(&self.deployment, json!({ "spec": { "template": template } })).await
    }

    /// Whether it hangs, or drops a member's endpoints, when a remote secret changes: istio/istio#60612 and #61043.
    pub fn mishandles_changed_secrets(&self) -> bool {
        matches!(self.deployment.label("app.kubernetes.io/version"), Some("1.30.0" | "1.30.1" | "1.30.2" | "1.30.3"))
    }

    /// Every replica is asked, as each reads the other members for itself.
    pub async fn ask(&self, cx: &Context, api: &Connection, cluster: &ClusterAccess, page: &str) -> Result<Reports> {
        let labels = self.deployment["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let selector: Vec<_> = labels.map(|(key, value)| format!("{key}={}", value.text(""))).collect();
        let path = collection("v1", Some(self.deployment.text("/metadata/namespace")), "pods");
        let mut pods = api.list(&path, &[("labelSelector", &selector.join(","))]).await?;
        pods.retain(|pod| !pod.is_terminating() && pod.condition("Ready", "True").is_some());
        if pods.is_empty() {
            return Err(ProviderError::wait("waiting for a pod of istiod to be ready"));
        }

        let (forward, mut reports) = (PortForward::open(&cx.services, cluster).await?, Vec::new());
        for pod in &pods {
            let unusable =
                |cause: &str| ProviderError::wait(format!("waiting for {} to serve {page}: {cause}", pod.name()));
            let answer = match forward.get(pod, MONITORING_PORT, page).await {
                Ok(answer) => answer,
                Err(failure) if failure.code == "Forbidden" => return Ok(Err(failure.message)),
                Err(failure) => return Err(unusable(&failure.message)),
            };
            match (answer.status, serde_json::from_str::<Value>(&answer.body)) {
                (200, Ok(report)) => reports.push((pod.name().to_owned(), report)),
                (404, _) => return Ok(Err("its debug pages are switched off (ENABLE_DEBUG_ON_HTTP)".to_owned())),
                (status, _) => return Err(unusable(&format!("it answered {status}, without a report"))),
            }
        }
        Ok(Ok(reports))
    }
}
