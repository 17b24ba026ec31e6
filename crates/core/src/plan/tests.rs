//! The planner against a model cloud, which refuses what a real one would.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::blueprint::Blueprint;
use crate::graph::{Input, Key};

/// `fixed` is immutable and `note` is not. Only a `named` resource has a name that two cannot share.
fn kinds(kind: &str) -> Traits {
    let owned = |kind| Traits::new(kind, Role::Owned).immutable(&["fixed"]).harmless(&["note"]);
    match kind {
        "named" => owned("named").identity(&["name"]),
        "pool" => owned("pool").rolling(&["note"]).impact(Impact::Rolling, Impact::Destructive),
        "template" => owned("template").volatile(&["version"]),
        "cluster" => owned("cluster").irreplaceable(),
        "check" => Traits::new("check", Role::Check),
        _ => owned("plain"),
    }
}

fn output(key: &str, name: &str) -> Value {
    json!(Input::<String>::output_of(&key.into(), name))
}

fn graph<const N: usize>(nodes: [(&str, &str, Value); N]) -> Graph {
    let mut graph = Graph::default();
    for (key, kind, config) in nodes {
        graph.insert(key.into(), kind, config).spec_fields.insert("fixed".into(), format!("spec.{key}"));
    }
    graph
}

#[derive(Default)]
struct Cloud {
    inventory: Inventory,
    log: Vec<String>,
}

impl Cloud {
    fn with(graph: &Graph) -> Self {
        let mut cloud = Self::default();
        cloud.converge(graph);
        cloud.log.clear();
        cloud
    }

    fn plan(&self, graph: &Graph) -> Plan {
        Plan::new(graph, &self.inventory, &kinds).unwrap()
    }

    fn converge(&mut self, graph: &Graph) {
        self.run(graph, &mut std::iter::repeat(0));
    }

    /// Runs rounds as a job does. `picks` chooses among the ready steps, and the job is killed when it ends.
    fn run(&mut self, graph: &Graph, picks: &mut impl Iterator<Item = usize>) {
        for _ in 0..4 {
            let plan = self.plan(graph);
            plan.bookkeeping.iter().for_each(|entry| self.inventory.put(entry.clone()));
            let (mut left, mut done) = (plan.steps(""), BTreeSet::new());
            if left.is_empty() {
                return;
            }
            while !left.is_empty() {
                let ready: Vec<_> = (0..left.len()).filter(|&i| left[i].depends_on.is_subset(&done)).collect();
                assert!(!ready.is_empty(), "no step can run: {left:#?}");
                for &i in &ready {
                    let overtaken = left.iter().find(|other| self.must_wait(graph, &left[i].task, &other.task));
                    assert_eq!(overtaken.map(|other| &other.name), None, "{} may run too early", left[i].name);
                }
                let Some(pick) = picks.next() else { return self.perform(&left[ready[0]].task, false) };
                let step = left.remove(ready[pick % ready.len()]);
                self.perform(&step.task, true);
                self.log.push(format!("{:?} {}", step.action, step.name));
                assert!(done.insert(step.name), "two steps share a name");
            }
        }
        panic!("the job does not converge");
    }

    /// What the edges demand: a resource is made after all that it depends on, and deleted before it.
    fn must_wait(&self, graph: &Graph, task: &Task, other: &Task) -> bool {
        match (task, other) {
            (Task::Converge(id, _), Task::Converge(other, _)) => stands_on(graph, &id.key, &other.key),
            (Task::Remove(id) | Task::Discard(id), Task::Remove(other) | Task::Discard(other)) => {
                let (entry, other) = (self.inventory.get(id).unwrap(), self.inventory.get(other).unwrap());
                // Nothing can depend on what never had outputs.
                entry.outputs().is_some() && other.depends_on.contains(&id.key)
            }
            _ => false,
        }
    }

