//! Plans the graph that a test has given an object, with the real planner.

use std::collections::HashMap;
use std::sync::Mutex;

use async_trait::async_trait;
use meshwright_core::graph::Graph;
use meshwright_core::inventory::{Drift, Entry, Event};
use meshwright_core::job::{JobAction, StepAction};
use meshwright_core::plan::{NewStep, Plan, Task};
use meshwright_engine::{Outcome, Planner, Run};
use meshwright_provider::Result;
use meshwright_store::steps::Claim;
use meshwright_store::{inventory, jobs, objects, steps, transitions};
use sqlx::PgConnection;

use super::resource::CATALOG;

#[derive(Default)]
pub struct GraphPlanner {
    graphs: Mutex<HashMap<String, Graph>>,
}

impl GraphPlanner {
    pub fn set(&self, object: &str, graph: Graph) {
        self.graphs.lock().unwrap().insert(object.to_owned(), graph);
    }

    /// No steps means that the job is done.
    async fn steps(&self, db: &mut PgConnection, claim: &Claim, round: u32) -> Result<Vec<NewStep>> {
        let (uid, kinds) = (claim.object_uid, |kind: &str| CATALOG.traits(kind));
        if (claim.job_action, round) == (JobAction::Repair, 1) {
            let reopened: Vec<_> = inventory::load(&mut *db, uid).await?.live().filter_map(reopen).collect();
            inventory::overwrite(db, uid, &reopened).await?;
        }
        let entries = inventory::load(&mut *db, uid).await?;
        Ok(match (claim.job_action, round) {
            (JobAction::Apply | JobAction::Repair, _) => {
                let graph = self.graphs.lock().unwrap()[&claim.object_name].clone();
                let plan = Plan::new(&graph, &entries, &kinds).unwrap();
                inventory::overwrite(db, uid, &plan.bookkeeping).await?;
                plan.steps("")
            }
            (JobAction::DriftCheck, 1) => entries.live().map(inspection).collect(),
            (JobAction::Sweep, 1) => vec![NewStep::sweep()],
            (JobAction::Delete, 1) if claim.options.orphan => {
                vec![NewStep::new("unmark", StepAction::Update, Task::Unmark { notes: Vec::new() })]
            }
            (JobAction::Delete, 1) => {
                let mut steps = Plan::removing(&entries, &kinds).steps("");
                steps.push(NewStep::sweep().after(&steps));
                steps
            }
            (JobAction::Delete, _) => objects::remove(db, uid, None).await.map(|()| Vec::new())?,
            _ => Vec::new(),
        })
    }
}

fn reopen(entry: &Entry) -> Option<Entry> {
    Some(entry.after(if *entry.drift.as_ref()? == Drift::Missing { Event::Vanished } else { Event::Reopened }))
}

fn inspection(entry: &Entry) -> NewStep {
    NewStep::new(entry.id.key.as_str(), StepAction::Inspect, Task::Inspect(entry.id.clone()))
}

#[async_trait]
impl Planner for GraphPlanner {
    async fn plan(&self, run: &mut Run, round: u32, _: Option<String>) -> Result<Outcome> {
        let claim = run.claim.as_ref();
        let mut tx = run.services.store.pool().begin().await?;
        if round == 1 && jobs::predecessor(&mut *tx, claim.object_uid, claim.job_id).await?.is_some() {
            return Ok(Outcome::Waiting("waiting for the earlier job".to_owned()));
        }
        objects::lock(&mut tx, &[claim.object_uid]).await?;
        let mut steps = self.steps(&mut tx, claim, round).await?;
        if !steps.is_empty() {
            let review = Task::Plan { round: round + 1, previous: None };
            steps.push(NewStep::new("review", StepAction::Plan, review).after(&steps));
            let taken = steps::of_job(&mut *tx, claim.job_id).await?.into_iter().map(|step| step.name).collect();
            NewStep::avoid_names(&mut steps, &taken);
        }
        transitions::conclude_plan(&mut tx, claim, "planned".to_owned(), &steps).await?;
        tx.commit().await?;
        Ok(Outcome::Concluded)
    }

    async fn preflight(&self, _: &mut Run) -> Result<Outcome> {
        unreachable!("no job here has a preflight")
    }

    async fn adopt(&self, _: &mut Run) -> Result<Outcome> {
        unreachable!("no job here adopts")
    }

    async fn undo_adoption(&self, _: &mut Run) -> Result<Outcome> {
        unreachable!("no job here adopts")
    }
}
