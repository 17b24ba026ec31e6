//! What each kind of resource needs of a cluster before it can be made there. No I/O.

use meshwright_core::graph::ResourceKind;
use meshwright_kube::object::Fields;
use meshwright_kube::{GeneratedSecret, HelmRelease, Manifest, Mark, ObjectRef};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::resources::{IntermediateCa, RemoteSecret, TrafficProbe, VolumeClaim};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Claim {
    /// The name is free.
    Object(ObjectRef),
    /// The release's name is free, and so are those of its chart's objects, each written `KIND/NAME`.
    Release { namespace: String, name: String, objects: Vec<String> },
    /// Helm can take over the Istio CRDs that are there, into the release with this namespace and name.
    IstioDefinitions(String, String),
    /// No Istio is there but the release with this namespace and name, and we have the rights to install one.
    ControlPlane(String, String),
    /// The injector is called for a pod of this namespace that asks for it.
    Injection(String),
    /// This namespace takes pods with the privileges of a sidecar's init container.
    Sidecars(String),
    /// This namespace takes pods without a seccomp profile.
    Unconfined(String),
    /// The cluster has this storage class, or else a default one.
    StorageClass(Option<String>),
}

impl Claim {
    /// `settings` may still hold references, so they are read as plain JSON.
    pub fn of(kind: &str, settings: &Value) -> Vec<Self> {
        let namespace = settings.text("/namespace");
        let object = |kind, name: &str| Self::Object(ObjectRef::new("v1", kind, namespace, name));
        if kind == HelmRelease::TRAITS.kind {
            Self::of_release(settings)
        } else if kind == Manifest::TRAITS.kind {
            let target = ObjectRef::of(&settings["object"]);
            let pods = (target.kind == "Deployment").then(|| Self::of_meshed_pods(&target.namespace));
            pods.into_iter().flatten().chain([Self::Object(target)]).collect()
        } else if kind == IntermediateCa::TRAITS.kind {
            vec![object("Secret", "cacerts")]
        } else if kind == RemoteSecret::TRAITS.kind {
            vec![object("Secret", &format!("istio-remote-secret-{}", settings.text("/member")))]
        } else if kind == GeneratedSecret::TRAITS.kind {
            vec![object("Secret", settings.text("/name"))]
        } else if kind == VolumeClaim::TRAITS.kind {
            let class = settings["class"].as_str();
            let theirs = (class != Some(VolumeClaim::EBS_CLASS)).then(|| Self::StorageClass(class.map(str::to_owned)));
            theirs.into_iter().chain([object("PersistentVolumeClaim", settings.text("/name"))]).collect()
        } else if kind == TrafficProbe::TRAITS.kind {
            vec![object("Pod", &format!("probe-{}", settings.text("/member")))]
        } else if kind == Mark::TRAITS.kind && settings["key"] == "istio-injection" {
            vec![Self::Sidecars(settings.text("/target/name").to_owned())]
        } else {
            // A namespace that exists is used as it is, and any other label is put back when the member leaves.
            Vec::new()
        }
    }

    fn of_meshed_pods(namespace: &str) -> Vec<Self> {
        vec![Self::Injection(namespace.to_owned()), Self::Sidecars(namespace.to_owned())]
    }

    fn of_release(settings: &Value) -> Vec<Self> {
        let (namespace, name) = (settings.text("/namespace").to_owned(), settings.text("/name").to_owned());
        let (chart, values) = (settings.text("/chart/name"), &settings["values"]);
        let unconfined = (!values.to_string().contains("seccompProfile")).then(|| Self::Unconfined(namespace.clone()));
        let mut claims = match chart {
            "base" if values["base"]["enableCRDTemplates"] == false || !values["base"]["excludedCRDs"].is_null() => {
                Vec::new()
            }
            "base" => vec![Self::IstioDefinitions(namespace.clone(), name.clone())],
            "istiod" => {
                let alone = Self::ControlPlane(namespace.clone(), name.clone());
                [alone].into_iter().chain(unconfined.filter(|_| values["profile"] != "remote")).collect()
            }
            "gateway" => {
                let injection = values.text("/revision").is_empty().then(|| Self::Injection(namespace.clone()));
                injection.into_iter().chain(unconfined).collect()
            }
            _ => Self::of_meshed_pods(&namespace),
        };
        let objects = chart_objects(chart, &namespace, &name, values);
        claims.insert(0, Self::Release { namespace, name, objects });
        claims
    }
}

