mod rotation;
mod topologies;

use meshwright_core::graph::Node;
use serde_json::{Value, json};

use super::*;

/// The mesh of the example, with `patch` merged into its spec.
fn example(patch: Value) -> (MeshSpec, Inputs) {
    let mut documents: Vec<Value> =
        serde_saphyr::from_str_multiple(include_str!("../../../../../examples/eks-istio.yaml")).unwrap();
    json_patch::merge(&mut documents[1]["spec"], &patch);
    let cluster = serde_json::from_value(documents[0]["spec"].take()).unwrap();
    let inputs = Inputs { name: "shop".into(), members: [("shop".into(), cluster)].into(), ..Inputs::default() };
    (serde_json::from_value(documents[1]["spec"].take()).unwrap(), inputs)
}

fn drawn(patch: Value) -> Blueprint {
    let (mesh, inputs) = example(patch);
    draw(&mesh, &inputs, &Settings::for_tests()).unwrap()
}

fn node<'a>(blueprint: &'a Blueprint, key: &str) -> Option<&'a Node> {
    blueprint.stages[0].graph.get(&key.into())
}

#[test]
fn eks_istio() {
    insta::assert_yaml_snapshot!(drawn(json!({})));
}

#[test]
fn a_members_values_win_over_the_meshs_and_both_over_ours() {
    let blueprint = drawn(json!({
        "values": { "istiod": { "global": { "hub": "mesh", "tag": "mesh" } } },
        "members": { "shop": { "values": { "istiod": { "global": { "tag": "member" } } } } },
    }));
    let global = &node(&blueprint, "shop/istiod").unwrap().config["values"]["global"];
    assert_eq!([&global["meshID"], &global["hub"], &global["tag"]], ["shop", "mesh", "member"]);
}

#[test]
fn a_gateway_without_a_load_balancer_needs_and_awaits_none() {
    let gateway = json!({ "values": { "service": { "type": "ClusterIP" } } });
    let blueprint = drawn(json!({ "members": { "shop": { "gateways": { "istio-ingress": gateway } } } }));
    assert!(node(&blueprint, "shop/gateway/istio-ingress").is_some());
    assert!(node(&blueprint, "shop/gateway/istio-ingress/address").is_none());
    assert!(node(&blueprint, "shop/need/load-balancers").is_none());
}

#[test]
fn a_namespace_is_labelled_only_while_injection_answers() {
    let blueprint = drawn(json!({ "members": { "shop": { "injectNamespaces": ["web"] } } }));
    let after: Vec<_> = node(&blueprint, "shop/inject/web").unwrap().depends_on.iter().map(|it| it.as_str()).collect();
    assert_eq!(
        after,
        ["shop/cluster", "shop/injection", "shop/istiod", "shop/namespace/web", "shop/sidecars", "shop/trust"]
    );
}

#[test]
fn a_new_default_hub_does_not_move_a_running_mesh() {
    let (mesh, mut inputs) = example(json!({}));
    inputs.pins = drawn(json!({})).pins;
    let settings = Settings { image_hub: Some("example.com/istio".into()), ..Settings::for_tests() };
    assert_eq!(draw(&mesh, &inputs, &settings).unwrap().resolved["imageHub"], IMAGE_HUB);
}

fn kinds(kind: &str) -> meshwright_core::graph::Traits {
    crate::KINDS.traits(kind)
}
