//! What the service manages in Istio's `base` and `istiod` charts (manifests/charts in Istio's source).

use serde_json::Value;

use super::rules::Rules;
use crate::MeshSpec;

pub(super) const NAMESPACE: &str = "istio-system";
pub(super) const ONE_REVISION: &str = "the mesh runs one revision of istiod, and upgrades it in place; use version";
const MESH_ID: &str = "it is the mesh's name, metadata.name";
const CLUSTER_ID: &str = "it is the member's name in members";
const NETWORK: &str = "it is the member's network; use network";
const TRUST_DOMAIN: &str = "it is the mesh's trustDomain; use that field";
const TOPOLOGY: &str = "it follows from which istiod serves the member; use controlPlane";
const OWN_CA: &str = "istiod signs under the mesh's root; for a CA of your own, use rootCa";
const ROTATION: &str = "a root rotation needs it; to set its pace, use certificates";
const SIDECARS: &str = "the mesh runs sidecars, and installs no ztunnel; use injectNamespaces";
const INJECTOR: &str = "injectNamespaces and gateways need the injector";
const VERSION: &str = "it would keep the images from following upgrades; use version and imageHub";

/// What a proxy tells istiod of itself.
pub(super) const PROXY_VARIABLES: [(&str, &str); 5] = [
    ("ISTIO_META_MESH_ID", MESH_ID),
    ("ISTIO_META_CLUSTER_ID", CLUSTER_ID),
    ("ISTIO_META_NETWORK", NETWORK),
    ("TRUST_DOMAIN", TRUST_DOMAIN),
    ("CA_ADDR", OWN_CA),
];

/// istiod's variables, with the one value that each may have, if there is any.
const VARIABLES: [(&str, Option<bool>, &str); 12] = [
    ("REVISION", None, ONE_REVISION),
    ("CLUSTER_ID", None, CLUSTER_ID),
    ("EXTERNAL_ISTIOD", Some(true), TOPOLOGY),
    ("ISTIO_MULTIROOT_MESH", Some(true), ROTATION),
    ("PILOT_ENABLE_AMBIENT", Some(false), SIDECARS),
    ("INJECT_ENABLED", Some(true), INJECTOR),
    ("INJECTION_WEBHOOK_CONFIG_NAME", None, INJECTOR),
    ("ENABLE_CA_SERVER", Some(true), OWN_CA),
    ("EXTERNAL_CA", None, OWN_CA),
    ("ROOT_CA_DIR", None, OWN_CA),
    ("PILOT_CERT_PROVIDER", None, OWN_CA),
    ("PILOT_CA_CERT_CONFIGMAP", None, OWN_CA),
];

/// istiod's flags that would have it read other settings or other clusters than the mesh gives it.
const FLAGS: [&str; 6] =
    ["--registries", "--clusterRegistriesNamespace", "--kubeconfig", "--meshConfig", "--networksConfig", "--domain"];

/// What the spec says of the members that some values reach.
#[derive(Clone, Copy)]
pub(super) struct Members {
    has_remote: bool,
    injects: bool,
    has_access_logs: bool,
    is_traced: bool,
}

impl Members {
    pub fn of(mesh: &MeshSpec, is_reached: impl Fn(&str) -> bool) -> Self {
        let mut all = mesh.members.iter();
        Self {
            has_remote: all.clone().any(|(name, member)| is_reached(name) && member.primary(name) != name),
            // A primary's injector serves its remotes too.
            injects: all.any(|(name, member)| is_reached(member.primary(name)) && !member.inject_namespaces.is_empty()),
            has_access_logs: mesh.access_logs,
            is_traced: mesh.observability.as_ref().is_some_and(|addons| addons.tracing().is_some()),
        }
    }
}

/// Each of Istio's charts keeps its defaults under a key, through which any value could be set.
pub(super) fn no_defaults(rules: &mut Rules<'_>) {
    for key in ["defaults", "_internal_defaults_do_not_set"] {
        rules.never(key, "it holds the chart's own defaults; write your values without this prefix");
    }
}

fn shared(rules: &mut Rules<'_>, members: Members) {
    no_defaults(rules);
    for path in ["profile", "global profile"] {
        if members.has_remote {
            rules.never(path, "a member with a controlPlane has the profile remote; set it in each primary's values");
        }
        let is_plain = |value: &Value| value.is_string() || value.is_null();
        rules.require(path, is_plain, "must be plain text, as the service reads it too");
        let is_sidecar = |value: &Value| !value.as_str().is_some_and(|name| name.contains("ambient"));
        rules.require(path, is_sidecar, &format!("must not be ambient: {SIDECARS}"));
        rules.require(path, |value| *value != "remote", &format!("must not be remote: {TOPOLOGY}"));
    }
    rules.only("global istioNamespace", NAMESPACE, "the mesh installs Istio there");
    rules.only("global resourceScope", "all", "the mesh needs all of the chart; to take a cluster out, use members");
    let reader = "the primaries read each of the members through the chart's own account";
    rules.only("global enableReaderRBAC", true, reader);
    rules.never("global readerServiceAccount", reader);
    rules.only("base validationURL", "", TOPOLOGY);
}

