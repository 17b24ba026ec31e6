//! Changed Helm values reach a mesh's members one at a time, primaries first, so that bad ones stop at the first.
//!
//! Each member has a stage, in which those after it keep the values that they have. A milestone records whose turn it
//! is: a later job finishes that member, or corrects it, before it moves on.

use meshwright_core::blueprint::{Stage, StageBudget};
use meshwright_core::graph::{Graph, Key, ResourceKind};
use meshwright_core::inventory::{Entry, EntryState, Inventory};
use meshwright_core::plan::{changes_immutable, diff};
use meshwright_kube::HelmRelease;
use meshwright_provider::milestone::Milestone;
use meshwright_spec::{MeshSpec, ValidationError};
use serde_json::Value;

const TURN: &str = "turn";
const MEANING: &str = "the changed values go to ";

/// A member that has yet to take its values.
struct Waiting<'a> {
    name: &'a str,
    /// The settings that its releases keep meanwhile.
    releases: Vec<(Key, Value)>,
}

/// Puts the members' stages before the last of `stages`, if the values of more than one member are to change.
pub fn roll(
    spec: &MeshSpec,
    inventory: &Inventory,
    mut stages: Vec<Stage>,
    budget: StageBudget,
) -> Result<Vec<Stage>, Vec<ValidationError>> {
    let Some(last) = stages.pop() else { return Ok(stages) };
    let mut waiting: Vec<_> =
        spec.members.keys().filter_map(|name| Waiting::of(spec, inventory, &last.graph, name)).collect();
    waiting.sort_by_key(|member| spec.members[member.name].primary(member.name) != member.name);

    let begun = inventory.current(&TURN.into()).and_then(|entry| entry.config["meaning"].as_str());
    let begun = begun.and_then(|meaning| meaning.strip_prefix(MEANING));
    if begun.is_some() || waiting.len() > 1 {
        // No stage can end while a member is broken, and the new values may be what fixes it.
        let first: Vec<&str> = match begun {
            Some(names) => names.split(", ").filter(|name| spec.members.contains_key(*name)).collect(),
            None => waiting.iter().filter(|member| !member.is_healthy(inventory)).map(|member| member.name).collect(),
        };
        let rest = waiting.iter().filter(|member| !first.contains(&member.name)).map(|member| vec![member.name]);
        let turns: Vec<Vec<&str>> = [first.clone()].into_iter().chain(rest).filter(|it| !it.is_empty()).collect();
        budget.require_turns(turns.len())?;

        for stage in &mut stages {
            waiting.iter().for_each(|member| member.hold(&mut stage.graph, inventory));
            if let Some(names) = begun {
                stage.graph.add(TURN, Milestone { meaning: format!("{MEANING}{names}") });
            }
        }
        for turn in turns {
            let (mut graph, names) = (last.graph.clone(), turn.join(", "));
            for member in waiting.extract_if(.., |member| turn.contains(&member.name)) {
                member.releases.iter().for_each(|(release, _)| graph.order(release, TURN.into()));
            }
            for member in &waiting {
                member.hold(&mut graph, inventory);
            }
            graph.add(TURN, Milestone { meaning: format!("{MEANING}{names}") });
            if let Some(previous) = stages.last() {
                graph.share_with(&previous.graph);
            }
            stages.push(Stage { name: format!("values in {names}"), graph });
        }
    }
    stages.push(last);
    Ok(stages)
}