    fn perform(&mut self, task: &Task, finish: bool) {
        let entry = match task {
            Task::Converge(id, node) => {
                let config = self.inventory.resolve(&node.config);
                assert!(crate::graph::is_resolved(&config), "{id} ran before what it refers to");
                let namesake =
                    |other: &&Entry| other.id != *id && other.kind == "named" && other.config["name"] == config["name"];
                assert!(
                    node.kind != "named" || !self.inventory.live().any(|other| namesake(&other)),
                    "{id}'s name is taken"
                );
                let stored = self.inventory.get(id).cloned();
                let mut entry = stored.unwrap_or_else(|| Entry::new(id.clone(), &node.kind, config.clone(), false));
                assert!(!changes_immutable(&kinds(&node.kind), &entry.config, &config), "{id} cannot change so");
                entry.aim_at(config.clone());
                entry.depends_on.extend(node.depends_on.clone());
                entry.record(if entry.was_ready() { Event::Reopened } else { Event::CreateSent(Default::default()) });
                if finish {
                    entry.mark_ready(json!({"id": id.to_string(), "version": config["note"].to_string()}));
                    entry.depends_on = node.depends_on.clone();
                }
                entry
            }
            Task::Remove(id) | Task::Discard(id) => {
                let holds_it = |other: &&Entry| other.config["fixed"].to_string().contains(&format!("\"{id}\""));
                assert_eq!(self.inventory.live().find(holds_it).map(|user| &user.id), None, "{id} is still in use");
                self.inventory.get(id).unwrap().after(if finish { Event::Deleted } else { Event::Unwanted })
            }
            other => panic!("{other:?} is not the planner's"),
        };
        self.inventory.put(entry);
    }

    fn preview(&self, graphs: &[&Graph]) -> Result<Vec<String>, Vec<ValidationError>> {
        let mut blueprint = Blueprint::default();
        graphs.iter().for_each(|graph| blueprint.add_stage("", (*graph).clone()));
        let changes = Preview::of(&blueprint, &self.inventory, &kinds)?.changes;
        Ok(changes
            .iter()
            .map(|change| format!("{:?} {} {:?}", change.action, change.resource, change.impact))
            .collect())
    }
}

fn stands_on(graph: &Graph, upper: &Key, lower: &Key) -> bool {
    graph.get(upper).unwrap().depends_on.iter().any(|key| key == lower || stands_on(graph, key, lower))
}

fn pool(machine: &str) -> Graph {
    graph([("pool", "pool", json!({"fixed": machine})), ("user", "plain", json!({"note": output("pool", "id")}))])
}

#[test]
fn a_replacement_is_made_and_moved_to_before_the_old_goes() {
    let mut cloud = Cloud::with(&pool("small"));
    assert_eq!(cloud.preview(&[&pool("large")]).unwrap(), ["Replace pool Rolling", "Update user None"]);
    cloud.converge(&pool("large"));
    assert_eq!(cloud.log, ["Replace pool", "Update user", "Delete pool@1"]);
}

#[test]
fn taking_back_a_failed_replacement_keeps_the_old_resource() {
    let mut cloud = Cloud::with(&pool("small"));
    cloud.run(&pool("no-such-machine"), &mut std::iter::empty());
    cloud.converge(&pool("small"));
    assert_eq!(cloud.log, ["Delete pool@2"]);
}

#[test]
fn a_fixed_name_is_freed_first_along_with_what_stands_on_it() {
    let with = |fixed| {
        graph([
            ("a", "named", json!({"name": "a", "fixed": fixed})),
            ("b", "plain", json!({"fixed": output("a", "id")})),
        ])
    };
    let mut cloud = Cloud::with(&with(1));
    cloud.converge(&with(2));
    assert_eq!(cloud.log, ["Delete b@1", "Delete a@1", "Replace a", "Replace b"]);
}

#[test]
fn replacing_a_cluster_is_refused_by_the_field_that_causes_it() {
    let with = |cidr| {
        graph([
            ("network", "plain", json!({"fixed": cidr})),
            ("cluster", "cluster", json!({"fixed": output("network", "id")})),
        ])
    };
    let faults = Cloud::with(&with("10.0.0.0/16")).preview(&[&with("10.1.0.0/16")]).unwrap_err();
    assert_eq!(faults.iter().map(|fault| fault.path.as_str()).collect::<Vec<_>>(), ["spec.network"]);

    let mut cloud = Cloud::default();
    cloud.run(&with("10.0.0.0/16"), &mut std::iter::once(0));
    assert!(cloud.preview(&[&with("10.1.0.0/16")]).unwrap_err()[0].message.contains("may have gone through"));
    let sent = cloud.inventory.current(&"cluster".into()).unwrap().clone();
    for event in [Event::SeenAbsent, Event::CreateFailed] {
        cloud.inventory.put(sent.after(event));
        assert!(cloud.preview(&[&with("10.1.0.0/16")]).is_ok());
    }
}