/// The objects of a chart that Helm would refuse to take over, as far as they can be told without rendering it.
fn chart_objects(chart: &str, namespace: &str, release: &str, values: &Value) -> Vec<String> {
    const CLUSTER_RIGHTS: &[&str] = &["ClusterRole", "ClusterRoleBinding"];
    const RIGHTS: &[&str] = &["Role", "RoleBinding"];
    let mut objects = Vec::new();
    let mut add = |is_made: bool, kinds: &[&str], name: &str| {
        objects.extend(kinds.iter().filter(|_| is_made).map(|kind| format!("{kind}/{name}")));
    };
    let own_account = |account: &Value| account["create"] != false && account.text("/name").is_empty();
    let own_rights = values["rbac"].is_null() && values["skipResources"].is_null();
    match chart {
        "base" => {
            add(true, &["ServiceAccount"], "istio-reader-service-account");
            add(values["defaultRevision"] != "", &["ValidatingWebhookConfiguration"], "istiod-default-validator");
        }
        "istiod" => {
            let is_primary = values["profile"] != "remote";
            add(true, &["Service"], "istiod");
            add(true, &["MutatingWebhookConfiguration"], "istio-sidecar-injector");
            add(true, &["ValidatingWebhookConfiguration"], &format!("istio-validator-{namespace}"));
            add(true, CLUSTER_RIGHTS, &format!("istio-reader-clusterrole-{namespace}"));
            add(values["configMap"].as_bool().unwrap_or(is_primary), &["ConfigMap"], "istio");
            add(is_primary, &["ConfigMap"], "istio-sidecar-injector");
            add(is_primary, &["ConfigMap"], "values");
            add(is_primary, &["Deployment", "ServiceAccount", "Role", "RoleBinding"], "istiod");
            add(is_primary && values["autoscaleEnabled"] != false, &["HorizontalPodAutoscaler"], "istiod");
            add(is_primary, CLUSTER_RIGHTS, &format!("istiod-clusterrole-{namespace}"));
            add(is_primary, CLUSTER_RIGHTS, &format!("istiod-gateway-controller-{namespace}"));
        }
        "gateway" => {
            let name = Some(values.text("/name")).filter(|own| !own.is_empty()).unwrap_or(release);
            let is_deployment = values["kind"] != "DaemonSet";
            add(true, &[if is_deployment { "Deployment" } else { "DaemonSet" }], name);
            add(values["service"]["type"] != "None", &["Service"], name);
            add(own_account(&values["serviceAccount"]), &["ServiceAccount"], name);
            add(own_account(&values["serviceAccount"]) && own_rights, RIGHTS, name);
            add(is_deployment && values["autoscaling"]["enabled"] != false, &["HorizontalPodAutoscaler"], name);
        }
        _ => {
            add(true, &["Deployment", "Service"], release);
            add(chart != "jaeger", &["ConfigMap"], release);
            add(chart == "jaeger" && !values["userconfig"].is_null(), &["ConfigMap"], "user-config");
            let accounts = [&values["serviceAccount"], &values["serviceAccounts"]["server"]];
            add(own_rights && accounts.into_iter().all(own_account), &["ServiceAccount"], release);
            add(own_rights && matches!(chart, "prometheus" | "kiali-server"), CLUSTER_RIGHTS, release);
            add(own_rights && chart == "grafana", &["ClusterRole"], &format!("{release}-clusterrole"));
        }
    }
    objects
}

/// One of the objects of a [`Claim::Release`].
pub(super) fn chart_object(namespace: &str, written: &str) -> ObjectRef {
    let (kind, name) = written.split_once('/').unwrap_or_default();
    let api_version = match kind {
        "Deployment" | "DaemonSet" => "apps/v1",
        "HorizontalPodAutoscaler" => "autoscaling/v2",
        "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding" => "rbac.authorization.k8s.io/v1",
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => "admissionregistration.k8s.io/v1",
        _ => "v1",
    };
    ObjectRef::new(api_version, kind, namespace, name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_values_leave_to_the_user_is_not_claimed() {
        let objects = |values| chart_objects("gateway", "front", "web", &values);
        assert!(objects(json!({})).contains(&"ServiceAccount/web".to_owned()));
        let own = json!({ "name": "door", "kind": "DaemonSet", "serviceAccount": { "create": false } });
        assert_eq!(objects(own), ["DaemonSet/door", "Service/door"]);
    }
}
