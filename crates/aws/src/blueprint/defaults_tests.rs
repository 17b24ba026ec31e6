//! Tests of what real AWS needs, and of running clusters keeping the defaults that they were made with.

use meshwright_core::blueprint::{Blueprint, Inputs};
use meshwright_core::graph;
use meshwright_core::graph::Key;
use meshwright_core::inventory::{Entry, EntryId};
use meshwright_spec::ClusterSpec;
use serde_json::{Value, json};

use super::tests::{cluster, drawn, graph, inputs, settings_of};

fn in_china() -> ClusterSpec {
    let group = json!({ "instanceTypes": ["t3.small"], "capacity": "spot", "size": { "min": 1, "max": 2 } });
    cluster(json!({
        "region": "cn-north-1",
        "network": { "defaultVpc": {} },
        "clusterAutoscaler": { "enabled": true },
        "selfManagedNodeGroups": { "a": group },
    }))
}

/// The choices whose defaults have changed.
fn choices(blueprint: &Blueprint) -> Value {
    let has = |key: &str| graph(blueprint).get(&key.into()).is_some();
    let autoscaler = &settings_of(blueprint, "cluster-autoscaler/release")["values"]["extraArgs"];
    json!([
        has("firewall/nodes/tcp-1025-65535-from-control-plane"),
        has("firewall/control-plane/tcp-443-from-0.0.0.0/0"),
        autoscaler["skip-nodes-with-local-storage"],
        settings_of(blueprint, "self-managed-group/a/launch-template")["machine"]["own"]["isSpot"],
        settings_of(blueprint, "self-managed-group/a/role")["trust"]["service"],
    ])
}

/// A cluster that runs as `blueprint` has it, but has no pins.
fn running(blueprint: &Blueprint) -> Inputs {
    let identity = json!({ "eks": { "scope": { "account": "default", "region": "cn-north-1" }, "name": "shop" } });
    let output = |_: &Key, pointer: &str| {
        Some(match pointer {
            "/subnets" | "/egress" => json!(["any"]),
            "/serviceCidr" => json!("172.20.0.0/16"),
            "/access" => json!({ "endpoint": "", "certificateAuthority": "", "identity": identity }),
            _ => json!("any"),
        })
    };
    let entries = graph(blueprint).iter().map(|(key, node)| {
        let config = graph::resolve(&node.config, &output);
        let mut entry = Entry::new(EntryId { key: key.clone(), incarnation: 1 }, &node.kind, config, false);
        entry.mark_ready(json!({}));
        entry
    });
    Inputs { inventory: entries.collect(), ..inputs([]) }
}

#[test]
fn a_running_cluster_keeps_its_defaults_until_a_refresh() {
    let (spec, today) = (in_china(), json!([true, true, false, false, "ec2.amazonaws.com.cn"]));
    let new = drawn(&spec, &inputs([]));
    assert_eq!((choices(&new), new.warnings.len()), (today.clone(), 0));
    assert_eq!(choices(&drawn(&spec, &Inputs { pins: new.pins.clone(), ..running(&new) })), today);

    let pins = serde_json::from_value(json!({ "selfManagedNodeGroups.a.tagSpotRequests": true })).unwrap();
    let old = running(&drawn(&spec, &Inputs { pins, ..inputs([]) }));
    let kept = drawn(&spec, &old);
    assert_eq!(choices(&kept), json!([false, false, null, true, "ec2.amazonaws.com"]));
    assert_eq!(kept.warnings.iter().filter(|warning| warning.contains("a refresh")).count(), 4);

    let refreshed = drawn(&spec, &Inputs { is_refresh: true, ..old.clone() });
    assert_eq!(choices(&refreshed), today);
    assert_eq!(choices(&drawn(&spec, &Inputs { pins: refreshed.pins, ..old })), today);
}

#[test]
fn the_private_address_is_never_more_open_than_the_public_one() {
    let opens = |network: &str, endpoint: Value| {
        let blueprint = drawn(&cluster(json!({ "network": { network: {} }, "endpoint": endpoint })), &inputs([]));
        let rule = Key::from("firewall/control-plane/tcp-443-from-0.0.0.0/0");
        let is_drawn = graph(&blueprint).get(&rule).is_some();
        assert_eq!(graph(&blueprint).get(&"cluster".into()).unwrap().depends_on.contains(&rule), is_drawn);
        is_drawn
    };
    assert!(opens("defaultVpc", json!({})));
    assert!(!opens("defaultVpc", json!({ "publicCidrs": ["203.0.113.0/24"] })));
    assert!(!opens("defaultVpc", json!({ "public": false })));
    assert!(!opens("create", json!({})));
}

#[test]
fn pods_come_after_their_identity_and_its_agent() {
    let waits = |account: &str, key: &str| {
        let spec = cluster(json!({
            "addons": { "vpc-cni": {}, "aws-ebs-csi-driver": {} },
            "managedNodeGroups": { "a": { "instanceTypes": ["t3.small"], "size": { "min": 1, "max": 2 } } },
            "access": { "serviceAccountRoles": { "x": { "namespace": "kube-system", "serviceAccount": account } } },
        }));
        let edges = graph(&drawn(&spec, &inputs([]))).edges();
        let needed = ["service-account/x/pod-identity", "addon/eks-pod-identity-agent"];
        needed.iter().all(|it| edges.reachable(&Key::from(key)).contains(&Key::from(*it)))
    };
    assert!(waits("ebs-csi-controller-sa", "addon/aws-ebs-csi-driver"));
    assert!(!waits("ebs-csi-controller-sa", "node-group/a"));
    assert!(waits("aws-node", "addon/vpc-cni") && waits("aws-node", "node-group/a"));
}

#[test]
fn tags_reach_the_controller_whole_or_are_named_in_a_warning() {
    let mut spec = cluster(json!({ "loadBalancerController": { "enabled": true } }));
    spec.tags = serde_json::from_value(json!({ "a": "team: shop", "b=c": "d", "e": "f:g", "z": "ends:" })).unwrap();
    let blueprint = drawn(&spec, &inputs([]));
    let values = &settings_of(&blueprint, "load-balancer-controller/release")["values"];
    assert_eq!(values["defaultTags"], json!({ "a": "$(TAG_TEXT_0)", "e": "f:g", "z": "$(TAG_TEXT_1)" }));
    assert_eq!(values["env"], json!({ "TAG_TEXT_0": "team: shop", "TAG_TEXT_1": "ends:" }));
    assert!(blueprint.warnings.iter().any(|warning| warning.contains("\"b=c\"")));
}
