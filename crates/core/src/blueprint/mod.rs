//! What a spec becomes: graphs of resources, in stages. Each platform's crate draws its own.

mod budget;
mod need;

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use meshwright_spec::{ClusterSpec, IstioVersion, KubernetesVersion};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::budget::{StageBudget, UPGRADE_STAGE};
pub use self::need::Need;
use crate::access::Exports;
use crate::graph::{Graph, Input};
use crate::inventory::{EntryId, Inventory};
use crate::object::{Finding, Requests};

/// In every cloud, the key of the cluster itself. Its `version` setting is the floor, and its `version` output is real.
pub const CLUSTER_KEY: &str = "cluster";

/// All that a blueprint may depend on besides the spec.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// The object's name.
    pub name: String,
    pub now: DateTime<Utc>,
    pub inventory: Inventory,
    pub pins: Pins,
    /// Whether the pins have just been cleared, so that today's defaults are wanted.
    pub is_refresh: bool,
    /// For a mesh: the rotations that were asked for.
    pub rotation: Requests,
    /// For a cluster: what its mesh needs from it.
    pub needs: BTreeSet<Need>,
    /// For a mesh: its members' specs.
    pub members: BTreeMap<String, ClusterSpec>,
    /// For a mesh: the entries that have followed a member to another address, which is not stored yet.
    pub moved: BTreeSet<EntryId>,
    pub peers: Peers,
    pub stage_budget: StageBudget,
    /// The secrets in its values and scripts, each with when the value that it is to have was written.
    pub secrets: BTreeMap<String, DateTime<Utc>>,
}

/// Defaults that were chosen once, so that a new release does not change a running object. A refresh clears them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Pins(BTreeMap<String, Value>);

/// A graph that is converged before the next one is looked at.
#[derive(Clone, Debug, Serialize)]
pub struct Stage {
    /// The prefix of its steps' names. The final stage, which is the spec itself, has none.
    pub name: String,
    pub graph: Graph,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Blueprint {
    /// The stages that **remain**, given the inventory; the last is the spec itself. A job draws the blueprint
    /// again after each stage, and runs the first that differs from the inventory.
    pub stages: Vec<Stage>,
    /// Become `status.outputs`. Values may hold references.
    pub outputs: BTreeMap<String, Value>,
    /// Become `status.resolved`. Values may hold references.
    pub resolved: BTreeMap<String, Value>,
    /// For a cluster: what its mesh may use.
    pub exports: Option<Exports>,
    pub pins: Pins,
    pub warnings: Vec<String>,
    /// Further `status.conditions`, each with the findings that make it up.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub conditions: BTreeMap<String, Vec<Input<Finding>>>,
    /// When to be drawn again unasked, because [`Inputs::now`] will then lead to another graph.
    #[serde(skip)]
    pub revisit_at: Option<DateTime<Utc>>,
    /// How much of [`Inputs::stage_budget`] its stages have taken.
    #[serde(skip)]
    pub stage_cost: usize,
}

impl Blueprint {
    pub fn add_stage(&mut self, name: impl Into<String>, graph: Graph) {
        self.stages.push(Stage { name: name.into(), graph });
    }

    /// Brings the next unasked drawing forward to `at`, if that is sooner.
    pub fn revisit_by(&mut self, at: Option<DateTime<Utc>>) {
        self.revisit_at = self.revisit_at.into_iter().chain(at).min();
    }

    pub fn output(&mut self, name: &str, value: impl Serialize) {
        self.outputs.insert(name.to_owned(), json!(value));
    }

    pub fn resolve(&mut self, name: &str, value: impl Serialize) {
        self.resolved.insert(name.to_owned(), json!(value));
    }

    /// Today's `default` the first time, and the same value ever after. It shows in `status.resolved`.
    pub fn pin<T: Serialize + DeserializeOwned>(&mut self, inputs: &Inputs, name: &str, default: T) -> T {
        let value = inputs.pins.0.get(name).and_then(|pinned| T::deserialize(pinned).ok()).unwrap_or(default);
        self.pins.0.insert(name.to_owned(), json!(value));
        self.resolve(name, &value);
        value
    }

    /// Like [`Self::pin`], for a default that changed before it was ever pinned. An object that is running has
    /// `earlier`, and keeps it until a refresh.
    pub fn pin_changed<T>(&mut self, inputs: &Inputs, name: &str, default: T, earlier: Option<T>) -> T
    where
        T: Serialize + DeserializeOwned,
    {
        self.pin(inputs, name, earlier.filter(|_| !inputs.is_refresh).unwrap_or(default))
    }
}

/// How far the objects have got that this one must keep in step with.
#[derive(Clone, Debug, Default)]
pub struct Peers {
    /// For a cluster: the oldest Istio that may be running in it.
    pub istio: Option<IstioVersion>,
    /// For a mesh: what its members' control planes run, where that is known.
    pub kubernetes: BTreeMap<String, KubernetesVersion>,
}