pub(super) fn base(rules: &mut Rules<'_>, members: Members) {
    shared(rules, members);
    if members.has_remote {
        rules.only("defaultRevision", "", "a member with a controlPlane has no istiod to validate with");
    }
    let is_default = |value: &Value| *value == "default" || *value == "";
    rules.require("defaultRevision", is_default, &format!("must not name a revision: {ONE_REVISION}"));
}

pub(super) fn istiod(rules: &mut Rules<'_>, members: Members) {
    // templates/zzy_descope_legacy.yaml
    rules.alias = Some("pilot");
    identity(rules);
    shared(rules, members);
    topology(rules, members);
    software(rules);
    process(rules);

    rules.only("global caAddress", "", OWN_CA);
    rules.only("global pilotCertProvider", "istiod", OWN_CA);
    rules.only("global mountMtlsCerts", false, OWN_CA);
    rules.never("global trustBundleName", OWN_CA);
    rules.only_quoted("meshConfig defaultConfig proxyMetadata PROXY_CONFIG_XDS_AGENT", true, ROTATION);

    rules.only("global operatorManageWebhooks", false, INJECTOR);
    rules.only("global omitSidecarInjectorConfigMap", false, INJECTOR);
    if members.injects {
        rules.only("global proxy autoInject", "enabled", "the pods in injectNamespaces would get no sidecar");
    }
    if members.has_access_logs {
        rules.only("meshConfig accessLogFile", "/dev/stdout", "accessLogs sets it; turn that off to choose another");
    }
    if members.is_traced {
        rules.only("meshConfig enableTracing", true, "observability.tracing sets it");
        rules.only("meshConfig rootNamespace", NAMESPACE, "observability.tracing puts its settings there");
    }
    let copied = "the injector copies these values into pods in every namespace, where viewers can read them";
    for path in ["global", "sidecarInjectorWebhook"] {
        rules.no_secret(path, copied);
    }
    let pushed = "istiod sends meshConfig to the proxies, where whoever may run a pod can read it; give the proxies \
                  that need the secret a Kubernetes Secret";
    rules.no_secret("meshConfig", pushed);
}

fn identity(rules: &mut Rules<'_>) {
    rules.never("global meshID", MESH_ID);
    rules.never("global multiCluster clusterName", CLUSTER_ID);
    rules.never("global network", NETWORK);
    rules.never("meshConfig trustDomain", TRUST_DOMAIN);
    rules.never("meshConfig defaultConfig meshId", MESH_ID);
    for (name, why) in PROXY_VARIABLES {
        rules.never(&format!("meshConfig defaultConfig proxyMetadata {name}"), why);
    }
    rules.readable("global proxy clusterDomain");
}

fn topology(rules: &mut Rules<'_>, members: Members) {
    for path in ["istiodRemote", "global configCluster", "global remotePilotAddress"] {
        rules.never(path, TOPOLOGY);
    }
    rules.never("meshConfig defaultConfig discoveryAddress", TOPOLOGY);
    rules.only("global externalIstiod", true, TOPOLOGY);
    rules.only("configMap", true, "istiod reads the mesh's trustDomain from it");
    rules.keeps("global meshNetworks", "the service adds to it for each member with a controlPlane");
    if members.has_remote {
        let why = "a member with a controlPlane would refuse all of Istio's objects";
        rules.only("base validationFailurePolicy", "Ignore", why);
    }
}

fn software(rules: &mut Rules<'_>) {
    rules.only("revision", "", ONE_REVISION);
    let lacks_default = |tags: &Value| tags.as_array().is_some_and(|tags| tags.iter().all(|tag| *tag != "default"));
    rules.require("revisionTags", lacks_default, &format!("must be a list without default: {ONE_REVISION}"));
    rules.never("global tag", VERSION);
    rules.only("tag", "", VERSION);
    let has_hub = |hub: &Value| !hub.is_null() && *hub != "";
    rules.require("global hub", has_hub, "must name a registry; to set it for all members, use imageHub");
    // The charts take a name with a slash for the whole image, tag included.
    let is_bare = |image: &Value| image.as_str().is_some_and(|name| !name.contains('/'));
    for path in ["image", "global proxy image", "global proxy_init image"] {
        rules.require(path, is_bare, &format!("must be a name without a registry: {VERSION}"));
    }
}

fn process(rules: &mut Rules<'_>) {
    for (name, allowed, why) in VARIABLES {
        match allowed {
            Some(allowed) => rules.only_quoted(&format!("env {name}"), allowed, why),
            None => rules.never(&format!("env {name}"), why),
        }
        no_variable_from(rules, name, why);
    }
    for flag in FLAGS {
        let is_flag = |item: &Value| item.as_str().is_some_and(|text| text.split('=').next() == Some(flag));
        let message = format!("must not have {flag}: use members, or the chart's own value for it");
        rules.require("extraContainerArgs", |list| !has_item(list, is_flag), &message);
    }
}

pub(super) fn no_variable_from(rules: &mut Rules<'_>, name: &str, why: &str) {
    let message = format!("must not have {name}: {why}");
    rules.require("envVarFrom", |list| !has_item(list, |item| item["name"] == name), &message);
}

fn has_item(list: &Value, matches: impl Fn(&Value) -> bool) -> bool {
    list.as_array().is_some_and(|items| items.iter().any(matches))
}
