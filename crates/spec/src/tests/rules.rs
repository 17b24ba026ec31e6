//! The rules that a schema cannot state.

use std::collections::BTreeMap;

use super::*;

const SIZED: &str = "instanceTypes: [m5.large], size: {min: 1, max: 2}";

#[test]
fn a_cluster_with_every_field_is_accepted() {
    accepted(cluster_with(
        "version: '1.35', cloudName: Shop_1, account: prod, tags: {Cost Center: 'Zürich 47/11'}",
        "network: {create: {cidr: 172.20.0.0/20, zones: 6, natGateways: perZone}},
         endpoint: {private: false, publicCidrs: [203.0.113.0/24]},
         encryption: {createKey: {rotate: false, deletionWindowDays: 7, policy: {Statement: []}}},
         logging: {types: [controllerManager], retentionDays: 3653},
         addons: {vpc-cni: {version: v1.19.2-eksbuild.1, preserve: true, configuration: {env: {A: 'true'}}}},
         loadBalancerController: {enabled: true, version: 3.5.0, repository: 'http://127.0.0.1:80/charts', values: {}},
         managedNodeGroups: {GPU_1: {instanceTypes: [g5g.xlarge, a1.large], size: {min: 0, max: 2, initial: 1},
           capacity: SPOT, amiType: BOTTLEROCKET_ARM_64, disk: {sizeGb: 100, type: gp2},
           labels: {node.kubernetes.io/role: gpu}, taints: [{key: nvidia.com/gpu, value: 'true', effect: NoExecute}]}},
         firewall: {nodes: {rules: {ingress_15017: {protocol: TCP, fromPort: 15017, controlPlane: true,
           description: 'Webhook [istio] & more'}, out: {direction: egress, protocol: all, cidrs: [0.0.0.0/0]}}}}",
    ));
}

