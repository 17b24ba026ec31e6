//! What the service manages in Istio's `gateway` chart.

use serde_json::Value;

use super::istio::{ONE_REVISION, PROXY_VARIABLES, no_defaults, no_variable_from};
use super::rules::Rules;
use crate::Scheme;

const EAST_WEST: &str = "eastwestgateway";
const NETWORK: &str = "it makes the gateway a network's east-west gateway; use eastWest and network";

/// What a gateway's own fields ask of its load balancer.
#[derive(Clone, Copy)]
pub(super) struct LoadBalancer {
    pub scheme: Scheme,
    pub is_restricted: bool,
    pub cross_zone: bool,
}

pub(super) fn ingress(rules: &mut Rules<'_>, wanted: Option<LoadBalancer>, is_in_system_namespace: bool) {
    shared(rules, wanted);
    rules.readable("name");
    rules.readable("service type");
    rules.only("networkGateway", "", NETWORK);
    rules.require("labels istio", |label| *label != EAST_WEST, &format!("must not be {EAST_WEST}: {NETWORK}"));
    if !is_in_system_namespace {
        let why = "the chart puts it in the gateway's pods or Service, where viewers can read it; name a Kubernetes \
                   Secret in envVarFrom, or set the gateway's namespace to istio-system";
        rules.no_secret("", why);
    }
}

pub(super) fn east_west(rules: &mut Rules<'_>, wanted: LoadBalancer) {
    shared(rules, Some(wanted));
    let found_by = "the mesh finds the gateway by it";
    rules.never("name", found_by);
    rules.never("networkGateway", "it is the member's network; use network");
    rules.only("labels istio", EAST_WEST, found_by);
    rules.only("service type", "LoadBalancer", "other members need an address; to keep it private, use scheme");
    rules.never("env ISTIO_META_REQUESTED_NETWORK_VIEW", NETWORK);
    for (name, port) in [("tls", 15443), ("tls-istiod", 15012), ("tls-webhook", 15017)] {
        for field in ["port", "targetPort"] {
            rules.only(&format!("networkGatewayPorts {name} {field}"), port, "other members call this port");
        }
    }
}

fn shared(rules: &mut Rules<'_>, wanted: Option<LoadBalancer>) {
    // "Flatten globals" in templates/zzz_profile.yaml
    rules.alias = Some("global");
    if let Some(wanted) = wanted {
        load_balancer(rules, wanted);
    }
    no_defaults(rules);
    let is_default = |value: &Value| *value == "" || *value == "default";
    for path in ["revision", "labels istio.io/rev"] {
        rules.require(path, is_default, &format!("must not name a revision: {ONE_REVISION}"));
    }
    rules.never("labels topology.istio.io/network", NETWORK);
    let injected = "a gateway's pods get their proxy from the injector; to remove a gateway, take it out of gateways";
    rules.only_quoted("labels sidecar.istio.io/inject", true, injected);
    rules.only_quoted("podAnnotations sidecar.istio.io/inject", true, injected);
    for (name, why) in PROXY_VARIABLES {
        rules.never(&format!("env {name}"), why);
        no_variable_from(rules, name, why);
    }
}

/// These hold on any cloud, so that `scheme` and `allowCidrs` always say who can reach a gateway.
fn load_balancer(rules: &mut Rules<'_>, wanted: LoadBalancer) {
    let is_internal = wanted.scheme == Scheme::Internal;
    let scheme = if is_internal { "internal" } else { "internet-facing" };
    let why = format!("the gateway's scheme is {scheme}; use scheme");
    // The chart gives the Service both.
    for annotations in ["service annotations", "annotations"] {
        let aws = |name: &str| format!("{annotations} service.beta.kubernetes.io/aws-load-balancer-{name}");
        rules.only(&aws("scheme"), scheme, &why);
        rules.only_quoted(&aws("internal"), is_internal, &why);
        for name in ["networking.gke.io/load-balancer-type", "cloud.google.com/load-balancer-type"] {
            let agrees = |value: &Value| value.as_str().is_some_and(|it| it.eq_ignore_ascii_case("internal"));
            let holds = |value: &Value| agrees(value) == is_internal;
            rules.require(&format!("{annotations} {name}"), holds, &format!("must agree with the spec: {why}"));
        }
    }

    let aws = |name: &str| format!("service annotations service.beta.kubernetes.io/aws-load-balancer-{name}");
    // Any other type goes to Kubernetes' own controller, which reads only the older annotation.
    if is_internal && !rules.has(&aws("internal")) {
        let is_controllers = |value: &Value| *value == "external" || *value == "nlb-ip";
        rules.require(&aws("type"), is_controllers, &format!("must be external, or the address is public: {why}"));
    }
    let crosses = |value: &Value| value.as_str().is_some_and(|it| it.contains("cross_zone.enabled=true"));
    let message = format!(
        "must keep load_balancing.cross_zone.enabled={}, which an ingress gateway takes from crossZone",
        wanted.cross_zone
    );
    rules.require(&aws("attributes"), |value| crosses(value) == wanted.cross_zone, &message);
    if wanted.is_restricted {
        rules.never("service loadBalancerSourceRanges", "it would take the place of allowCidrs; use that field");
    }
}