#[test]
fn a_create_that_was_sent_has_the_full_impact_until_the_cloud_says_that_it_failed() {
    let mut cloud = Cloud::default();
    cloud.run(&pool("small"), &mut std::iter::empty());
    assert_eq!(cloud.preview(&[&pool("large")]).unwrap()[0], "Replace pool Rolling");
    assert_eq!(cloud.preview(&[&Graph::default()]).unwrap(), ["Delete pool Destructive"]);

    let failed = cloud.inventory.current(&"pool".into()).unwrap().after(Event::CreateFailed);
    cloud.inventory.put(failed.clone());
    assert_eq!(cloud.preview(&[&pool("large")]).unwrap()[0], "Replace pool None");
    assert_eq!(cloud.preview(&[&Graph::default()]).unwrap(), ["Delete pool None"]);
    assert_eq!(cloud.plan(&Graph::default()).steps("")[0].task, Task::Discard(failed.id));
}

#[test]
fn a_volatile_output_shows_its_users_as_changing_and_a_later_check_runs_again() {
    let with = |note| {
        graph([
            ("template", "template", json!({"note": note})),
            ("pool", "pool", json!({"note": output("template", "version")})),
            ("probe", "check", json!({"note": output("pool", "id")})),
        ])
    };
    let mut cloud = Cloud::with(&with(1));
    assert_eq!(cloud.plan(&with(2)).applies[1].diff[0].after, "(known after apply)");
    assert_eq!(cloud.preview(&[&with(2)]).unwrap(), ["Update template None", "Update pool Rolling"]);
    cloud.converge(&with(2));
    assert_eq!(cloud.log, ["Update template", "Update pool", "Check probe"]);
}

#[test]
fn each_stage_is_previewed_against_the_one_before() {
    let changes = Cloud::default().preview(&[&pool("small"), &pool("small"), &Graph::default()]).unwrap();
    assert_eq!(changes, ["Create pool None", "Create user None", "Delete user None", "Delete pool Destructive"]);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    ImmutableSetting,
    MutableSetting,
    OrderOnly,
}

/// Up to eight resources, each of which may be linked to earlier ones.
fn any_graph() -> impl Strategy<Value = Graph> {
    let links = vec![Link::ImmutableSetting, Link::MutableSetting, Link::OrderOnly];
    let link = proptest::option::weighted(0.4, proptest::sample::select(links));
    let node = (0..3u8, 0..2u8, proptest::collection::vec(link, 8));
    proptest::collection::vec(proptest::option::weighted(0.8, node), 8).prop_map(|nodes| {
        let present: BTreeMap<usize, _> =
            nodes.into_iter().enumerate().filter_map(|(i, node)| Some((i, node?))).collect();
        let mut graph = Graph::default();
        for (&i, (fixed, note, links)) in &present {
            let linked = |link: Link| -> Vec<String> {
                present.range(..i).filter(|(j, _)| links[**j] == Some(link)).map(|(j, _)| format!("r{j}")).collect()
            };
            let ids = |link| -> Vec<Value> { linked(link).iter().map(|key| output(key, "id")).collect() };
            let (fixed, note) =
                (json!([fixed / 2, ids(Link::ImmutableSetting)]), json!([note, ids(Link::MutableSetting)]));
            let config = json!({"name": i, "fixed": fixed, "note": note});
            let node = graph.insert(format!("r{i}").into(), ["plain", "named", "pool"][i % 3], config);
            node.depends_on.extend(linked(Link::OrderOnly).into_iter().map(Key::from));
        }
        graph
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// The model cloud panics when a step runs out of order, so this checks every edge too.
    #[test]
    fn after_any_edits_and_interruptions_a_job_leaves_an_empty_plan_and_a_delete_leaves_nothing(
        jobs in proptest::collection::vec((any_graph(), proptest::collection::vec(0..8usize, 0..24)), 1..5),
        last in any_graph(),
        order in proptest::collection::vec(0..8usize, 1..16),
    ) {
        let mut cloud = Cloud::default();
        for (graph, picks) in jobs {
            cloud.run(&graph, &mut picks.into_iter());
        }
        cloud.run(&last, &mut order.iter().copied().cycle());
        prop_assert!(cloud.plan(&last).is_empty());
        prop_assert_eq!(cloud.inventory.live().count(), last.iter().count());
        for (key, node) in last.iter() {
            prop_assert_eq!(&cloud.inventory.current(key).unwrap().config, &cloud.inventory.resolve(&node.config));
        }
        cloud.run(&Graph::default(), &mut order.iter().copied().cycle());
        prop_assert_eq!(cloud.inventory.live().count(), 0);
    }
}
