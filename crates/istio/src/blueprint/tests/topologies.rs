//! Meshes of several members: their graphs, their order, and what happens when members come and go.

use std::collections::BTreeSet;

use meshwright_core::blueprint::{Blueprint, Inputs, Stage};
use meshwright_core::graph::{Graph, Key, Node, without_references};
use meshwright_core::inventory::{Entry, EntryId, Event};
use meshwright_core::plan::Preview;
use meshwright_core::settings::Settings;
use meshwright_spec::{MeshSpec, ValidationError, validate_members};
use serde_json::{Value, json};

use super::kinds;
use crate::blueprint::draw;
use crate::resources::Claim;

/// A mesh that may use `hub` on GKE, `edge` on EKS and the external clusters `lab` and `shed`.
struct Topology {
    mesh: Value,
    clusters: Value,
    inputs: Inputs,
}

impl Topology {
    /// The mesh of cross-cloud.yaml, with `patch` merged into its spec.
    fn example(patch: Value) -> Self {
        let documents: Vec<Value> =
            serde_saphyr::from_str_multiple(include_str!("../../../../../examples/cross-cloud.yaml")).unwrap();
        let [hub, edge, mesh] = [0, 1, 2].map(|index| documents[index]["spec"].clone());
        let external = json!({ "external": { "secretRef": "kubeconfig" } });
        let clusters = json!({ "hub": hub, "edge": edge, "lab": external, "shed": external });
        Self { mesh, clusters, inputs: Inputs { name: "global".into(), ..Inputs::default() } }.edit(patch)
    }

    fn of(members: Value) -> Self {
        Self::example(json!({ "observability": null, "members": null })).edit(json!({ "members": members }))
    }

    fn edit(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.mesh, &patch);
        self
    }

    fn with_clusters(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.clusters, &patch);
        self
    }

    fn inputs(&self) -> Inputs {
        Inputs { members: serde_json::from_value(self.clusters.clone()).unwrap(), ..self.inputs.clone() }
    }

    fn draw(&self) -> Result<Blueprint, Vec<ValidationError>> {
        let (mesh, inputs): (MeshSpec, _) = (serde_json::from_value(self.mesh.clone()).unwrap(), self.inputs());
        let faults = validate_members(&mesh, &inputs.members.iter().map(|(name, it)| (name.clone(), it)).collect());
        if faults.is_empty() { draw(&mesh, &inputs, &Settings::for_tests()) } else { Err(faults) }
    }

    fn drawn(&self) -> Blueprint {
        self.draw().unwrap()
    }

    fn graph(&self) -> Graph {
        self.drawn().stages.pop().unwrap().graph
    }

    /// As if a job had brought it all about. Every output is the text `known`.
    fn installed(mut self) -> Self {
        let known = json!("known");
        let fields = ["access", "egressCidrs", "address", "certificate", "chain", "secret"];
        let mut outputs: Value = fields.map(|field| (field, known.clone())).into_iter().collect();
        outputs["access"] = json!({
            "endpoint": "https://api.example.com",
            "certificateAuthority": "",
            "identity": { "eks": { "scope": { "account": "default", "region": "us-east-1" }, "name": "" } },
        });
        let graph = self.graph();
        self.inputs.pins = self.drawn().pins;
        for key in graph.edges().sorted() {
            let node = graph.get(key).unwrap();
            let config = without_references(&self.inputs.inventory.resolve(&node.config), &known);
            let mut entry = Entry::new(EntryId { key: key.clone(), incarnation: 1 }, &node.kind, config, false);
            entry.depends_on.clone_from(&node.depends_on);
            entry.mark_ready(outputs.clone());
            self.inputs.inventory.put(entry);
        }
        self
    }

    fn changes(&self, stage: &str, action: &str) -> Vec<String> {
        let changes = Preview::of(&self.drawn(), &self.inputs.inventory, &kinds).unwrap().changes.into_iter();
        changes.filter(|it| it.stage == stage && json!(it.action) == action).map(|it| it.resource.to_string()).collect()
    }
}

