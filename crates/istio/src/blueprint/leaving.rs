//! The stages in which a leaver's peers forget it and revoke its tokens, before anything is removed from it.
//!
//! The edges alone would not do: a remote's gateways need its secret to start, so they would go before it, while
//! traffic is still sent to them. And a leaver whose API is dead would keep its access to its peers.

use std::collections::BTreeSet;

use meshwright_core::blueprint::Inputs;
use meshwright_core::graph::{Graph, Key};
use meshwright_core::inventory::{Entry, EntryState, Inventory};
use meshwright_kube::{HelmRelease, Mark};
use meshwright_spec::MeshSpec;
use serde_json::json;

use super::control_plane::{ISTIOD, PRIMARY_ANNOTATION};
use super::{east_west, links};
use crate::KINDS;
use crate::resources::RemoteSecret;

/// Each is `wanted`, and what the leavers still hold. There are none once no member that stays has a leaver's secret or
/// token. A remote's own primary forgets it last, as the other primaries' requests pass the gateway that it serves.
pub fn stages(wanted: &Graph, spec: &MeshSpec, inputs: &Inputs) -> Vec<Graph> {
    let inventory = &inputs.inventory;
    let leavers: BTreeSet<&str> =
        inputs.members.keys().filter(|name| !spec.members.contains_key(*name)).map(String::as_str).collect();
    let pairs = spec.members.keys().flat_map(|peer| leavers.iter().map(move |leaver| (peer, leaver)));
    let secrets: BTreeSet<_> =
        pairs.flat_map(|(peer, leaver)| [links::secret_key(peer, leaver), links::token_key(peer, leaver)]).collect();
    let remotes: Vec<_> = leavers.iter().filter_map(|name| Remote::of(name, spec, inventory)).collect();

    let mut wanted = wanted.clone();
    remotes.iter().for_each(|remote| remote.keep_served(&mut wanted, spec));
    let serving: BTreeSet<_> = remotes.iter().map(|remote| links::secret_key(&remote.primary, remote.name)).collect();
    let others = &secrets - &serving;

    let mut stages = Vec::new();
    let of_leaver = |key: &Key| key.as_str().split_once('/').is_some_and(|(member, _)| leavers.contains(member));
    if inventory.live().any(|entry| others.contains(&entry.id.key)) {
        stages.push(holding(&wanted, inventory, |key| of_leaver(key) || serving.contains(key), &others));
    }
    if !remotes.is_empty() {
        let mut graph = holding(&wanted, inventory, of_leaver, &secrets);
        remotes.into_iter().for_each(|remote| remote.withdraw(&mut graph));
        stages.push(graph);
    }
    stages
}

/// `wanted`, and the entries that `is_held` picks as they are, with all that they depend on but the `dropped`.
fn holding(wanted: &Graph, inventory: &Inventory, is_held: impl Fn(&Key) -> bool, dropped: &BTreeSet<Key>) -> Graph {
    let is_doomed = |entry: &&Entry| {
        let mutates = KINDS.driver(&entry.kind).is_ok_and(|driver| driver.traits().role.mutates());
        mutates && wanted.get(&entry.id.key).is_none() && !dropped.contains(&entry.id.key)
    };
    let edges = inventory.edges(|entry| entry.state() != EntryState::Gone);
    // To hold on to what is unfinished would be to work on it, so it goes now, with all that depends on it.
    let unfinished = inventory.live().filter(is_doomed).filter(|entry| entry.state() != EntryState::Ready);
    let unfinished: BTreeSet<_> = unfinished.map(|entry| &entry.id).collect();
    let dependants = edges.reversed();
    let on_unfinished = dependants.reachable_from(unfinished.iter().copied());

    let mut held: BTreeSet<_> = inventory.live().map(|entry| &entry.id).filter(|id| is_held(&id.key)).collect();
    held.retain(|id| !unfinished.contains(id) && !on_unfinished.contains(id));
    let beneath = edges.reachable_from(held.iter().copied());
    held.extend(beneath);

    let mut graph = wanted.clone();
    for entry in held.into_iter().filter_map(|id| inventory.get(id)).filter(is_doomed) {
        let node = graph.insert(entry.id.key.clone(), &entry.kind, entry.config.clone());
        node.depends_on.clone_from(&entry.depends_on);
    }
    graph
}

/// A leaver whose east-west gateway is served by a primary that stays.
struct Remote<'a> {
    name: &'a str,
    primary: String,
    network: String,
    secret: RemoteSecret,
}

impl<'a> Remote<'a> {
    fn of(name: &'a str, spec: &MeshSpec, inventory: &Inventory) -> Option<Self> {
        let primary = inventory.reached::<Mark>(key(name, PRIMARY_ANNOTATION))?.value;
        let secret_key = links::secret_key(&primary, name);
        // Its entry is not wanted while it is being deleted, and the rest must be held until that is done.
        let secret =
            inventory.live().find(|entry| entry.id.key == secret_key && spec.members.contains_key(&primary))?;
        let secret = serde_json::from_value(secret.config.clone()).ok()?;
        let gateway = inventory.reached::<HelmRelease>(key(name, east_west::GATEWAY))?;
        let network = gateway.values["networkGateway"].as_str()?.to_owned();
        Some(Self { name, primary, network, secret })
    }

    /// Its primary serves it to the last. With no gateway to its network at all, istiod would hand out its pods' addresses.
    fn keep_served(&self, graph: &mut Graph, spec: &MeshSpec) {
        let Some(istiod) = graph.get_mut(&key(&self.primary, ISTIOD)) else { return };
        let has_other_gateway = spec.members.iter().any(|(name, member)| member.network(name) == self.network)
            || !istiod.config["values"]["global"]["meshNetworks"][&self.network].is_null();
        let mut global = json!({ "externalIstiod": true });
        if !has_other_gateway {
            global["meshNetworks"] = json!({ &self.network: links::placeholder_gateway() });
        }
        json_patch::merge(&mut istiod.config, &json!({ "values": { "global": global } }));
    }

    fn withdraw(self, graph: &mut Graph) {
        let gateway = key(self.name, east_west::GATEWAY);
        if graph.get(&gateway).is_some() {
            let RemoteSecret { cluster: primary, source, .. } = self.secret;
            let withdrawal = east_west::withdrawal(self.name, source, &self.network, Some(primary));
            graph
                .add(key(self.name, east_west::WITHDRAWAL), withdrawal)
                .after_all([gateway, key(&self.primary, ISTIOD)]);
        }
    }
}

fn key(member: &str, part: &str) -> Key {
    format!("{member}/{part}").into()
}
