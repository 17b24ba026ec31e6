//! Rotations, with a new job after every single step.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use meshwright_core::blueprint::{Blueprint, Inputs};
use meshwright_core::inventory::{Entry, Event};
use meshwright_core::plan::{Plan, Task};
use meshwright_core::settings::Settings;
use meshwright_spec::MeshSpec;
use serde_json::{Value, json};

use super::kinds;
use crate::blueprint::draw;
use crate::blueprint::rotation::Roots;

const WAIT: TimeDelta = TimeDelta::hours(25);
const BEFORE: &str = "root-ca ";
const AFTER: &str = "root-ca-2 ";

/// The primaries `a` and `b`, and `c`, a remote of `a`. A root's certificate is its key and a space.
struct World {
    spec: Value,
    inputs: Inputs,
}

impl World {
    fn installed() -> Self {
        let cluster = json!({ "external": { "secretRef": "kubeconfig" } });
        let members = serde_json::from_value(json!({ "a": cluster, "b": cluster, "c": cluster })).unwrap();
        let spec = json!({ "version": "1.31.4", "members": { "a": {}, "b": {}, "c": { "controlPlane": "a" } } });
        let mut world = Self { spec, inputs: Inputs { name: "global".into(), members, ..Inputs::default() } };
        world.inputs.pins = world.drawn().pins;
        world.settle();
        world
    }

    fn spec(&self) -> MeshSpec {
        serde_json::from_value(self.spec.clone()).unwrap()
    }

    fn drawn(&self) -> Blueprint {
        draw(&self.spec(), &self.inputs, &Settings::for_tests()).unwrap()
    }

    fn reason(&self) -> String {
        Roots::of(&self.spec(), &self.inputs).finding().reason
    }

    /// Plans afresh, and carries out the last of the steps that could start. Gives its name.
    fn step(&mut self) -> Option<String> {
        let plan = Plan::new(&self.drawn().stages[0].graph, &self.inputs.inventory, &kinds).unwrap();
        let (now, inventory) = (self.inputs.now, &mut self.inputs.inventory);
        plan.bookkeeping.iter().for_each(|entry| inventory.put(entry.clone()));
        let step = plan.steps("").into_iter().rfind(|step| step.depends_on.is_empty())?;
        let entry = match step.task {
            Task::Remove(id) => inventory.get(&id).unwrap().after(Event::Deleted),
            Task::Converge(id, node) => {
                let own = format!("{} ", id.key);
                let access = json!({
                    "endpoint": format!("https://{}", id.key),
                    "certificateAuthority": "",
                    "identity": { "eks": { "scope": { "account": "default", "region": "us-east-1" }, "name": "" } },
                });
                let first = inventory.get(&id).and_then(|entry| entry.outputs()?.get("reachedAt").cloned());
                let outputs = json!({
                    "access": access, "egressCidrs": [], "address": "192.0.2.1", "certificate": own, "chain": own,
                    "secret": id, "reachedAt": first.unwrap_or(json!(now)),
                });
                let mut entry = Entry::new(id, &node.kind, inventory.resolve(&node.config), false);
                entry.depends_on = node.depends_on;
                entry.mark_ready(outputs);
                entry
            }
            other => panic!("{other:?}"),
        };
        inventory.put(entry);
        Some(step.name)
    }

    /// Runs all steps, and asserts after each that every member trusts every signer.
    fn settle(&mut self) -> Vec<String> {
        let mut names = Vec::new();
        while let Some(name) = self.step() {
            let bundles =
                self.settings("/trust", "roots").into_iter().chain(self.settings("/certificates", "trustedRoots"));
            for bundle in bundles {
                assert!(self.signers().iter().all(|signer| bundle.contains(signer)), "{bundle} after {name}");
            }
            names.push(name);
            assert!(names.len() < 500, "{names:?}");
        }
        names
    }

    fn settings(&self, suffix: &str, field: &str) -> BTreeSet<String> {
        let entries = self.inputs.inventory.live().filter(|entry| entry.id.key.as_str().ends_with(suffix));
        entries.map(|entry| entry.config[field].as_str().unwrap().to_owned()).collect()
    }

    fn signers(&self) -> Vec<String> {
        self.settings("/certificates", "issuerChain").into_iter().collect()
    }

    fn trusted(&self) -> Vec<String> {
        self.settings("/trust", "roots").into_iter().collect()
    }

    fn pass(&mut self, time: TimeDelta) -> Vec<String> {
        self.inputs.now += time;
        self.settle()
    }
}

