//! Checks that Istio's injector answers. A gateway's pod that is made any sooner never gets an image.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ClusterAccess;
use super::access::unless_gone;
use super::connection::{Connection, collection};
use super::object::Fields;
use crate::graph::{Input, Role, Traits};
use crate::provider::{Context, Health, Observed, Resource, Result};

/// The image name that the injector replaces.
const PLACEHOLDER: &str = "auto";

#[derive(Debug, Serialize, Deserialize)]
pub struct InjectionCheck {
    pub cluster: Input<ClusterAccess>,
    /// Where to try a pod, in a dry run.
    pub namespace: String,
}

/// Shaped like a gateway's pod, which needs no privileges and so passes any Pod Security level.
fn probe() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": "meshwright-injection-check-",
            "labels": { "sidecar.istio.io/inject": "true" },
            "annotations": { "inject.istio.io/templates": "gateway" },
        },
        "spec": {
            "securityContext": { "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" } },
            "containers": [{
                "name": "istio-proxy",
                "image": PLACEHOLDER,
                "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
            }],
        },
    })
}

/// A pod as the injector would leave it, or else what is awaited.
pub(super) async fn trial(api: &Connection, namespace: &str) -> Result<Result<Value, String>> {
    let path = format!("{}?dryRun=All", collection("v1", Some(namespace), "pods"));
    let waiting = |cause: &str| Ok(Err(format!("waiting for sidecar injection to answer: {cause}")));
    match api.post(&path, &probe()).await {
        Ok(pod) if pod.items("/spec/containers").iter().all(|it| it["image"] != PLACEHOLDER) => Ok(Ok(pod)),
        Ok(_) => waiting("a trial pod came back unchanged"),
        // What admission says while the webhook is unreachable or the namespace has no service account yet.
        Err(failure) if matches!(failure.code.as_str(), "ServerError" | "Forbidden") => waiting(&failure.message),
        Err(failure) => Err(failure),
    }
}

impl InjectionCheck {
    async fn look(&self, cx: &Context) -> Result<Observed<()>> {
        let trial = trial(&Connection::to(cx, &self.cluster).await?, &self.namespace).await?;
        if trial.is_ok() {
            cx.note("a trial pod got its proxy");
        }
        Ok(Observed::found(&self.namespace, trial.map_or_else(Health::Starting, |_| Health::Ready(()))))
    }
}

impl Resource for InjectionCheck {
    const TRAITS: Traits = Traits::new("istio/injection-check", Role::Check);
    type Outputs = ();

    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        unless_gone(cx, &self.cluster, self.look(cx)).await
    }
}
