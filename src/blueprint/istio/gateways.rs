//! A member's ingress gateways and their load balancers.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::site::{Cloud, Site};
use crate::blueprint::charts::overlay;
use crate::graph::{Graph, Key};
use crate::provider::kube::LoadBalancerAddress;
use crate::spec::Gateway;

/// Returns each gateway's outputs, by name.
pub fn draw(graph: &mut Graph, site: &Site, control_plane: &[Key]) -> BTreeMap<String, Value> {
    let mut outputs = BTreeMap::new();
    for (name, gateway) in &site.member.gateways {
        let namespace = gateway.namespace(name);
        let values = overlay(values(site.cloud, name, gateway), [&gateway.values]);
        let service = values["name"].as_str().filter(|own| !own.is_empty()).unwrap_or(name).to_owned();

        let made = site.namespace(graph, namespace);
        let release = graph
            .add(site.key(&format!("gateway/{name}")), site.release(namespace, name, "gateway", values))
            .after(made)
            .after_all(control_plane.iter().chain(&site.needs).cloned())
            .handle();

        let mut output = json!({ "namespace": namespace });
        if has_load_balancer(gateway) {
            let check = LoadBalancerAddress { cluster: site.cluster.clone(), namespace: namespace.to_owned(), service };
            let check = graph.add(site.key(&format!("gateway/{name}/address")), check).after(&release).handle();
            output["address"] = json!(check.address());
        }
        outputs.insert(name.clone(), output);
    }
    outputs
}

/// True unless free-form values ask for another type of Service.
pub fn has_load_balancer(gateway: &Gateway) -> bool {
    gateway.values.get("service").and_then(|service| service["type"].as_str()).is_none_or(|it| it == "LoadBalancer")
}

fn values(cloud: Cloud, name: &str, gateway: &Gateway) -> Value {
    let mut values = json!({});
    // Istio's examples select this label. Other gateways keep the chart's own, which follows from their name, so
    // that a route meant for an internal gateway never appears on a public one.
    if name == "istio-ingress" {
        values["labels"] = json!({ "istio": "ingressgateway" });
    }
    if has_load_balancer(gateway) {
        if cloud == Cloud::Aws {
            values["service"]["annotations"] = network_load_balancer(gateway);
        }
        if !gateway.allow_cidrs.is_empty() {
            values["service"]["loadBalancerSourceRanges"] = json!(gateway.allow_cidrs);
        }
    }
    values
}

/// Asks the AWS Load Balancer Controller for an NLB that sends straight to the pods.
fn network_load_balancer(gateway: &Gateway) -> Value {
    // Stated either way, because the controller leaves an attribute that is no longer named as it is.
    let cross_zone = format!("load_balancing.cross_zone.enabled={}", gateway.cross_zone);
    json!({
        "service.beta.kubernetes.io/aws-load-balancer-type": "external",
        "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type": "ip",
        "service.beta.kubernetes.io/aws-load-balancer-scheme": gateway.scheme,
        "service.beta.kubernetes.io/aws-load-balancer-attributes": cross_zone,
    })
}
