use serde_json::{Value, json};

use super::*;

const UID: &str = "our-uid";
const NODES: &str = "gke-shop-0123abcd-node";
const CERTIFICATE: &str = "sslCertificates/mcrt-0b9f6c1e-52d4-4c0a-9d55-3f1a7e2b8c44";

fn link(path: &str) -> String {
    format!("https://www.googleapis.com/compute/v1/projects/p/global/{path}")
}

/// Made while the cluster lived, unless `fields` says otherwise.
fn part(path: &str, fields: Value) -> Value {
    let name = path.rsplit('/').next();
    let mut part = json!({ "name": name, "selfLink": link(path), "creationTimestamp": "2026-06-02T00:00:00Z" });
    part.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    part
}

fn group(name: &str, uid: &str) -> Value {
    part(&format!("networkEndpointGroups/{name}"), json!({ "description": json!({ "cluster-uid": uid }).to_string() }))
}

fn backend_service(name: &str, groups: &[&str]) -> Value {
    let groups = groups.iter().map(|name| json!({ "group": link(&format!("networkEndpointGroups/{name}")) }));
    part(&format!("backendServices/{name}"), json!({ "backends": groups.collect::<Vec<_>>() }))
}

fn described(path: &str, cluster: &str) -> Value {
    let said = json!({ "k8sCluster": format!("/locations/europe-west1/clusters/{cluster}") });
    part(path, json!({ "description": said.to_string() }))
}

/// In a user's network.
fn shop(uid: Option<&str>) -> Subject<'static> {
    Subject {
        path: "/europe-west1/clusters/shop".to_owned(),
        ids: vec!["0123abcdef".to_owned()],
        uids: uid.map(|uid| [uid.to_owned()].into()),
        strangers: BTreeSet::new(),
        certificates: BTreeSet::new(),
        lifetime: Lifetime::since("2026-06-01T00:00:00Z".parse().unwrap()),
        region: "europe-west1",
        network: "projects/p/global/networks/default",
        owns_network: false,
        is_in_shared_vpc: false,
    }
}

fn first_clues() -> Clues {
    Clues { marks: ["b74c81ed".to_owned()].into(), ..Clues::default() }
}

/// The names of what is deleted.
fn search(cluster: &Subject, clues: &mut Clues, parts: Vec<Value>, rules: Vec<Value>) -> Vec<String> {
    let rules: Vec<_> = rules.into_iter().map(Part::from).collect();
    let verdict = attribute(cluster, clues, &parts.into_iter().collect(), &rules);
    verdict.doomed.iter().map(|path| path.rsplit('/').next().unwrap().to_owned()).collect()
}

fn doomed(uid: Option<&str>, parts: Vec<Value>, rules: Vec<Value>) -> Vec<String> {
    search(&shop(uid), &mut first_clues(), parts, rules)
}

#[test]
fn only_a_rule_that_was_made_for_this_very_cluster_is_a_leftover() {
    let made = |name: &str, tags: &[&str]| {
        doomed(None, Vec::new(), vec![part(&format!("firewalls/{name}"), json!({ "targetTags": tags }))]) == [name]
    };
    let rule = "k8s-fw-l7--b74c81ed5ad4dc2c";
    assert!(made(rule, &[NODES]) && made("gke-shop-0123abcd-vms", &[NODES]));
    assert!(!made(rule, &["gke-shop-99999999-node"]) && !made(rule, &[NODES, "web"]) && !made(rule, &[]));
    assert!(!made("allow-ssh", &[NODES]) && !made("gke-allow-ssh", &[NODES]));
    assert!(!made("gkegw1-nv9e-l7-default-global", &[]) && !made("gkemcg1-l7-default-global", &[]));
}

#[test]
fn a_health_check_that_names_the_cluster_gives_its_mark_away() {
    let parts = vec![backend_service("k8s1-6c90c323-web", &[]), described("healthChecks/k8s1-6c90c323-hc", "shop")];
    assert_eq!(doomed(None, parts, Vec::new()), ["k8s1-6c90c323-web", "k8s1-6c90c323-hc"]);
}

#[test]
fn a_mark_that_another_cluster_has_too_decides_nothing() {
    let parts = vec![
        backend_service("k8s1-b74c81ed-theirs", &["k8s1-b74c81ed-their-group"]),
        group("k8s1-b74c81ed-their-group", "their-uid"),
        group("k8s1-b74c81ed-our-group", UID),
    ];
    assert_eq!(doomed(Some(UID), parts, Vec::new()), ["k8s1-b74c81ed-our-group"]);
}