#[test]
fn a_root_rotation_waits_after_each_phase_and_then_for_the_user() {
    let mut world = World::installed();
    world.inputs.rotation.root = 2;
    world.settle();
    assert_eq!(world.trusted(), [format!("{BEFORE}{AFTER}")]);
    assert_eq!(world.drawn().revisit_at, Some(world.inputs.now + WAIT));
    assert!(world.pass(WAIT - TimeDelta::seconds(1)).is_empty());
    assert_eq!(world.signers(), [BEFORE]);

    let steps = world.pass(TimeDelta::seconds(1));
    let at = |name: &str| steps.iter().rposition(|step| step == name).unwrap();
    assert!(["a/trust", "b/trust", "c/trust"].iter().all(|check| at(check) < at("root-ca-2-signing")));
    assert_eq!(world.signers(), [AFTER]);
    assert_eq!(world.reason(), "SigningWithNewRoot");
    assert_eq!(world.drawn().revisit_at, Some(world.inputs.now + WAIT));

    assert!(world.pass(WAIT * 10).is_empty());
    assert_eq!(world.reason(), "AwaitingConfirmation");
    world.inputs.rotation.confirmed_root = 2;
    assert_eq!(world.settle().last().unwrap(), "root-ca");
    assert_eq!(world.trusted(), [AFTER]);
    assert_eq!(world.reason(), "OneRoot");
}

#[test]
fn a_root_that_signed_for_a_leaver_goes_unconfirmed_and_so_does_one_that_was_taking_over() {
    let mut world = World::installed();
    let issuer = |world: &World| {
        Roots::of(&world.spec(), &world.inputs).newest_issuer(&["b".to_owned()], &world.inputs.inventory).serial
    };
    world.inputs.rotation.root = 2;
    world.settle();
    assert_eq!(issuer(&world), 1);
    world.pass(WAIT);
    assert_eq!(issuer(&world), 2);

    world.inputs.rotation.distrusted_root = 2;
    world.pass(WAIT);
    assert_eq!(world.trusted(), [format!("{AFTER}root-ca-3 ")]);
    world.pass(WAIT);
    world.pass(WAIT);
    assert_eq!((world.trusted(), world.reason()), (vec!["root-ca-3 ".to_owned()], "OneRoot".to_owned()));

    world.inputs.rotation.root = 4;
    world.settle();
    world.pass(WAIT);
    world.pass(WAIT);
    assert_eq!(world.reason(), "AwaitingConfirmation");
}

#[test]
fn the_wait_begins_only_once_the_last_member_trusts_both_roots() {
    let mut world = World::installed();
    world.inputs.rotation.root = 2;
    while world.trusted().contains(&BEFORE.to_owned()) {
        world.step().unwrap();
        world.inputs.now += WAIT;
    }
    world.settle();
    assert_eq!(world.signers(), [BEFORE]);
}

#[test]
fn a_change_of_ca_in_mid_rotation_waits_its_turn_and_needs_its_own_confirmation() {
    let mut world = World::installed();
    world.spec["rootCa"] = json!({ "secretRef": "first" });
    world.settle();
    world.spec["rootCa"] = json!({ "secretRef": "second" });
    assert!(world.settle().is_empty());
    assert!(world.drawn().warnings.iter().any(|warning| warning.contains("starts another")));

    world.pass(WAIT);
    world.pass(WAIT);
    world.inputs.rotation.confirmed_root = 2;
    world.settle();
    assert_eq!(world.trusted(), [format!("{AFTER}root-ca-3 ")]);
    assert_eq!(world.inputs.inventory.reached::<Value>("root-ca-3").unwrap()["secretRef"], "second");
    world.pass(WAIT);
    world.pass(WAIT);
    assert_eq!(world.reason(), "AwaitingConfirmation");
}

#[test]
fn no_token_is_revoked_before_every_new_one_has_logged_in() {
    let mut world = World::installed();
    world.inputs.rotation.tokens = 1;
    while world.step().unwrap() != "a/remote-secret/b" {}
    // A second request overtakes the first.
    world.inputs.rotation.tokens = 2;
    let steps = world.settle();
    let first_revocation = steps.iter().position(|step| step.contains('@')).unwrap();
    let logins: BTreeSet<_> = steps[..first_revocation].iter().filter(|step| step.ends_with("/login")).collect();
    assert_eq!(logins.len(), 4);
    assert!(steps[first_revocation..].iter().all(|step| step.contains("/token/")));
    let tokens = world.inputs.inventory.live().filter(|entry| entry.id.key.as_str().contains("/token/"));
    let names: Vec<_> = tokens.map(|entry| entry.config["object"]["metadata"]["name"].to_string()).collect();
    assert!(names.len() == 4 && names.iter().all(|name| name.contains("token-2-for")), "{names:?}");
}