impl<'a> Waiting<'a> {
    fn of(spec: &MeshSpec, inventory: &Inventory, wanted: &Graph, name: &'a str) -> Option<Self> {
        let prefix = format!("{name}/");
        let mut remotes = spec.members.iter().filter(|(other, member)| *other != name && member.primary(other) == name);
        let gains_remote = remotes.any(|(other, _)| inventory.reached::<Value>(format!("{other}/injection")).is_none());

        let mut releases = Vec::new();
        for (key, node) in wanted.under(&prefix).filter(|(_, node)| node.kind == HelmRelease::TRAITS.kind) {
            let is_running = |entry: &&Entry| entry.was_ready() && entry.state() != EntryState::Missing;
            let Some(entry) = inventory.current(key).filter(is_running) else { continue };
            let mut held = node.config.clone();
            held["values"] = entry.config["values"].clone();
            // What joins the members to each other cannot wait, as the first stage checks every link.
            let joining = ["externalIstiod", "meshNetworks"].into_iter().filter(|_| gains_remote);
            for link in joining.chain(["remotePilotAddress"]) {
                if let (Some(value), Some(Value::Object(global))) =
                    (node.config["values"]["global"].get(link), held["values"].get_mut("global"))
                {
                    global.insert(link.to_owned(), value.clone());
                }
            }
            // An add-on's old values may not suit its new chart. Istio's own charts change in stages of their own.
            if key.as_str().contains("/observability/") {
                held["chart"] = entry.config["chart"].clone();
            }
            let settings = inventory.resolve(&node.config);
            if !changes_immutable(&HelmRelease::TRAITS, &entry.config, &settings)
                && !diff(&inventory.resolve(&held["values"]), &settings["values"]).is_empty()
            {
                releases.push((key.clone(), held));
            }
        }
        (!releases.is_empty()).then_some(Self { name, releases })
    }

    fn parts<'i>(&self, inventory: &'i Inventory) -> Vec<(&'i str, &'i Entry)> {
        let prefix = format!("{}/", self.name);
        let wanted = inventory.under(&prefix).filter(|entry| entry.is_wanted());
        wanted.filter_map(|entry| Some((entry.id.key.as_str().strip_prefix(&prefix)?, entry))).collect()
    }

    /// By what its own values can break. Its links to other members are checked again after any change to those.
    fn is_healthy(&self, inventory: &Inventory) -> bool {
        self.parts(inventory).into_iter().all(|(part, entry)| {
            let is_own = entry.kind == HelmRelease::TRAITS.kind || part == "injection" || part.ends_with("/address");
            !is_own || entry.state() == EntryState::Ready
        })
    }

    /// Leaves the member's changed releases as they are in `graph`, with what follows from their values.
    fn hold(&self, graph: &mut Graph, inventory: &Inventory) {
        for (release, held) in &self.releases {
            let address = Key::from(format!("{release}/address"));
            let checked = inventory.current(&address);
            if let Some(node) = graph.get_mut(release) {
                node.config = with_placeholders(held, &node.config);
            }
            let Some(check) = graph.get_mut(&address) else { continue };
            if let Some(checked) = checked {
                for field in ["service", "scheme"] {
                    check.config[field] = checked.config[field].clone();
                }
            } else if graph.iter().all(|(_, node)| !node.depends_on.contains(&address)) {
                graph.retain(|key| *key != address);
            }
        }
        // A gateway that is to lose its load balancer needs the controller until it has, and an add-on its volume.
        for (part, entry) in self.parts(inventory) {
            if (part == "need/load-balancers" || super::is_storage(part)) && graph.get(&entry.id.key).is_none() {
                let node = graph.insert(entry.id.key.clone(), &entry.kind, entry.config.clone());
                node.depends_on.clone_from(&entry.depends_on);
            }
        }
    }
}

/// `held` with the placeholder gateways of `wanted`. A leaver's cannot wait, as its own gateway is withdrawn first.
fn with_placeholders(held: &Value, wanted: &Value) -> Value {
    let mut config = held.clone();
    for (network, gateways) in wanted["values"]["global"]["meshNetworks"].as_object().into_iter().flatten() {
        if *gateways == super::placeholder_gateway() && held["values"]["global"]["meshNetworks"][network].is_null() {
            config["values"]["global"]["meshNetworks"][network] = gateways.clone();
        }
    }
    config
}
