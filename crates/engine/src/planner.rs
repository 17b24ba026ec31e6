//! The steps that are about a whole object and its spec. The program gives them to the engine.

use async_trait::async_trait;
use meshwright_provider::Result;

use crate::{Outcome, Run};

#[async_trait]
pub trait Planner: Sync {
    async fn preflight(&self, run: &mut Run) -> Result<Outcome>;

    /// Adds the steps of a job's next round, or ends the job. `previous` is a digest of the round before.
    async fn plan(&self, run: &mut Run, round: u32, previous: Option<String>) -> Result<Outcome>;

    async fn adopt(&self, run: &mut Run) -> Result<Outcome>;

    async fn undo_adoption(&self, run: &mut Run) -> Result<Outcome>;
}
