//! Whether an object is really ready, and if not, why.

use meshwright_provider::Result;
use serde_json::Value;

use crate::ObjectRef;
use crate::connection::{Connection, collection};
use crate::object::Fields;

/// What `live` still waits for, or `None` once it is ready.
pub async fn awaited(api: &Connection, live: &Value) -> Result<Option<String>> {
    let Some(progress) = unfinished(live) else { return Ok(None) };
    let waiting = format!("waiting for {}: {progress}", ObjectRef::of(live));
    Ok(Some(match obstacle(api, live).await? {
        Some(obstacle) => format!("{waiting}; {obstacle}"),
        None => waiting,
    }))
}

fn unfinished(live: &Value) -> Option<String> {
    let status = |field: &str| live.number(&format!("/status/{field}"));
    let replicas = live.number("/spec/replicas");
    let (wanted, updated, available, present) = match (live.text("/apiVersion"), live.text("/kind")) {
        ("apps/v1", "Deployment" | "StatefulSet") => {
            (replicas, status("updatedReplicas"), status("availableReplicas"), status("replicas"))
        }
        ("apps/v1", "DaemonSet") => {
            let wanted = status("desiredNumberScheduled");
            (wanted, status("updatedNumberScheduled"), status("numberAvailable"), wanted)
        }
        (_, "CustomResourceDefinition") => {
            return live.condition("Established", "True").is_none().then(|| "it is not established".to_owned());
        }
        _ => return None,
    };
    // With these strategies, the controller leaves old pods alone on purpose.
    let updates_all = live.text("/spec/updateStrategy/type") != "OnDelete"
        && live.number("/spec/updateStrategy/rollingUpdate/partition") == 0;
    if status("observedGeneration") < live.number("/metadata/generation") {
        Some("its controller has not seen the change yet".to_owned())
    } else if updates_all && updated < wanted {
        Some(format!("{updated} of {wanted} pods are up to date"))
    } else if updates_all && present > updated {
        Some(format!("{} old pods are pending termination", present - updated))
    } else {
        (available < wanted).then(|| format!("{available} of {wanted} pods are available"))
    }
}

async fn obstacle(api: &Connection, workload: &Value) -> Result<Option<String>> {
    if let Some(failure) = workload.condition("ReplicaFailure", "True") {
        return Ok(Some(failure.text("/message").to_owned()));
    }
    let Some(labels) = workload["spec"]["selector"]["matchLabels"].as_object() else { return Ok(None) };
    let selector: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={}", value.text(""))).collect();
    let path = collection("v1", Some(workload.text("/metadata/namespace")), "pods");
    let pods = api.list(&path, &[("labelSelector", &selector.join(","))]).await?;
    Ok(pods.iter().filter(|pod| !pod.is_terminating()).find_map(pod_trouble))
}

pub fn pod_trouble(pod: &Value) -> Option<String> {
    let containers = pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
    let mut stuck = containers
        .map(|container| &container["state"]["waiting"])
        .filter(|waiting| !matches!(waiting.text("/reason"), "" | "ContainerCreating" | "PodInitializing"));
    let cause = pod.condition("PodScheduled", "False").or_else(|| stuck.next())?;
    Some(format!("pod {} is {}: {}", pod.name(), cause.text("/reason"), cause.text("/message")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deployment(observed: i64, present: i64, updated: i64, available: i64) -> Value {
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "generation": 2 }, "spec": { "replicas": 2 },
            "status": {
                "observedGeneration": observed, "replicas": present,
                "updatedReplicas": updated, "availableReplicas": available,
            },
        })
    }

    #[test]
    fn old_pods_do_not_make_a_deployment_ready() {
        assert_eq!(unfinished(&deployment(2, 2, 2, 2)), None);
        assert_eq!(unfinished(&deployment(1, 2, 2, 2)).unwrap(), "its controller has not seen the change yet");
        assert_eq!(unfinished(&deployment(2, 3, 1, 2)).unwrap(), "1 of 2 pods are up to date");
        assert_eq!(unfinished(&deployment(2, 4, 2, 2)).unwrap(), "2 old pods are pending termination");
        assert_eq!(unfinished(&deployment(2, 2, 2, 1)).unwrap(), "1 of 2 pods are available");
    }

    #[test]
    fn a_stuck_pod_says_why() {
        let pod = |reason| {
            let container = json!({ "state": { "waiting": { "reason": reason, "message": "no such image" } } });
            json!({ "metadata": { "name": "web" }, "status": { "containerStatuses": [container] } })
        };
        assert_eq!(pod_trouble(&pod("ImagePullBackOff")).unwrap(), "pod web is ImagePullBackOff: no such image");
        assert_eq!(pod_trouble(&pod("ContainerCreating")), None);
    }
}
