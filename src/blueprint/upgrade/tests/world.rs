//! Clusters and a mesh in miniature, run by the real planner. The model refuses what would break a real one.
//!
//! A job plans anew before every half of a step, as if it were superseded at each moment.

use std::collections::BTreeMap;

use meshwright_core::blueprint::{Blueprint, Inputs, Peers};
use meshwright_core::graph::{Graph, Input, Key, Node};
use meshwright_core::inventory::{Entry, EntryId, Event, Inventory};
use meshwright_core::plan::{Plan, Task};
use meshwright_kube::charts::overlay;
use meshwright_spec::{ClusterSpec, IstioVersion, Kind, KubernetesVersion, MeshSpec, Spec, ValidationError};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::blueprint::upgrade;
use crate::blueprint::upgrade::standby::Standby;
use crate::reconcile::kinds;

pub const MESH: &str = "mesh";

#[derive(Debug, PartialEq)]
pub enum Progress {
    Moved,
    Stuck(String),
    Done,
}

#[derive(Clone, Default)]
pub struct World {
    specs: BTreeMap<String, Spec>,
    pub inventories: BTreeMap<String, Inventory>,
    /// What really runs: `a/cluster`, `a/nodes`, `a/istiod`.
    pub running: BTreeMap<String, String>,
    /// Each change to `running`, such as `a/istiod 1.31.4`, or `a/istiod new` for the value `note`.
    pub log: Vec<String>,
    /// A change that never becomes ready.
    pub broken: Option<String>,
}

impl World {
    /// Members are `name` or `name>primary`.
    pub fn with(members: &[&str], kubernetes: u32, istio: Option<&str>) -> Self {
        let mut world = Self::default();
        let mut wanted = BTreeMap::new();
        for member in members {
            let (name, primary) = member.split_once('>').map_or((*member, None), |(name, it)| (name, Some(it)));
            wanted.insert(name, json!({ "controlPlane": primary }));
            world.want_kubernetes(name, kubernetes);
        }
        world.finish();
        if let Some(version) = istio {
            world.want(MESH, json!({ "version": version, "members": wanted }));
            world.finish();
        }
        world.log.clear();
        world
    }

    /// Merges `patch` into an object's spec.
    pub fn want(&mut self, name: &str, patch: Value) {
        let mut spec = match self.specs.get(name) {
            Some(Spec::Cluster(spec)) => json!(spec),
            Some(Spec::Mesh(spec)) => json!(spec),
            None => json!({}),
        };
        json_patch::merge(&mut spec, &patch);
        let kind = if name == MESH { Kind::Mesh } else { Kind::Cluster };
        self.specs.insert(name.to_owned(), Spec::from_stored(kind, &spec).unwrap());
        self.inventories.entry(name.to_owned()).or_default();
    }

    pub fn want_kubernetes(&mut self, name: &str, minor: u32) {
        self.want(name, json!({ "version": format!("1.{minor}"), "eks": { "region": "us-west-2" } }));
    }

    pub fn want_istio(&mut self, version: &str) {
        self.want(MESH, json!({ "version": version }));
    }

    fn inputs(&self, name: &str) -> Inputs {
        let (mut members, mut peers) = (BTreeMap::new(), Peers::default());
        for (other, spec) in &self.specs {
            match spec {
                Spec::Mesh(_) => peers.istio = upgrade::istio_version(&self.inventories[other], name),
                Spec::Cluster(spec) => {
                    members.insert(other.clone(), (**spec).clone());
                    let reached = upgrade::kubernetes_version(&self.inventories[other]);
                    peers.kubernetes.extend(reached.map(|version| (other.clone(), version)));
                }
            }
        }
        Inputs { name: name.to_owned(), inventory: self.inventories[name].clone(), members, peers, ..Inputs::default() }
    }

    pub fn draw(&self, name: &str) -> Result<Blueprint, Vec<ValidationError>> {
        upgrade::draw(&self.specs[name], &self.inputs(name), |spec| {
            let mut blueprint = Blueprint::default();
            match spec {
                Spec::Cluster(spec) => blueprint.add_stage("", cluster(spec)),
                Spec::Mesh(spec) => blueprint.add_stage("", mesh(spec)),
            }
            Ok(blueprint)
        })
    }

    /// Runs all jobs in turn until none can move, and gives the reasons of those that are stuck.
    pub fn run(&mut self) -> Vec<String> {
        let names: Vec<_> = self.specs.keys().cloned().collect();
        for _ in 0..500 {
            let progress: Vec<_> = names.iter().map(|name| self.step(name, false)).collect();
            if !progress.contains(&Progress::Moved) {
                let reason = |it| if let Progress::Stuck(reason) = it { Some(reason) } else { None };
                return progress.into_iter().filter_map(reason).collect();
            }
        }
        panic!("the jobs go in circles: {:?}", self.log);
    }

    pub fn finish(&mut self) {
        assert_eq!(self.run(), [""; 0], "after {:?}", self.log);
    }

