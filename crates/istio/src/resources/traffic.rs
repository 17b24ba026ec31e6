//! A pod that calls a Service through the mesh. It is ready once the right member has answered.

use std::time::Duration;

use meshwright_core::access::ClusterAccess;
use meshwright_core::graph::{Input, ResourceKind, Role, Traits};
use meshwright_kube::access::unless_gone;
use meshwright_kube::connection::{Connection, collection};
use meshwright_kube::object::{Fields, OWNER_LABEL, unavailable};
use meshwright_kube::unmark::unmark;
use meshwright_kube::{ObjectRef, rollout};
use meshwright_provider::{Context, Health, Marks, Observed, ProviderError, Purpose, Resource, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const CONTAINER: &str = "probe";
/// With the pauses, five minutes or more: enough for a new load balancer's targets to turn healthy.
const TRIES: &str = "60";
const PAUSE_SECONDS: &str = "5";
/// Takes the URL, the expected answer, the number of tries and the pause. What it prints becomes the step's message.
const SCRIPT: &str = r#"for try in $(seq "$3"); do
  answer=$(timeout 5 wget -q -O - "$1" 2>&1) && [ "$answer" = "$2" ] && exit 0
  sleep "$4"
done
echo "the last answer was: ${answer:-none in time}"
exit 1"#;

#[derive(Debug, Serialize, Deserialize)]
pub struct TrafficProbe {
    pub cluster: Input<ClusterAccess>,
    pub namespace: String,
    /// An image with BusyBox's `sh` and `wget`.
    pub image: String,
    /// The member that must answer, with its name.
    pub member: String,
    pub url: String,
    /// Any change to it sends the requests again.
    pub occasion: String,
}

/// A pod with a sidecar and one unprivileged container that runs a shell script with `arguments`.
pub fn shell_pod(container: &str, image: &str, script: &str, arguments: &[&str]) -> Value {
    let command = [&["sh", "-c", script, container], arguments].concat();
    json!({
        "metadata": { "labels": { "sidecar.istio.io/inject": "true" } },
        "spec": {
            "terminationGracePeriodSeconds": 1,
            "nodeSelector": { "kubernetes.io/os": "linux" },
            "containers": [{
                "name": container,
                "image": image,
                "command": command,
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "resources": { "requests": { "cpu": "5m", "memory": "8Mi" } },
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": 65534,
                    "allowPrivilegeEscalation": false,
                    "capabilities": { "drop": ["ALL"] },
                    "seccompProfile": { "type": "RuntimeDefault" },
                },
            }],
        },
    })
}

impl TrafficProbe {
    fn target(&self) -> ObjectRef {
        ObjectRef::new("v1", "Pod", &self.namespace, &format!("probe-{}", self.member))
    }

    /// The container decides, as the pod lives on for as long as its sidecar does.
    fn verdict(&self, pod: &Value) -> Health<()> {
        let (member, url) = (&self.member, &self.url);
        let failed = |cause: &str| {
            let message = format!("{member} did not answer through the mesh at {url}: {}", cause.trim());
            Health::CreateFailed(ProviderError::blocked("TrafficFailed", message))
        };
        let own = pod.items("/status/containerStatuses").iter().find(|container| container["name"] == CONTAINER);
        match own.and_then(|container| container.pointer("/state/terminated")) {
            Some(ended) if ended["exitCode"] == 0 => Health::Ready(()),
            Some(ended) => failed(ended["message"].as_str().unwrap_or(ended.text("/reason"))),
            None if pod.text("/status/phase") == "Failed" => failed(pod.text("/status/message")),
            None => {
                let trouble = rollout::pod_trouble(pod).map(|trouble| format!("; {trouble}")).unwrap_or_default();
                Health::Starting(format!("waiting for {member} to answer through the mesh{trouble}"))
            }
        }
    }

    async fn look(&self, cx: &Context) -> Result<Observed<()>> {
        let target = self.target();
        let Some(live) = Connection::to(cx, &self.cluster).await?.get(&target).await? else {
            return Ok(Observed::Absent);
        };
        let health = self.verdict(&live);
        if matches!(health, Health::Ready(())) {
            cx.note(format!("{} answered at {}", self.member, self.url));
        }
        Ok(unavailable(cx, &live).unwrap_or_else(|| Observed::found(target.to_string(), health)))
    }
}

impl ResourceKind for TrafficProbe {
    const TRAITS: Traits = Traits::new("istio/traffic-probe", Role::Owned)
        .identity(&["cluster", "namespace", "member"])
        .immutable(&["image", "url", "occasion"])
        .timeout(Duration::from_mins(15));
    type Outputs = ();
}

impl Resource for TrafficProbe {
    const MARKS: Marks = Marks::Removable;

    async fn observe(&self, cx: &Context) -> Result<Observed<()>> {
        match cx.purpose {
            // Kubernetes clears finished pods away, which is no drift.
            Purpose::Inspect => Ok(Observed::ready(self.target().to_string(), ())),
            Purpose::Converge | Purpose::Remove => unless_gone(cx, &self.cluster, self.look(cx)).await,
        }
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        let target = self.target();
        let mut pod = shell_pod(CONTAINER, &self.image, SCRIPT, &[&self.url, &self.member, TRIES, PAUSE_SECONDS]);
        pod["metadata"]["name"] = json!(target.name);
        pod["metadata"]["labels"][OWNER_LABEL] = json!(cx.fingerprint());
        pod["spec"]["restartPolicy"] = json!("Never");
        let api = Connection::to(cx, &self.cluster).await?;
        api.post(&collection("v1", Some(&self.namespace), "pods"), &pod).await?;
        Ok(Some(target.to_string()))
    }

    async fn delete(&self, cx: &Context, _id: &str) -> Result<()> {
        Connection::to(cx, &self.cluster).await?.delete_ours(cx, &self.target()).await
    }

    async fn unmark(&self, cx: &Context, _id: &str) -> Result<()> {
        unmark(cx, &self.cluster, &self.target()).await
    }
}
