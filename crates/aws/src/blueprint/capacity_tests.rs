//! Tests of node groups, Fargate, access and endpoints.

use meshwright_core::graph::Key;
use meshwright_core::settings::Settings;
use serde_json::{Value, json};

use super::draw;
use super::tests::{cluster, drawn, graph, inputs, parsed, settings_of};

fn group() -> Value {
    json!({ "instanceTypes": ["t3.small"], "size": { "min": 0, "max": 2 } })
}

fn refused_fields(eks: Value, egress: &[&str]) -> Vec<String> {
    let mut settings = Settings::for_tests();
    settings.egress_cidrs = egress.iter().map(|range| range.parse().unwrap()).collect();
    draw(&cluster(eks), &inputs([]), &settings).err().into_iter().flatten().map(|fault| fault.path).collect()
}

#[test]
fn the_full_example() {
    let blueprint = drawn(&parsed(include_bytes!("../../../../examples/eks-full.yaml")), &inputs([]));
    let outline: Vec<_> = graph(&blueprint).iter().map(|(key, node)| format!("{key}: {}", node.kind)).collect();
    insta::assert_yaml_snapshot!(outline);
}

#[test]
fn the_self_managed_example() {
    let blueprint = drawn(&parsed(include_bytes!("../../../../examples/eks-self-managed.yaml")), &inputs([]));
    insta::with_settings!({ sort_maps => true }, { insta::assert_yaml_snapshot!(blueprint) });
}

#[test]
fn groups_of_both_kinds_may_share_a_name_and_never_a_role() {
    let mut group = group();
    group["ssh"] = json!({ "generateKey": true, "allowCidrs": ["10.0.0.0/8"] });
    let spec = cluster(json!({ "managedNodeGroups": { "a": group }, "selfManagedNodeGroups": { "a": group } }));
    let blueprint = drawn(&spec, &inputs([]));
    assert_ne!(
        settings_of(&blueprint, "node-group/a")["role"],
        settings_of(&blueprint, "self-managed-group/a")["role"]
    );
    let count = |kind| graph(&blueprint).iter().filter(|(_, node)| node.kind == kind).count();
    assert_eq!((count("aws/launch-template"), count("aws/security-group"), count("ssh/key")), (2, 4, 1));
}

#[test]
fn the_longest_names_give_legal_tags() {
    let name = "N_".repeat(31) + "n";
    let mut spec =
        cluster(json!({ "selfManagedNodeGroups": { &name: group() }, "clusterAutoscaler": { "enabled": true } }));
    spec.cloud_name = Some("c".repeat(100));
    let blueprint = drawn(&spec, &inputs([]));
    let tags = settings_of(&blueprint, &format!("self-managed-group/{name}"))["groupTags"].as_object().unwrap();
    assert_eq!(tags.len(), 5);
    assert!(tags.iter().all(|(key, value)| key.len() <= 128 && value.as_str().unwrap().len() <= 256), "{tags:?}");
}

#[test]
fn fargate_profiles_come_one_at_a_time_and_before_dns() {
    let profile = json!({ "selectors": [{ "namespace": "jobs" }] });
    let blueprint = drawn(&cluster(json!({ "fargateProfiles": { "a": profile, "b": profile } })), &inputs([]));
    let order = ["fargate-profile/a", "fargate-profile/b", "fargate-profile/meshwright-system", "fargate/coredns"];
    for pair in order.map(Key::from).windows(2) {
        assert!(graph(&blueprint).get(&pair[1]).unwrap().depends_on.contains(&pair[0]), "{pair:?}");
    }
}

#[test]
fn only_what_an_entry_cannot_say_goes_into_aws_auth() {
    let principals = json!([
        { "arn": "arn:aws:iam::111122223333:user/ann", "groups": ["system:masters", "ops"] },
        { "arn": "arn:aws:iam::111122223333:role/team/ci", "groups": ["system:monitoring"] },
    ]);
    let blueprint = drawn(&cluster(json!({ "access": { "principals": principals } })), &inputs([]));
    let ann = &settings_of(&blueprint, "access/111122223333/user/ann")["user"];
    assert_eq!((&ann["groups"], &ann["policies"]), (&json!(["ops"]), &json!({ "AmazonEKSClusterAdminPolicy": [] })));
    let line = json!({
        "username": "arn:aws:sts::111122223333:assumed-role/ci/{{SessionName}}", "groups": ["system:monitoring"],
    });
    assert_eq!(
        settings_of(&blueprint, "access/aws-auth")["principals"],
        json!({ "arn:aws:iam::111122223333:role/ci": line })
    );
}

#[test]
fn an_endpoint_needs_a_way_in_for_the_service_and_the_nodes() {
    let eks = |network: &str, endpoint: Value| json!({ "network": { network: {} }, "endpoint": endpoint, "selfManagedNodeGroups": { "a": group() } });
    let (private, none) = (json!({ "public": false }), [""; 0]);
    assert_eq!(refused_fields(eks("create", private.clone()), &["10.8.0.0/16"]), ["spec.eks.endpoint.public"]);
    assert_eq!(refused_fields(eks("defaultVpc", private.clone()), &["192.0.2.1/32"]), ["spec.eks.endpoint.public"]);
    assert_eq!(refused_fields(eks("defaultVpc", private), &["10.8.0.0/16"]), none);

    let listed = json!({ "publicCidrs": ["203.0.113.0/24"], "private": false });
    assert_eq!(refused_fields(eks("create", listed.clone()), &[]), ["spec.eks.endpoint.publicCidrs"]);
    assert_eq!(refused_fields(eks("create", listed.clone()), &["192.0.2.1/32"]), none);
    assert_eq!(refused_fields(eks("defaultVpc", listed), &["192.0.2.1/32"]), ["spec.eks.endpoint.private"]);
}
