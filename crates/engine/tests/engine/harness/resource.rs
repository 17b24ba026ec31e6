//! The kinds of resource that live in the scripted cloud. Each is named after its key.

use std::sync::LazyLock;

use meshwright_core::graph::rule::{Rule, lowered};
use meshwright_core::graph::{Impact, Input, ResourceKind, Role, Traits};
use meshwright_core::inventory::Difference;
use meshwright_core::outputs;
use meshwright_provider::{
    Catalog, Context, Health, Marks, Monitor, NextCheck, Observed, ProviderError, Resource, Result,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cloud::{Call, Cloud, Item, State, Status};

pub static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let mut catalog = Catalog::default();
    catalog.register::<Disk>().register::<Cluster>();
    catalog
});

pub type Disk = Scripted<false>;
/// Like a disk, but it has a monitor and cannot be replaced.
pub type Cluster = Scripted<true>;

#[derive(Default, Serialize, Deserialize)]
pub struct Scripted<const IS_CLUSTER: bool> {
    pub zone: u32,
    pub size: u32,
    pub label: u32,
    /// The id of another resource.
    pub parent: Option<Input<String>>,
    /// The cluster object whose plan its create bears on.
    pub awaits: Option<String>,
}

outputs! {
    pub struct Outputs {
        id: String,
    }
}

const SHRINKING: &[Rule] = &[Rule::destructive("size", lowered, "shrinking it loses data")];

impl<const IS_CLUSTER: bool> ResourceKind for Scripted<IS_CLUSTER> {
    const TRAITS: Traits = {
        let traits = Traits::new(if IS_CLUSTER { "test/cluster" } else { "test/disk" }, Role::Owned)
            .immutable(&["zone"])
            .harmless(&["size", "label", "parent", "awaits"])
            .repair_rules(SHRINKING)
            .impact(Impact::Destructive, Impact::Destructive);
        if IS_CLUSTER { traits.irreplaceable() } else { traits }
    };
    type Outputs = Outputs;
}

impl<const IS_CLUSTER: bool> Resource for Scripted<IS_CLUSTER> {
    const MARKS: Marks = Marks::Removable;
    const IS_MONITORED: bool = IS_CLUSTER;

    async fn observe(&self, cx: &Context) -> Result<Observed<Outputs>> {
        let (name, tag) = (name(cx), Some(cx.fingerprint()));
        let mut listed = serve(cx, Call::Observe, &name, |state| state.items.clone()).await?;
        listed.retain(|_, item| item.name == name && item.status != Status::Unlisted);
        let tag_of = |item: &Item| item.tag.clone().filter(|_| item.status != Status::TagUnlisted);
        let ours = listed.iter().filter(|(_, item)| tag_of(item) == tag).collect();
        let Some(((id, item), duplicates)) = cx.choose(ours, |(id, _)| id.to_string()) else {
            let foreign = listed.iter().find(|(_, item)| tag_of(item).is_none());
            return Ok(foreign.map_or(Observed::Absent, |(id, _)| Observed::Foreign(id.clone())));
        };
        let health = match item.status {
            Status::Starting => Health::Starting("it is starting".to_owned()),
            Status::Busy => Health::Busy("it is busy".to_owned()),
            Status::Unhealthy => Health::Broken(ProviderError::blocked("Degraded", "it is degraded")),
            Status::CreateFailed => Health::CreateFailed(ProviderError::blocked("NoCapacity", "the zone is full")),
            _ => Health::Ready(Outputs { id: id.clone() }),
        };
        let wanted = json!(self);
        let differences =
            ["size", "label", "parent"].map(|it| Difference::between(it, &wanted[it], &item.settings[it]));
        Ok(Observed::found(id, health).with_differences(differences.into_iter().flatten()).with_duplicates(duplicates))
    }

    async fn create(&self, cx: &Context) -> Result<Option<String>> {
        if let Some(cluster) = &self.awaits {
            cx.await_cluster(cluster);
        }
        cx.services.clients::<Cloud>().state().tokens.push(cx.client_token("create"));
        let (name, tag) = (name(cx), Some(cx.fingerprint()));
        let item = Item { name: name.clone(), tag, settings: json!(self), status: Status::Ready, is_in_use: false };
        serve(cx, Call::Create, &name, |state| Some(state.add(item))).await
    }

    async fn update(&self, cx: &Context, id: &str, _: &[Difference]) -> Result<()> {
        serve(cx, Call::Update, id, |state| state.item(id).settings = json!(self)).await
    }

    async fn delete(&self, cx: &Context, id: &str) -> Result<()> {
        serve(cx, Call::Delete, id, |state| drop(state.items.remove(id))).await
    }

    async fn is_in_use(&self, cx: &Context, id: &str) -> Result<bool> {
        Ok(cx.services.clients::<Cloud>().state().item(id).is_in_use)
    }

    async fn monitor(&self, monitor: &Monitor, memo: &mut Value) -> Result<NextCheck> {
        let (name, checks) = (monitor.entry.id.key.as_str(), memo.as_u64().unwrap_or_default() + 1);
        *memo = json!(checks);
        monitor.services.clients::<Cloud>().serve(Call::Monitor, (name, name), |state| state.checks = checks).await?;
        Ok(NextCheck::Soon)
    }

    async fn unmark(&self, cx: &Context, id: &str) -> Result<()> {
        serve(cx, Call::Unmark, id, |state| state.item(id).tag = None).await
    }
}

fn name(cx: &Context) -> String {
    cx.entry().id.key.to_string()
}

async fn serve<T: Default>(cx: &Context, call: Call, target: &str, effect: impl FnOnce(&mut State) -> T) -> Result<T> {
    cx.services.clients::<Cloud>().serve(call, (&name(cx), target), effect).await
}
