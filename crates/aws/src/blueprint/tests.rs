use std::collections::BTreeSet;

use meshwright_core::blueprint::{Blueprint, Inputs, Need};
use meshwright_core::graph;
use meshwright_core::graph::{Graph, Key};
use meshwright_core::inventory::{Entry, EntryId};
use meshwright_core::settings::Settings;
use meshwright_spec as spec;
use meshwright_spec::{ClusterSpec, Expect, Spec};
use serde_json::{Value, json};

use super::draw;

fn example() -> ClusterSpec {
    parsed(include_bytes!("../../../../examples/eks-istio.yaml"))
}

pub fn parsed(example: &[u8]) -> ClusterSpec {
    let documents = spec::parse(example, Expect::default()).unwrap();
    let Spec::Cluster(cluster) = &documents[0].spec else { panic!("the example starts with its cluster") };
    (**cluster).clone()
}

pub fn cluster(mut eks: Value) -> ClusterSpec {
    eks["region"] = eks.get("region").cloned().unwrap_or(json!("us-west-2"));
    serde_json::from_value(json!({ "version": "1.35", "eks": eks })).unwrap()
}

pub fn inputs<const N: usize>(needs: [Need; N]) -> Inputs {
    Inputs { name: "shop".to_owned(), needs: needs.into(), ..Inputs::default() }
}

pub fn drawn(spec: &ClusterSpec, inputs: &Inputs) -> Blueprint {
    draw(spec, inputs, &Settings::for_tests()).unwrap()
}

pub fn graph(blueprint: &Blueprint) -> &Graph {
    &blueprint.stages[0].graph
}

pub fn settings_of<'b>(blueprint: &'b Blueprint, key: &str) -> &'b Value {
    &graph(blueprint).get(&key.into()).unwrap().config
}

#[test]
fn the_example() {
    let blueprint = drawn(&example(), &inputs([Need::WebhookPort(15017), Need::LoadBalancers]));
    insta::with_settings!({ sort_maps => true }, { insta::assert_yaml_snapshot!(blueprint) });
}

#[test]
fn only_nodes_wait_for_the_egress_route() {
    let edges = graph(&drawn(&example(), &inputs([]))).edges();
    let waits_for_nat = |key: &str| edges.reachable(&Key::from(key)).contains(&Key::from("network/nat-gateway/1"));
    assert!(!waits_for_nat("cluster"));
    assert!(waits_for_nat("node-group/initial"));
}

#[test]
fn the_smallest_vpc_holds_the_most_zones() {
    let spec = cluster(json!({ "network": { "create": { "cidr": "10.1.16.0/20", "zones": 6 } } }));
    let blueprint = drawn(&spec, &inputs([]));
    let subnets = graph(&blueprint).iter().filter(|(_, node)| node.kind == "aws/subnet");
    let ranges: Vec<ipnet::Ipv4Net> =
        subnets.map(|(_, node)| node.config["cidr"].as_str().unwrap().parse().unwrap()).collect();
    let addresses: BTreeSet<_> = ranges.iter().flat_map(ipnet::Ipv4Net::hosts).collect();
    assert_eq!(addresses.len(), 6 * 510 + 6 * 62, "{ranges:?} overlap or are missing");
}

#[test]
fn needs_extend_a_restricted_allow_list_and_never_narrow_an_open_one() {
    let mut settings = Settings::for_tests();
    settings.egress_cidrs = vec!["192.0.2.1/32".parse().unwrap()];
    let allowed = |endpoint: Value| {
        let inputs = inputs([Need::ApiAccess(vec!["198.51.100.7/32".to_owned()])]);
        let blueprint = draw(&cluster(json!({ "endpoint": endpoint })), &inputs, &settings).unwrap();
        let endpoint = graph::resolve(&settings_of(&blueprint, "cluster")["endpoint"], &|_, _| Some(json!("nat")));
        json!([endpoint["publicCidrs"], endpoint["nodeCidrs"]])
    };
    assert_eq!(allowed(json!({})), json!([["0.0.0.0/0"], null]));
    assert_eq!(
        allowed(json!({ "publicCidrs": ["203.0.113.0/24"], "private": false })),
        json!([["192.0.2.1/32", "198.51.100.7/32", "203.0.113.0/24"], ["nat/32"]])
    );
}

#[test]
fn a_rule_that_both_spec_and_mesh_want_is_made_once() {
    let spec = cluster(
        json!({ "firewall": { "nodes": { "rules": { "istio": { "fromPort": 15017, "controlPlane": true } } } } }),
    );
    assert_eq!(graph(&drawn(&spec, &inputs([Need::WebhookPort(15017)]))), graph(&drawn(&spec, &inputs([]))));
}

#[test]
fn the_controller_comes_with_the_need_unless_it_is_switched_off() {
    let installs = |controller: Value, inputs: Inputs| {
        let blueprint = drawn(&cluster(json!({ "loadBalancerController": controller })), &inputs);
        graph(&blueprint).get(&"load-balancer-controller/release".into()).is_some()
    };
    assert!(!installs(json!({}), inputs([])));
    assert!(installs(json!({}), inputs([Need::LoadBalancers])));
    assert!(!installs(json!({ "enabled": false }), inputs([Need::LoadBalancers])));
}

#[test]
fn other_partitions_get_their_own_arns() {
    let mut spec = example();
    let meshwright_spec::Platform::Eks(eks) = &mut spec.platform else { unreachable!() };
    eks.region = "us-gov-west-1".to_owned();
    let text = json!(drawn(&spec, &inputs([]))).to_string();
    assert!(text.contains("arn:aws-us-gov:") && !text.contains("arn:aws:"));
}

#[test]
fn a_key_in_use_can_be_neither_dropped_nor_disowned() {
    let own_key = cluster(json!({ "encryption": { "createKey": {} } }));
    let mut inputs = inputs([]);
    let blueprint = drawn(&own_key, &inputs);
    for key in ["cluster", "encryption/key"] {
        let config = graph::resolve(settings_of(&blueprint, key), &|_, _| Some(json!("the-key")));
        let mut entry = Entry::new(EntryId { key: key.into(), incarnation: 1 }, "any", config, false);
        entry.mark_ready(json!({ "arn": "the-key" }));
        inputs.inventory.put(entry);
    }
    drawn(&own_key, &inputs);
    for eks in [json!({}), json!({ "encryption": { "keyArn": "the-key" } })] {
        let faults = draw(&cluster(eks), &inputs, &Settings::for_tests()).unwrap_err();
        assert_eq!(faults[0].path, "spec.eks.encryption");
    }
}