#[test]
fn metadata_and_cluster_rules() {
    let metadata = |fields: &str| cluster("").replace("name: shop", fields);
    assert_one_fault(metadata(&format!("name: {}", "a".repeat(64))), "metadata.name", "1 to 63");
    assert_one_fault(metadata(r#"name: "a\n""#), "metadata.name", "1 to 63");
    assert_one_fault(metadata("name: a, team: A Team"), "metadata.team", "lowercase");
    assert_one_fault(metadata("name: a, labels: {a/b/c: d}"), "labels.a/b/c", "the key must be");
    assert_one_fault(metadata("name: a, labels: {a: b c}"), "labels.a", "at most 63");
    assert_one_fault(metadata(&format!("name: a, annotations: {{a: {}}}", "x".repeat(1 << 18))), "annotations", "KiB");

    assert_one_fault(cluster_with("version: 1.3", ""), "spec.version", "1.30 was read as a number");
    assert_one_fault(cluster_with("version: 2.35", ""), "spec.version", "later 1.x");
    assert_one_fault(cluster_with("version: 1.35.2", ""), "spec.version", "did you mean 1.35?");
    assert_one_fault(cluster_with("version: 1.35, cloudName: _a", ""), "cloudName", "1 to 100");
    let tags = |tags: &str| cluster_with(&format!("version: 1.35, tags: {{{tags}}}"), "");
    assert_one_fault(tags("'AWS:a': b"), "tags.AWS:a", "reserved");
    assert_one_fault(tags("a: 'b,c'"), "tags.a", "at most 256");
    assert_one_fault(tags("'a*': b"), "tags.a*", "1 to 128");
    assert_one_fault(tags("Team: a, team: b"), "tags.team", "only in case");
    assert_one_fault(tags(&(0..41).map(|n| format!("t{n}: a, ")).collect::<String>()), "spec.tags", "at most 40");
}

#[test]
fn regions_are_known_by_their_form() {
    let in_region = |region| cluster("").replace("us-west-2", region);
    for region in ["ap-southeast-7", "il-central-1", "us-gov-west-1", "cn-northwest-1", "eusc-de-east-1"] {
        accepted(in_region(region));
    }
    for region in ["us-west-2a", "us-wset-2", "us-central1", "US-WEST-2", "example.org/us-west-2"] {
        assert_one_fault(in_region(region), "region", "AWS region");
    }
}

#[test]
fn network_and_control_plane_rules() {
    for (eks, path, words) in [
        ("network: {create: {cidr: 10.0.0.1/16}}", "cidr", "did you mean 10.0.0.0/16?"),
        ("network: {create: {cidr: 10.0.0.0/21}}", "cidr", "to /20"),
        ("network: {create: {cidr: 127.0.0.0/16}}", "cidr", "reserved"),
        ("network: {create: {zones: 1}}", "zones", "from 2 to 6"),
        ("endpoint: {public: false, private: false}", "endpoint", "both"),
        ("endpoint: {publicCidrs: []}", "publicCidrs", "at least 1"),
        ("endpoint: {publicCidrs: [203.0.113.7]}", "publicCidrs[0]", "203.0.113.7/32"),
        ("endpoint: {publicCidrs: [10.1.0.0/16]}", "publicCidrs[0]", "public addresses"),
        ("encryption: {keyArn: alias/mine}", "keyArn", "ARN of a KMS key"),
        ("encryption: {keyArn: 'arn:aws:kms:eu-west-1:111122223333:key/a'}", "keyArn", "region, us-west-2"),
        ("encryption: {createKey: {policy: {}}}", "policy", "Statement"),
        ("logging: {retentionDays: 10}", "retentionDays", "7, 14, 30"),
        ("logging: {types: [api, API]}", "types[1]", "twice"),
        ("addons: {coredns: {version: latest}}", "coredns.version", "eksbuild"),
        ("loadBalancerController: {version: --devel}", "version", "exact chart version"),
        ("loadBalancerController: {repository: 'https://me:secret@example.org'}", "repository", "password"),
        ("loadBalancerController: {enabled: true}, oidcProvider: false", "oidcProvider", "must be true"),
    ] {
        assert_one_fault(cluster(eks), path, words);
    }
}

#[test]
fn firewall_rules() {
    for (rules, path, words) in [
        ("a: {nodes: true}", "a.fromPort", "required"),
        ("a: {nodes: true, protocol: sctp}", "a.protocol", "one of"),
        ("a: {nodes: true, fromPort: 9, toPort: 8}", "a.toPort", "less than"),
        ("a: {nodes: true, protocol: all, fromPort: 9}", "a.fromPort", "only tcp and udp"),
        ("a: {fromPort: 80}", "rules.a", "other end"),
        ("a: {fromPort: 80, nodes: true, description: \"it's\"}", "a.description", "255"),
        ("a: {fromPort: 80, nodes: true}, b: {fromPort: 80, toPort: 80, nodes: true}", "rules.b", "same traffic"),
    ] {
        assert_one_fault(cluster(&format!("firewall: {{nodes: {{rules: {{{rules}}}}}}}")), path, words);
    }
}

#[test]
fn node_group_rules() {
    for (fields, path, words) in [
        ("amiType: AL2023_ARM_64_STANDARD", "amiType", "x86 image for m5.large"),
        ("amiType: AL2_x86_64", "amiType", "AL2023_x86_64_STANDARD"),
        ("labels: {node-role.kubernetes.io/worker: a}", "worker", "cannot give itself"),
        ("labels: {eks.amazonaws.com/a: b}", "/a", "reserved"),
        ("labels: {a: ''}", "labels.a", "without a value"),
        ("taints: [{key: a b, effect: NoSchedule}]", "taints[0].key", "1 to 63"),
        ("taints: [{key: a, effect: Never}, {key: a, effect: NoSchedule}]", "taints[0].effect", "one of"),
        ("taints: [{key: a, effect: NoExecute}, {key: a, value: b, effect: NoExecute}]", "taints[1]", "twice"),
    ] {
        assert_one_fault(group(&format!("{SIZED}, {fields}")), path, words);
    }
    let long_key = format!("example.org/{}", "a".repeat(60));
    assert_one_fault(group(&format!("{SIZED}, labels: {{{long_key}: a}}")), &long_key, "with its prefix");
    assert_one_fault(group(&SIZED.replace("m5.large", "g5.xlarge, c6gn.large")), "instanceTypes", "mixes");
    assert_one_fault(group(&SIZED.replace("max: 2", "max: 2, initial: 3")), "initial", "to max (2)");
    assert_one_fault(group(SIZED).replace("main", "my.group"), "my.group", "the key must be");
    let groups: String = (0..31).map(|n| format!("g{n}: {{{SIZED}}}, ")).collect();
    assert_one_fault(cluster(&format!("managedNodeGroups: {{{groups}}}")), "managedNodeGroups", "at most 30");
}

#[test]
fn mesh_rules() {
    let repository = "charts: {repository: 'oci://ghcr.io/istio/release/charts'}";
    accepted(mesh(&format!("{repository}, imageHub: 'mirror:5000/istio', members: {{a: {{version: 1.40.0}}}}")));
    for (spec, path, words) in [
        ("members: {a: }, trustDomain: 'spiffe://a'", "trustDomain", "domain name"),
        ("members: {a: }, imageHub: 'https://a/b'", "imageHub", "no scheme"),
        ("members: {a: }, charts: {repository: 'file:///charts'}", "repository", "oci://"),
        ("members: [a]", "members", "must be a map"),
        ("members: {A: }", "members.A", "lowercase"),
        ("members: {a: {version: 1.20.0}}", "a.version", "1.30.0 or a later"),
        ("members: {a: {injectNamespaces: [kube-system]}}", "injectNamespaces[0]", "system namespace"),
        ("members: {a: {controlPlane: b}}", "a.controlPlane", "must name a member"),
        ("members: {a: , b: {controlPlane: a}, c: {controlPlane: b}}", "c.controlPlane", "itself a remote of \"a\""),
        ("members: {a: {apiServer: 'https://me:secret@a'}}", "apiServer", "no user"),
        ("members: {a: {eastWest: {values: {name: b}}}}", "values.name", "must not be set"),
        ("members: {a: {eastWest: {values: {service: {type: NodePort}}}}}", "service.type", "LoadBalancer"),
        ("members: {a: {values: {istiod: {global: {network: b}}}}}", "global.network", "the member's network"),
        ("members: {a: }, values: {istiod: {meshConfig: {trustDomain: b}}}", "meshConfig.trustDomain", "not be set"),
        ("members: {a: }, rootCa: {secretRef: 'My CA'}", "rootCa.secretRef", "lowercase"),
        ("members: {a: }, verifyImage: 'busybox sh'", "verifyImage", "name of an image"),
        ("members: {a: {gateways: {istiod: }}}", "gateways.istiod", "own releases"),
        ("members: {a: {gateways: {1st: }}}", "gateways.1st", "letter first"),
        ("members: {a: {gateways: {web: {namespace: kube-system}}}}", "web.namespace", "does not inject"),
        ("members: {a: {gateways: {web: {scheme: public}}}}", "web.scheme", "internet-facing, internal"),
    ] {
        assert_one_fault(mesh(spec), path, words);
    }
}

#[test]
fn documents_of_one_input_are_validated_together() {
    let both = |first: String, second: String| format!("{first}---\n{second}");
    let member = || mesh("members: {shop: {gateways: {web: }}}");
    assert_one_fault(both(cluster(""), cluster("")), "metadata.name", "same name");
    assert_one_fault(both(member(), member().replace("name: shop", "name: b")), "members.shop", "only one");
    assert_one_fault(both(member(), cluster_with("version: 1.37", "")), "members.shop", "1.32 to 1.36");
    assert_one_fault(both(member(), cluster_with("version: 1.3", "")), "spec.version", "1.30");
    assert_one_fault(both(member().replace("1.31.4", "new"), cluster_with("version: 1.37", "")), "version", "release");
    assert_one_fault(both(member(), cluster("oidcProvider: false")), "shop.gateways", "oidcProvider");
    assert_one_fault(both(mesh("members: {shop: , b: }"), cluster("oidcProvider: false")), "members.shop", "east-west");
}

#[test]
fn members_are_held_to_the_range_of_their_own_istio() {
    let cluster = accepted(cluster_with("version: 1.37", "")).remove(0).spec;
    let mesh = accepted(mesh("members: {old: , pinned: {version: 1.32.0}, unknown: }")).remove(0).spec;
    let (Spec::Cluster(cluster), Spec::Mesh(mesh)) = (cluster, mesh) else { panic!("wrong kinds") };
    let clusters = BTreeMap::from([("old".to_owned(), &*cluster), ("pinned".to_owned(), &*cluster)]);
    let message = "Istio 1.31.4 supports Kubernetes 1.32 to 1.36, but the cluster \"old\" has 1.37";
    assert_eq!(validate_members(&mesh, &clusters), [ValidationError::new("spec.members.old", message)]);
}