#[test]
fn backend_services_with_the_groups_of_two_clusters_lead_to_nothing_of_the_other() {
    let both = ["k8s1-b74c81ed-group", "k8s1-6c90c323-group"];
    let parts = vec![
        backend_service("k8s1-6c90c323-web", &both),
        backend_service("k8s1-b74c81ed-web", &both),
        group(both[0], UID),
        group(both[1], "their-uid"),
    ];
    assert_eq!(doomed(None, parts, Vec::new()), ["k8s1-b74c81ed-web", both[0]]);
}

#[test]
fn what_another_holds_on_to_comes_last() {
    let parts = vec![backend_service("mine", &["held"]), group("held", UID), group("free", UID)];
    let rule = part("firewalls/gke-shop-0123abcd-mcsd", json!({ "targetTags": [NODES] }));
    assert_eq!(doomed(Some(UID), parts, vec![rule]), ["free", "gke-shop-0123abcd-mcsd", "held"]);
}

#[test]
fn a_managed_certificate_from_before_the_cluster_is_only_borrowed() {
    let proxy = "k8s-tps-web--b74c81ed5ad4dc2c";
    let with = |fields| {
        let proxy = part(&format!("targetHttpsProxies/{proxy}"), json!({ "sslCertificates": [link(CERTIFICATE)] }));
        doomed(None, vec![proxy, part(CERTIFICATE, fields)], Vec::new())
    };
    assert_eq!(with(json!({})).len(), 2);
    assert_eq!(with(json!({ "creationTimestamp": "2026-05-01T00:00:00Z" })), [proxy]);
}

#[test]
fn what_a_user_named_is_the_users_whatever_it_says_or_uses() {
    let parts = vec![
        described("urlMaps/mine", "shop"),
        backend_service("also-mine", &["k8s1-b74c81ed-web"]),
        group("k8s1-b74c81ed-web", UID),
    ];
    assert_eq!(doomed(Some(UID), parts, Vec::new()), ["k8s1-b74c81ed-web"]);
}

#[test]
fn another_cluster_with_a_copy_of_the_mark_keeps_its_target_pools() {
    let (pool, check) = ("a0123456789abcdef0123456789abcde", "httpHealthChecks/k8s-b74c81ed5ad4dc2c-node");
    let parts =
        || vec![part(&format!("targetPools/{pool}"), json!({ "healthChecks": [link(check)] })), part(check, json!({}))];
    assert_eq!(
        doomed(Some(UID), parts(), Vec::new()).len(),
        2,
        "with no sign of another cluster, both are the cluster's"
    );

    let its_rule = part(&format!("firewalls/k8s-fw-{pool}"), json!({ "targetTags": ["gke-other-99999999-node"] }));
    assert!(doomed(Some(UID), parts(), vec![its_rule]).is_empty());
    let cluster = Subject { strangers: [pool.to_owned()].into(), ..shop(Some(UID)) };
    assert!(search(&cluster, &mut first_clues(), parts(), Vec::new()).is_empty());
}

#[test]
fn a_backend_service_that_was_pointed_at_another_clusters_machines_goes_alone() {
    let parts = vec![backend_service("k8s1-b74c81ed-web", &["k8s1-6c90c323-web"]), group("k8s1-6c90c323-web", "its")];
    let cluster = Subject { strangers: ["6c90c323".to_owned(), marks::of_cluster_uid("its")].into(), ..shop(None) };
    assert_eq!(search(&cluster, &mut first_clues(), parts, Vec::new()), ["k8s1-b74c81ed-web"]);
}

#[test]
fn a_later_multi_cluster_gateway_of_the_same_name_is_its_successors() {
    let gateway = |cluster, id: &str| {
        let mut front = described("urlMaps/gkemcg1-front", cluster);
        front["defaultService"] = link("backendServices/gkemcg1-back").into();
        let mut parts = vec![front, backend_service("gkemcg1-back", &[])];
        parts.iter_mut().for_each(|part| part["id"] = id.into());
        parts
    };
    let rules = || ["global", "us-east1"].map(|it| part(&format!("firewalls/gkemcg1-l7-default-{it}"), json!({})));
    let (cluster, mut clues) = (shop(None), first_clues());
    let first = search(&cluster, &mut clues, gateway("shop", "1"), rules().into());
    assert_eq!(first, ["gkemcg1-front", "gkemcg1-back", "gkemcg1-l7-default-global"]);
    assert!(search(&cluster, &mut clues, gateway("green", "2"), rules().into()).is_empty());
}