/// Each resource, and what it comes directly after.
fn outline(graph: &Graph) -> String {
    let edges = graph.edges();
    let line = |(key, node): (_, &Node)| {
        let is_implied = |before| node.depends_on.iter().any(|other| edges.reachable(other).contains(before));
        let direct: Vec<_> = node.depends_on.iter().filter(|it| !is_implied(*it)).map(|it| it.as_str()).collect();
        format!("{key} [{}] after: {}\n", node.kind, direct.join(", ")).replace(" after: \n", "\n")
    };
    graph.iter().map(line).collect()
}

#[track_caller]
fn assert_in_order(graph: &Graph, keys: &[&str]) {
    let edges = graph.edges();
    for pair in keys.windows(2) {
        assert!(edges.reachable(&pair[1].into()).contains(&Key::from(pair[0])), "{} is not after {}", pair[1], pair[0]);
    }
}

fn mixed() -> Topology {
    Topology::of(json!({ "hub": {}, "edge": { "controlPlane": "hub" }, "lab": {}, "shed": { "controlPlane": "lab" } }))
}

#[test]
fn primary_remote() {
    insta::assert_yaml_snapshot!(Topology::example(json!({ "observability": null })).drawn());
}

#[test]
fn multi_primary() {
    insta::assert_snapshot!(outline(&Topology::of(json!({ "hub": {}, "edge": {}, "lab": {} })).graph()));
}

#[test]
fn one_network() {
    let members =
        json!({ "hub": {}, "edge": { "network": "hub" }, "lab": { "network": "hub", "controlPlane": "hub" } });
    insta::assert_snapshot!(outline(&Topology::of(members).graph()));
}

#[test]
fn no_edge_dangles_or_closes_a_cycle() {
    let graph = mixed().edit(json!({ "verifyTraffic": true })).graph();
    let edges = graph.edges();
    for (key, node) in graph.iter() {
        assert!(node.depends_on.iter().all(|other| graph.get(other).is_some()), "{key} has a dangling edge");
        assert!(!edges.reachable(key).contains(key), "{key} is in a cycle");
    }
    assert_eq!(graph.iter().filter(|(_, node)| node.kind == "istio/remote-secret").count(), 2 * 3);
    assert_eq!(graph.iter().filter(|(_, node)| node.kind == "istio/traffic-probe").count(), 4 * 3);
}

#[test]
fn a_remote_joins_in_the_order_that_istio_needs() {
    let graph = mixed().graph();
    let (secret, theirs) = ("hub/remote-secret/edge", "lab/remote-secret/edge");
    assert_in_order(&graph, &["hub/certificates", "hub/istiod", "hub/east-west", "hub/expose/istiod", "edge/istiod"]);
    assert_in_order(
        &graph,
        &["edge/istiod", secret, "edge/injection", "edge/east-west", "hub/expose/services", theirs],
    );
    for before in ["edge/control-plane", "edge/network", "edge/need/api-access/hub"] {
        assert_in_order(&graph, &[before, secret]);
    }
}

#[test]
fn nothing_is_written_in_a_member_before_its_conflicts_are_known() {
    let gateways = json!({ "gateways": { "web": {} }, "injectNamespaces": ["web"] });
    let graph = Topology::example(json!({ "verifyTraffic": true, "members": { "edge": gateways, "lab": {} } })).graph();
    for (key, _) in graph.iter().filter(|(_, node)| kinds(&node.kind).role.mutates()) {
        if let Some((member, _)) = key.as_str().split_once('/') {
            assert_in_order(&graph, &[&format!("{member}/conflicts"), key.as_str()]);
        }
    }
    assert_in_order(&graph, &["edge/namespace/web", "edge/sidecars", "edge/inject/web", "edge/gateway/web"]);
    assert_in_order(&graph, &["hub/sidecars", "hub/observability/prometheus"]);

    // A kind that takes a name must claim it. These take none, or use what is there.
    let unclaimed = graph.iter().filter(|(_, node)| Claim::of(&node.kind, &node.config).is_empty());
    let unclaimed: BTreeSet<_> = unclaimed.map(|(_, node)| &*node.kind).filter(|it| kinds(it).role.mutates()).collect();
    assert_eq!(
        unclaimed,
        ["istio/published-roots", "istio/root-ca", "kube/mark", "kube/namespace", "mesh/need"].into()
    );
}

