//! A plan as the engine runs it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Plan, Removal};
use crate::graph::{Key, Node};
use crate::inventory::EntryId;
use crate::job::StepAction;

/// The most edges that tie a plan's late removals to its applies directly.
const MAX_CROSS_EDGES: usize = 10_000;

/// What a step does. Tasks are stored, so a later release must still read them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    Preflight,
    /// A job is rounds of planning and steps, until a round finds nothing left to do.
    Plan {
        round: u32,
        /// A digest of the round before, to tell a job that goes in circles.
        previous: Option<String>,
    },
    Converge(EntryId, Node),
    Remove(EntryId),
    /// A removal that was planned as harmless only because the resource never came to be.
    Discard(EntryId),
    Inspect(EntryId),
    Sweep,
    /// Takes over a running cluster with all of its parts.
    Adopt,
    /// Takes off the marks of an adoption that has stopped halfway.
    UndoAdoption,
    /// Takes our marks off what an orphaned object leaves.
    Unmark {
        /// What is known beforehand to stay.
        notes: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewStep {
    pub name: String,
    pub action: StepAction,
    pub task: Task,
    pub depends_on: BTreeSet<String>,
}

impl NewStep {
    pub fn new(name: impl Into<String>, action: StepAction, task: Task) -> Self {
        Self { name: name.into(), action, task, depends_on: BTreeSet::new() }
    }

    /// The steps that a job begins with.
    pub fn first(preflight: bool) -> Vec<Self> {
        let mut steps =
            Vec::from_iter(preflight.then(|| Self::new("preflight", StepAction::Preflight, Task::Preflight)));
        steps.push(Self::new("plan", StepAction::Plan, Task::Plan { round: 1, previous: None }).after(&steps));
        steps
    }

    pub fn sweep() -> Self {
        Self::new("sweep", StepAction::Sweep, Task::Sweep)
    }

    /// Has this step wait for all of `steps`.
    pub fn after(mut self, steps: &[Self]) -> Self {
        self.depends_on.extend(Self::last_of(steps));
        self
    }

    /// The names of those of `steps` that no other waits for.
    fn last_of(steps: &[Self]) -> Vec<String> {
        let implied: BTreeSet<&String> = steps.iter().flat_map(|step| &step.depends_on).collect();
        steps.iter().map(|step| &step.name).filter(|name| !implied.contains(name)).cloned().collect()
    }

    /// Numbers the names that an earlier round of the job has used.
    pub fn avoid_names(steps: &mut [Self], taken: &BTreeSet<String>) {
        let free = |name: &String| {
            let numbered = (2..).map(|n| format!("{name} ({n})"));
            std::iter::once(name.clone()).chain(numbered).find(|name| !taken.contains(name)).unwrap_or_default()
        };
        for step in steps {
            step.name = free(&step.name);
            step.depends_on = step.depends_on.iter().map(free).collect();
        }
    }
}

impl Removal {
    fn task(&self) -> Task {
        if self.is_presumed_unused { Task::Discard(self.id.clone()) } else { Task::Remove(self.id.clone()) }
    }
}

impl Plan {
    pub fn steps(&self, stage: &str) -> Vec<NewStep> {
        let staged = |name: String| if stage.is_empty() { name } else { format!("{stage}: {name}") };
        let mut incarnations: BTreeMap<&Key, usize> = BTreeMap::new();
        let mut in_the_way: BTreeMap<&Key, Vec<&EntryId>> = BTreeMap::new();
        for removal in &self.removals {
            *incarnations.entry(&removal.id.key).or_default() += 1;
            for key in &removal.makes_room_for {
                in_the_way.entry(key).or_default().push(&removal.id);
            }
        }
        let removal_names: BTreeMap<&EntryId, String> = self
            .removals
            .iter()
            .map(|removal| {
                let has_sibling = incarnations[&removal.id.key] > 1;
                let name = if removal.is_replaced || has_sibling {
                    removal.id.to_string()
                } else {
                    removal.id.key.to_string()
                };
                (&removal.id, staged(name))
            })
            .collect();
        let removals = |early: bool| {
            self.removals.iter().filter(move |removal| removal.early == early).map(|removal| NewStep {
                depends_on: removal.after.iter().map(|id| removal_names[id].clone()).collect(),
                ..NewStep::new(&removal_names[&removal.id], StepAction::Delete, removal.task())
            })
        };

        let applied: BTreeSet<&Key> = self.applies.iter().map(|apply| &apply.id.key).collect();
        let nearest = self.edges.nearest(|key| applied.contains(key));
        let applies: Vec<NewStep> = self
            .applies
            .iter()
            .map(|apply| {
                let key = &apply.id.key;
                let depends_on = (nearest.get(key).into_iter().flatten().map(|other| staged(other.to_string())))
                    .chain(in_the_way.get(key).into_iter().flatten().map(|id| removal_names[id].clone()))
                    .collect();
                let task = Task::Converge(apply.id.clone(), Node::clone(&apply.node));
                NewStep { depends_on, ..NewStep::new(staged(key.to_string()), apply.action, task) }
            })
            .collect();

        let mut late: Vec<NewStep> = removals(false).collect();
        let mut awaited = NewStep::last_of(&applies);
        // Past that many edges, the first removal waits for the applies, and the others wait for it.
        let is_chained = late.len() * awaited.len() > MAX_CROSS_EDGES;
        for (index, step) in late.iter_mut().enumerate() {
            step.depends_on.extend(awaited.iter().cloned());
            if is_chained && index == 0 {
                awaited = vec![step.name.clone()];
            }
        }
        removals(true).chain(applies).chain(late).collect()
    }
}
