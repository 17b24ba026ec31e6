//! Holds each round to what the job's accepted plan named as destructive.

use meshwright_core::graph::Key;
use meshwright_core::job::JobAction;
use meshwright_core::plan::Plan;
use meshwright_provider::{ProviderError, Result};
use meshwright_store::jobs;
use sqlx::PgConnection;

use super::Round;
use crate::reconcile::consent;

impl Round<'_> {
    /// Fails the round, of which nothing is then adopted, if `plan` goes further.
    pub(super) async fn check_consent(&self, db: &mut PgConnection, plan: &Plan) -> Result<()> {
        let mut excess = plan.destroyed();
        if excess.is_empty() {
            return Ok(());
        }
        let Some(allowed) = jobs::consent(db, self.claim.job_id).await? else { return Ok(()) };
        excess = &(&excess - &allowed) - &consent::implied(&self.object, &self.inputs, self.settings);
        if excess.is_empty() {
            return Ok(());
        }
        // What a repair or a refresh has to do shows only in a plan of the same action.
        let request = match self.claim.job_action {
            JobAction::Repair => "ask for the repair again",
            JobAction::Refresh => "ask for the refresh again",
            _ => "apply the spec again",
        };
        let names = excess.iter().map(Key::as_str).collect::<Vec<_>>().join(", ");
        let message = format!(
            "the job stopped because it would destroy {names}, which no accepted plan has allowed; to go ahead, \
             {request} with allowDestructive=true (--allow-destructive), after a dry run to review it"
        );
        Err(ProviderError::fatal("ConsentRequired", message))
    }
}