    /// If `is_cut_off`, the step's call takes effect, but the job ends before it sees that.
    pub fn step(&mut self, name: &str, is_cut_off: bool) -> Progress {
        let (blueprint, inputs) = (self.draw(name).unwrap(), self.inputs(name));
        let plans = blueprint.stages.iter().map(|stage| Plan::new(&stage.graph, &inputs.inventory, &kinds).unwrap());
        let Some(plan) = plans.into_iter().find(|plan| !plan.steps("").is_empty()) else { return Progress::Done };
        let inventory = self.inventories.get_mut(name).unwrap();
        plan.bookkeeping.iter().for_each(|entry| inventory.put(entry.clone()));
        let Task::Converge(id, node) = plan.steps("").remove(0).task else { panic!("an upgrade removes nothing") };
        if let Ok(standby) = Standby::deserialize(&node.config)
            && !standby.awaits.is_met(&inputs.peers)
        {
            return Progress::Stuck(standby.awaits.to_string());
        }
        self.converge(name, id, &node, is_cut_off)
    }

    fn converge(&mut self, name: &str, id: EntryId, node: &Node, is_cut_off: bool) -> Progress {
        let inventory = &self.inventories[name];
        let config = inventory.resolve(&node.config);
        let part = if name == MESH { id.key.to_string() } else { format!("{name}/{}", id.key) };
        let mut entry =
            inventory.get(&id).cloned().unwrap_or_else(|| Entry::new(id, &node.kind, config.clone(), false));
        entry.aim_at(config.clone());
        entry.record(Event::Reopened);

        let note = config["values"]["note"].as_str().map(|note| format!("{part} {note}"));
        if let Some(note) = &note
            && self.running.insert(format!("{part}/values"), note.clone()).as_ref() != Some(note)
        {
            self.log.push(note.clone());
        }
        let wanted = config["version"].as_str().or(config["chart"]["version"].as_str()).map(str::to_owned);
        let version = if name == MESH { wanted } else { wanted.max(self.running.get(&part).cloned()) };
        let change = version.as_ref().map(|version| format!("{part} {version}"));
        if let Some(version) = version.clone().filter(|version| self.running.get(&part) != Some(version)) {
            self.check(&part, &version);
            self.running.insert(part, version);
            self.log.extend(change.clone());
        }
        let failure = change.into_iter().chain(note).find(|change| Some(change) == self.broken.as_ref());
        if !is_cut_off && failure.is_none() {
            let identity = json!({ "eks": { "scope": { "account": "default", "region": "r" }, "name": name } });
            let access = json!({ "endpoint": "", "certificateAuthority": "", "identity": identity });
            entry.mark_ready(json!({ "version": version, "access": access }));
        }
        self.inventories.get_mut(name).unwrap().put(entry);
        failure.map_or(Progress::Moved, Progress::Stuck)
    }

    fn check(&self, part: &str, version: &str) {
        let (member, piece) = part.split_once('/').unwrap();
        let now = |piece: &str| self.running.get(&format!("{member}/{piece}")).map(String::as_str);
        let minor = |version: &str| version.split('.').nth(1).unwrap().parse::<u32>().unwrap();
        let context = format!("{part} {version} after {:?}", self.log);
        let Some(before) = now(piece) else { return };
        assert!(piece == "nodes" || minor(version).abs_diff(minor(before)) <= 1, "a minor is skipped: {context}");
        match piece {
            "cluster" => assert_eq!(now("nodes"), Some(before), "the nodes are behind: {context}"),
            "nodes" => assert_eq!(now("cluster"), Some(version), "the nodes are not level: {context}"),
            "istiod" => assert_eq!(now("base"), Some(version), "base is not first: {context}"),
            "gateway" => assert_eq!(now("istiod"), Some(version), "istiod is not first: {context}"),
            _ => {}
        }
        let runs = |other| if other == piece { Some(version) } else { now(other) };
        let kubernetes: KubernetesVersion = runs("cluster").unwrap().parse().unwrap();
        for istio in ["base", "istiod", "gateway"].into_iter().filter_map(runs) {
            let supported = istio.parse::<IstioVersion>().unwrap().supported_kubernetes();
            assert!(supported.is_none_or(|range| range.contains(&kubernetes)), "unsupported: {context}");
        }
    }
}

fn output(key: &str, name: &str) -> Value {
    json!(Input::<Value>::output_of(&key.into(), name))
}

fn cluster(spec: &ClusterSpec) -> Graph {
    let mut graph = Graph::default();
    graph.insert("cluster".into(), "aws/eks-cluster", json!({ "version": spec.version }));
    graph.insert("nodes".into(), "aws/eks-node-group", json!({ "version": output("cluster", "version") }));
    graph
}

fn mesh(spec: &MeshSpec) -> Graph {
    let mut graph = Graph::default();
    for (name, member) in &spec.members {
        let key = |part: &str| Key::from(format!("{name}/{part}"));
        let release = |chart: &str| {
            json!({
                "cluster": output(key("cluster").as_str(), "access"), "namespace": "", "name": chart,
                "values": overlay(json!({}), [&spec.values.istiod, &member.values.istiod].into_iter().filter(|_| chart == "istiod")),
                "chart": { "name": chart, "version": spec.version_of(member), "repository": "" },
            })
        };
        graph.insert(key("cluster"), "mesh/member", json!({}));
        let mut last = key("cluster");
        for part in ["base", "istiod", "injection", "gateway"] {
            let node = match part {
                "injection" => graph.insert(key(part), "istio/injection-check", json!({})),
                chart => graph.insert(key(part), "kube/helm-release", release(chart)),
            };
            node.depends_on.insert(std::mem::replace(&mut last, key(part)));
        }
    }
    graph
}
