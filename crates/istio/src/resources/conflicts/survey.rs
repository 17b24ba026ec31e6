//! Holds claims against a cluster. It only reads, and tries things in dry runs.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use meshwright_kube::ObjectRef;
use meshwright_kube::connection::{Connection, collection};
use meshwright_kube::helm::History;
use meshwright_kube::object::{Fields, OWNER_LABEL};
use meshwright_provider::Result;
use serde_json::{Value, json};

use super::claim::{Claim, chart_object};
use crate::resources::injection;
use crate::resources::intermediate_ca::SECRET;

const MOST_NAMED: usize = 5;
/// The verb, group and resource of what only a cluster's administrator may usually do.
const RIGHTS: [(&str, &str, &str); 4] = [
    ("create", "apiextensions.k8s.io", "customresourcedefinitions"),
    ("create", "admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
    ("create", "rbac.authorization.k8s.io", "clusterrolebindings"),
    ("create", "", "secrets"),
];

pub(super) struct Survey<'a> {
    pub api: &'a Connection,
    /// Of all that the object has made or begun to make.
    pub fingerprints: BTreeSet<String>,
}

impl Survey<'_> {
    /// What is in the way of `claim`, and how to go on.
    pub async fn obstacle(&self, claim: &Claim) -> Result<Option<String>> {
        match claim {
            Claim::Object(target) => self.taken_name(target).await,
            Claim::Release { namespace, name, objects } => self.taken_release(namespace, name, objects).await,
            Claim::IstioDefinitions(namespace, release) => self.taken_definitions(namespace, release).await,
            Claim::ControlPlane(namespace, release) => self.other_istio(namespace, release).await,
            Claim::Injection(namespace) => {
                let live = self.api.get(&ObjectRef::namespace(namespace)).await?;
                Ok(live.as_ref().and_then(injection::opt_out).map(|label| {
                    format!(
                        "the namespace {namespace} has the label {label}, so the mesh's pods there would get no proxy: \
                         remove the label, or choose another namespace"
                    )
                }))
            }
            Claim::Sidecars(namespace) => injection::sidecar_refusal(self.api, namespace).await,
            Claim::StorageClass(name) => super::storage::missing_class(self.api, name.as_deref()).await,
            Claim::Unconfined(namespace) => {
                let live = self.api.get(&ObjectRef::namespace(namespace)).await?.unwrap_or_default();
                Ok((live.label("pod-security.kubernetes.io/enforce") == Some("restricted")).then(|| {
                    format!(
                        "the namespace {namespace} has the label pod-security.kubernetes.io/enforce=restricted, which \
                         refuses Istio's pods: change it to baseline, or give them a seccompProfile in the chart's values"
                    )
                }))
            }
        }
    }

    pub fn is_ours(&self, release: &History) -> bool {
        release.owners().any(|owner| self.fingerprints.contains(owner))
    }

    async fn taken_name(&self, target: &ObjectRef) -> Result<Option<String>> {
        let is_ours = |live: &Value| live.label(OWNER_LABEL).is_some_and(|it| self.fingerprints.contains(it));
        Ok(self.api.get(target).await?.filter(|live| !is_ours(live) && !live.is_terminating()).map(|live| {
            let advice = if target.name == SECRET && live.label(OWNER_LABEL).is_some() {
                "it holds the root of a mesh that the service installed. If the database has lost that mesh, restore a \
                 backup that has it, since a new root cuts its workloads off; otherwise remove that mesh"
            } else {
                "delete it if nothing needs it"
            };
            format!("{target} exists in {} and is not this mesh's: {advice}", target.namespace)
        }))
    }

    async fn taken_release(&self, namespace: &str, name: &str, objects: &[String]) -> Result<Option<String>> {
        if let Some(history) = History::read(self.api, namespace, name).await?
            && !self.is_ours(&history)
        {
            return Ok(Some(format!(
                "the Helm release {namespace}/{name} exists and is not this mesh's: \
                 remove it with `helm uninstall {name} --namespace {namespace}`, if nothing needs it"
            )));
        }
        let targets: Vec<_> = objects.iter().map(|object| chart_object(namespace, object)).collect();
        let found = try_join_all(targets.iter().map(|target| self.api.get(target))).await?;
        let taken = found.iter().flatten().filter(|live| !is_part_of(live, namespace, name) && !live.is_terminating());
        Ok(listed(taken.map(|live| ObjectRef::of(live).to_string()).collect()).map(|taken| {
            format!(
                "the Helm release {namespace}/{name} would create objects that already exist ({taken}): delete those \
                 objects if nothing needs them"
            )
        }))
    }

    async fn taken_definitions(&self, namespace: &str, release: &str) -> Result<Option<String>> {
        let path = collection("apiextensions.k8s.io/v1", None, "customresourcedefinitions");
        let groups = ["networking", "security", "telemetry", "extensions"].map(|it| format!(".{it}.istio.io"));
        let mut taken = self.api.list_metadata(&path, &[]).await?;
        taken.retain(|it| groups.iter().any(|group| it.name().ends_with(group)) && !is_part_of(it, namespace, release));
        // Deleting a CRD would delete the user's objects with it.
        Ok(listed(taken.iter().map(|it| it.name().to_owned()).collect()).map(|taken| {
            format!(
                "Istio's CRDs are from another installation ({taken}): to hand them over and keep their objects, \
                 give each the label app.kubernetes.io/managed-by=Helm and the annotations \
                 meta.helm.sh/release-name={release} and meta.helm.sh/release-namespace={namespace}"
            )
        }))
    }

    /// Whatever its namespace and revision, another istiod would fight ours over the roots in every namespace.
    async fn other_istio(&self, namespace: &str, release: &str) -> Result<Option<String>> {
        let kinds = [
            ("Deployment", collection("apps/v1", None, "deployments"), "app=istiod"),
            (
                "MutatingWebhookConfiguration",
                collection("admissionregistration.k8s.io/v1", None, "mutatingwebhookconfigurations"),
                "app=sidecar-injector,istio.io/rev",
            ),
        ];
        let mut others = Vec::new();
        for (kind, path, selector) in kinds {
            let found = self.api.list_metadata(&path, &[("labelSelector", selector)]).await?;
            for live in found.iter().filter(|live| !is_part_of(live, namespace, release) && !live.is_terminating()) {
                let place = live["metadata"]["namespace"].as_str().map(|it| format!(" in {it}")).unwrap_or_default();
                others.push(format!("{kind}/{}{place}", live.name()));
            }
        }
        Ok(listed(others).map(|others| {
            format!("another Istio is installed ({others}): uninstall it, or leave this cluster out of the mesh")
        }))
    }

    pub async fn missing_right(&self) -> Result<Option<String>> {
        let path = format!("{}?dryRun=All", collection("authorization.k8s.io/v1", None, "selfsubjectaccessreviews"));
        for (verb, group, resource) in RIGHTS {
            let asked = json!({ "verb": verb, "group": group, "resource": resource });
            let review = self.api.post(&path, &json!({ "spec": { "resourceAttributes": asked } })).await?;
            if review["status"]["allowed"] != true {
                return Ok(Some(format!(
                    "the cluster's kubeconfig may not {verb} {resource}: bind its user to the role cluster-admin"
                )));
            }
        }
        Ok(None)
    }
}

/// Helm's own rule for what a release may take over.
fn is_part_of(live: &Value, namespace: &str, release: &str) -> bool {
    live.label("app.kubernetes.io/managed-by") == Some("Helm")
        && live.annotation("meta.helm.sh/release-name") == Some(release)
        && live.annotation("meta.helm.sh/release-namespace") == Some(namespace)
}

fn listed(mut names: Vec<String>) -> Option<String> {
    let more = names.len().saturating_sub(MOST_NAMED);
    names.truncate(MOST_NAMED);
    names.extend((more > 0).then(|| format!("and {more} more")));
    (!names.is_empty()).then(|| names.join(", "))
}