#[test]
fn nobody_is_sent_to_a_member_before_its_gateway_is_known() {
    let graph = mixed().edit(json!({ "members": { "edge": { "injectNamespaces": ["web"] } } })).graph();
    let order = ["edge/east-west/address", "hub/discovery/served", "lab/remote-secret/edge", "lab/discovery/peers"];
    assert_in_order(&graph, &order);
    assert_in_order(&graph, &["hub/discovery/served", "edge/inject/web"]);
}

#[test]
fn a_remotes_network_has_a_placeholder_gateway_from_its_join_on() {
    let networks = |topology: &Topology| {
        let graph = topology.graph();
        let networks = &graph.get(&"hub/istiod".into()).unwrap().config["values"]["global"]["meshNetworks"];
        Vec::from_iter(networks.as_object().into_iter().flatten().map(|(name, _)| name.clone()))
    };
    let mut joined = mixed().installed();
    assert_eq!([networks(&mixed()), networks(&joined)], [["edge"], ["edge"]]);

    let mut without = joined.inputs.inventory.current(&"hub/istiod".into()).unwrap().clone();
    without.config["values"]["global"]["meshNetworks"] = Value::Null;
    joined.inputs.inventory.put(without);
    assert_eq!(networks(&joined), [""; 0], "a remote that joined without one gains nothing by it");
}

#[test]
fn a_remote_states_a_trust_domain_that_istiod_would_not_assume() {
    let states =
        |patch| mixed().edit(patch).graph().get(&"edge/istiod".into()).unwrap().config["values"]["configMap"] == true;
    assert!(!states(json!({})));
    assert!(states(json!({ "trustDomain": "example.com" })));
    assert!(states(json!({ "values": { "istiod": { "meshConfig": { "trustDomain": "example.com" } } } })));
}

#[test]
fn a_remote_gets_endpoints_unless_it_is_known_to_read_slices() {
    let has =
        |topology: &Topology, member| topology.graph().get(&format!("{member}/istiod/endpoints").into()).is_some();
    let version = |version| json!({ "edge": { "version": version } });
    assert_eq!([has(&mixed(), "edge"), has(&mixed(), "shed"), has(&mixed(), "lab")], [false, true, false]);
    let upgraded = mixed().with_clusters(version("1.33")).installed().with_clusters(version("1.34"));
    assert!(has(&upgraded, "edge"));
}

#[test]
fn a_mesh_from_before_keepalives_and_requests_gets_them_from_a_refresh() {
    let mut topology = Topology::example(json!({}));
    let earlier = json!({
        "tcpKeepalive": false, "readyEndpointsOnly": false,
        "observability.resourceRequests": false, "observability.storage.enabled": false,
    });
    topology.inputs.pins = serde_json::from_value(earlier).unwrap();
    topology = topology.installed();
    topology.inputs.pins = Default::default();
    assert_eq!(topology.changes("", "update"), [""; 0]);
    assert_eq!(topology.drawn().warnings.iter().filter(|it| it.contains("a refresh")).count(), 4);

    topology.inputs.is_refresh = true;
    let mut updated = topology.changes("", "update");
    updated.sort();
    let addons = ["grafana", "jaeger", "prometheus"].map(|name| format!("hub/observability/{name}"));
    assert_eq!(updated[..2], ["edge/observability/prometheus-agent", "hub/istiod"]);
    assert_eq!(updated[2..], addons);
    let destroyed = Preview::of(&topology.drawn(), &topology.inputs.inventory, &kinds).unwrap().destroyed();
    assert_eq!(Vec::from_iter(destroyed.iter().map(Key::as_str)), addons, "their data does not move to the volumes");
}

#[test]
fn a_volume_goes_only_once_its_addon_has_had_its_turn_in_a_roll() {
    let edit = json!({ "accessLogs": true, "observability": { "storage": { "className": "fast" } } });
    let edited = Topology::example(json!({ "members": { "edge": { "controlPlane": null } } })).installed().edit(edit);
    let (spec, inputs) = (serde_json::from_value(edited.mesh.clone()).unwrap(), edited.inputs());
    let stages =
        crate::blueprint::values::roll(&spec, &inputs.inventory, edited.drawn().stages, inputs.stage_budget).unwrap();
    let has_old = |stage: &Stage| stage.graph.get(&"hub/observability/volume/jaeger-data".into()).is_some();
    let found: Vec<_> = stages.iter().map(|stage| (stage.name.as_str(), has_old(stage))).collect();
    assert_eq!(found, [("values in edge", true), ("values in hub", false), ("", false)]);
}

