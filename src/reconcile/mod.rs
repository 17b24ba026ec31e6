//! Joins specs, the database and the engine: what a job or a dry run plans from, and the rounds of a job.

mod adopt;
pub mod consent;
pub mod hand_back;
mod inputs;
pub mod leftovers;
mod moves;
pub mod needs;
pub mod peers;
mod preflight;
mod round;
mod take_back;

use async_trait::async_trait;
use meshwright_core::graph::Traits;
use meshwright_engine::{Outcome, Planner, Run};
use meshwright_provider::Result;

pub use self::inputs::{compute, draw, inputs, is_member, orphaning, reopen, subject};
use crate::platform::CATALOG;

pub fn kinds(kind: &str) -> Traits {
    CATALOG.traits(kind)
}

pub struct Reconciler;

#[async_trait]
impl Planner for Reconciler {
    async fn preflight(&self, run: &mut Run) -> Result<Outcome> {
        preflight::preflight(run).await
    }

    async fn plan(&self, run: &mut Run, round: u32, previous: Option<String>) -> Result<Outcome> {
        round::plan(run, round, previous).await
    }

    async fn adopt(&self, run: &mut Run) -> Result<Outcome> {
        adopt::adopt(run).await
    }

    async fn undo_adoption(&self, run: &mut Run) -> Result<Outcome> {
        adopt::undo(run).await
    }
}
