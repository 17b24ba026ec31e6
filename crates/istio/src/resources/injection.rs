//! Checks that Istio's injector answers. A gateway's pod that is made any sooner never gets an image.

use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_kube::ObjectRef;
use meshwright_kube::access::unless_gone;
use meshwright_kube::connection::{Connection, collection};
use meshwright_kube::object::Fields;
use meshwright_provider::{Context, Health, Observed, ProviderError, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The image name that the injector replaces.
const PLACEHOLDER: &str = "auto";
const INJECT_LABEL: &str = "sidecar.istio.io/inject";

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
            "labels": { INJECT_LABEL: "true" },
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

async fn dry_run(api: &Connection, namespace: &str, pod: &Value) -> Result<Value> {
    api.post(&format!("{}?dryRun=All", collection("v1", Some(namespace), "pods")), pod).await
}

/// The label of a namespace that keeps all of the injector's webhooks from being called there.
pub(super) fn opt_out(namespace: &Value) -> Option<String> {
    match (namespace.label("istio-injection"), namespace.label("istio.io/rev")) {
        (Some("enabled"), _) | (None, None | Some("default")) => None,
        (Some(value), _) => Some(format!("istio-injection={value}")),
        (None, Some(revision)) => Some(format!("istio.io/rev={revision}")),
    }
}

/// `preferred`, unless its owner has opted it out of injection, which is no harm to the other namespaces.
async fn trial_namespace(api: &Connection, preferred: &str) -> Result<String> {
    if api.get(&ObjectRef::namespace(preferred)).await?.as_ref().and_then(opt_out).is_none() {
        return Ok(preferred.to_owned());
    }
    let all = api.list_metadata(&collection("v1", None, "namespaces"), &[]).await?;
    let is_open = |it: &&Value| opt_out(it).is_none() && !it.is_terminating() && !it.name().starts_with("kube-");
    Ok(all.iter().find(is_open).map_or(preferred, Fields::name).to_owned())
}

/// Why no pod of a namespace could have a sidecar, whose init container needs privileges. It needs no injector.
pub(super) async fn sidecar_refusal(api: &Connection, namespace: &str) -> Result<Option<String>> {
    let mut pod = probe();
    pod["metadata"] = json!({ "generateName": "meshwright-sidecar-check-", "labels": { INJECT_LABEL: "false" } });
    let is_refusal = |failure: &ProviderError| matches!(failure.code.as_str(), "Forbidden" | "Invalid" | "NotFound");
    match dry_run(api, namespace, &pod).await {
        Ok(admitted) if admitted.label("eks.amazonaws.com/fargate-profile").is_some() => {
            return Ok(Some(on_fargate(namespace)));
        }
        Ok(_) => {}
        // A new namespace gets its service account in a moment.
        Err(failure) if failure.message.contains("error looking up service account") => {
            return Err(ProviderError::wait(failure.message));
        }
        // The namespace is yet to be made, or its policies refuse the trial pod for reasons that say nothing of sidecars.
        Err(failure) if is_refusal(&failure) => return Ok(None),
        Err(failure) => return Err(failure),
    }
    let rights = json!({
        "runAsNonRoot": false,
        "runAsUser": 0,
        "allowPrivilegeEscalation": false,
        "capabilities": { "add": ["NET_ADMIN", "NET_RAW"], "drop": ["ALL"] },
    });
    pod["spec"]["initContainers"] = json!([{ "name": "istio-init", "image": PLACEHOLDER, "securityContext": rights }]);
    match dry_run(api, namespace, &pod).await {
        Err(failure) if is_refusal(&failure) => Ok(Some(format!(
            "the namespace {namespace} refuses pods with a sidecar, whose init container needs NET_ADMIN ({}): \
             allow that there, for Pod Security with the label pod-security.kubernetes.io/enforce=privileged",
            failure.message
        ))),
        outcome => outcome.map(|_| None),
    }
}

pub fn on_fargate(namespace: &str) -> String {
    format!(
        "the pods of the namespace {namespace} run on Fargate, which cannot run a sidecar: \
         narrow the Fargate profile with labels, or keep the namespace out of the mesh"
    )
}

/// A pod as the injector would leave it, or else what is awaited.
pub(super) async fn trial(api: &Connection, namespace: &str) -> Result<Result<Value, String>> {
    let namespace = trial_namespace(api, namespace).await?;
    let waiting = |cause: &str| Ok(Err(format!("waiting for sidecar injection to answer: {cause}")));
    match dry_run(api, &namespace, &probe()).await {
        Ok(pod) if pod.items("/spec/containers").iter().all(|it| it["image"] != PLACEHOLDER) => Ok(Ok(pod)),
        Ok(_) => waiting("a dry-run pod was not injected"),
        // What admission says while the webhook is unreachable or the namespace has no service account yet.
        Err(failure) if matches!(failure.code.as_str(), "ServerError" | "Forbidden") => waiting(&failure.message),
        Err(failure) => Err(failure),
    }
}

impl InjectionCheck {
    async fn look(&self, cx: &Context) -> Result<Observed<()>> {
        let trial = trial(&Connection::to(cx, &self.cluster).await?, &self.namespace).await?;
        if trial.is_ok() {
            cx.note("a dry-run pod was injected with a proxy");
        }
        Ok(Observed::found(&self.namespace, trial.map_or_else(Health::Starting, |_| Health::Ready(()))))
    }
}

impl ResourceKind for InjectionCheck {
    const TRAITS: Traits = Traits::new("istio/injection-check", Role::Check);
    type Outputs = ();
}

impl Resource for InjectionCheck {
    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        unless_gone(cx, &self.cluster, self.look(cx)).await
    }
}