#[test]
fn volumes_that_the_hubs_spec_rules_out_are_refused() {
    let on_eks = json!({ "observability": { "member": "edge", "kiali": null } });
    let hyperdisk = json!({ "hub": { "gke": { "nodePools": { "main": { "machineType": "n4-standard-4" } } } } });
    let no_roles = json!({ "oidcProvider": false, "loadBalancerController": { "enabled": false } });
    for (mesh, clusters) in [(on_eks, json!({ "edge": { "eks": no_roles } })), (json!({}), hyperdisk)] {
        let topology = Topology::example(mesh).with_clusters(clusters);
        assert_eq!(topology.draw().unwrap_err()[0].path, "spec.observability.storage");
        assert!(topology.edit(json!({ "observability": { "storage": { "className": "own" } } })).draw().is_ok());
    }
}

#[test]
fn a_mesh_of_one_grows_without_replacing_anything() {
    let alone = Topology::of(json!({ "hub": {} })).installed();
    let grown = alone.edit(json!({ "members": { "edge": {} } }));
    for action in ["update", "replace", "delete"] {
        assert_eq!(grown.changes("", action), [""; 0]);
    }
    let with_remote = grown.edit(json!({ "members": { "edge": { "controlPlane": "hub" } } }));
    assert_eq!(with_remote.changes("", "update"), ["hub/istiod"]);
    assert_eq!(with_remote.changes("", "replace"), [""; 0]);
}

#[test]
fn a_leavers_secrets_go_from_its_peers_first() {
    let left = mixed().installed().edit(json!({ "members": { "edge": null } }));
    let mut first = left.changes("leave", "delete");
    first.sort();
    assert_eq!(first, ["hub/remote-secret/edge", "lab/remote-secret/edge"]);
    let then = left.changes("", "delete");
    for key in ["edge/east-west", "edge/istiod", "edge/token/hub", "hub/expose/istiod"] {
        assert!(then.contains(&key.to_owned()), "{key} is not among {then:?}");
    }
}

#[test]
fn a_remote_is_withdrawn_from_its_primary_after_the_others_have_forgotten_it() {
    let left = mixed().installed().edit(json!({ "members": { "edge": null } }));
    let preview = Preview::of(&left.drawn(), &left.inputs.inventory, &kinds).unwrap();
    let leaving = preview.changes.iter().filter(|it| it.stage == "leave").map(|it| it.resource.as_str());
    assert_eq!(
        Vec::from_iter(leaving),
        ["lab/remote-secret/edge", "edge/east-west/withdrawal", "hub/remote-secret/edge"]
    );
    assert_eq!(left.changes("", "update"), ["hub/istiod"], "the placeholder goes last");
}

#[test]
fn a_remote_is_withdrawn_only_once_its_network_has_another_gateway() {
    let global = |stage: &Graph| stage.get(&"hub/istiod".into()).unwrap().config["values"]["global"].clone();
    let mut left = Topology::of(json!({ "hub": {}, "edge": { "controlPlane": "hub" } })).installed();
    let mut istiod = left.inputs.inventory.current(&"hub/istiod".into()).unwrap().clone();
    istiod.config["values"]["global"].as_object_mut().unwrap().remove("meshNetworks").unwrap();
    left.inputs.inventory.put(istiod);
    let stage = left.edit(json!({ "members": { "edge": null } })).drawn().stages.remove(0).graph;
    assert_eq!(global(&stage)["meshNetworks"]["edge"]["gateways"][0]["address"], "100::1");
    assert_in_order(&stage, &["hub/istiod", "edge/east-west/withdrawal"]);

    let beside = json!({ "hub": {}, "edge": { "controlPlane": "hub", "network": "lab" }, "lab": {} });
    let left = Topology::of(beside).installed().edit(json!({ "members": { "edge": null } }));
    assert_eq!(global(&left.drawn().stages[1].graph)["meshNetworks"], Value::Null);
}

#[test]
fn a_leaving_primary_is_locked_out_first() {
    let left = Topology::of(json!({ "hub": {}, "lab": {} })).installed().edit(json!({ "members": { "lab": null } }));
    assert_eq!(left.changes("leave", "delete"), ["hub/remote-secret/lab", "hub/token/lab"]);
}

#[test]
fn nothing_unfinished_in_a_leaver_is_worked_on() {
    let mut left = mixed().installed().edit(json!({ "members": { "edge": null } }));
    let gateway = left.inputs.inventory.current(&"edge/east-west".into()).unwrap().clone();
    left.inputs.inventory.put(gateway.after(Event::Reopened));
    assert!(left.changes("leave", "update").iter().all(|key| !key.starts_with("edge/")));
    assert!(left.changes("leave", "delete").contains(&"edge/east-west".to_owned()));
}

#[test]
fn what_proxies_were_injected_with_is_fixed() {
    for (patch, path) in [
        (json!({ "edge": { "network": "other" } }), "spec.members.edge.network"),
        (json!({ "edge": { "controlPlane": "lab" } }), "spec.members.edge.controlPlane"),
        (json!({ "edge": { "controlPlane": null } }), "spec.members.edge.controlPlane"),
        (json!({ "lab": { "controlPlane": "hub" }, "shed": null }), "spec.members.lab.controlPlane"),
    ] {
        let patch = json!({ "members": patch });
        assert!(mixed().edit(patch.clone()).draw().is_ok());
        let faults = mixed().installed().edit(patch).draw().unwrap_err();
        assert_eq!(faults.iter().map(|fault| fault.path.as_str()).collect::<Vec<_>>(), [path]);
    }
}

#[test]
fn ranges_must_not_overlap_on_one_network() {
    let vpc = |cidr| json!({ "edge": { "eks": { "network": { "create": { "cidr": cidr } } } } });
    let shared = || Topology::of(json!({ "hub": {}, "edge": { "network": "hub" } }));
    for cidr in ["10.16.0.0/16", "10.33.0.0/16", "10.48.0.0/20"] {
        assert!(shared().with_clusters(vpc(cidr)).draw().unwrap_err()[0].message.contains(cidr));
        assert!(Topology::of(json!({ "hub": {}, "edge": {} })).with_clusters(vpc(cidr)).draw().is_ok());
    }
}

#[test]
fn what_is_left_to_the_user_is_a_warning() {
    let warnings = |topology: Topology| topology.drawn().warnings.join("\n");
    let with = |patch| mixed().edit(json!({ "members": patch }));
    assert_eq!(warnings(mixed()), "");

    let private = json!({ "edge": { "eks": { "endpoint": { "public": false } } } });
    assert!(warnings(mixed().with_clusters(private)).contains("member edge: its API has no public address"));
    let restricted = json!({ "edge": { "eks": { "endpoint": { "publicCidrs": ["192.0.2.0/24"] } } } });
    let restricted = warnings(mixed().with_clusters(restricted));
    assert!(restricted.contains("istiod in lab calls from") && !restricted.contains("hub"));

    assert!(warnings(with(json!({ "edge": { "network": "hub" } }))).contains("connect the VPCs"));
    assert!(warnings(with(json!({ "edge": { "version": "1.31.3" } }))).contains("version of hub"));
    assert!(warnings(with(json!({ "hub": { "eastWest": { "scheme": "internal" } } }))).contains("need a route"));
    assert!(warnings(with(json!({ "hub": { "eastWest": { "allowCidrs": ["192.0.2.0/24"] } } }))).contains("webhook"));
    assert!(warnings(with(json!({ "lab": { "gateways": { "web": {} } } }))).contains("may get a public address"));
}

#[test]
fn a_gateway_on_gke_is_internal_unless_asked() {
    let gateways = json!({ "inside": {}, "outside": { "scheme": "internet-facing" } });
    let graph = Topology::of(json!({ "hub": { "gateways": gateways } })).graph();
    let values = |key: &str| graph.get(&key.into()).unwrap().config["values"].clone();
    assert_eq!(
        values("hub/gateway/inside")["service"]["annotations"]["networking.gke.io/load-balancer-type"],
        "Internal"
    );
    assert_eq!(values("hub/gateway/outside"), json!({}));
}
