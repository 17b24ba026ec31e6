//! The rounds of a drift check, with which a repair begins too.

use meshwright_core::graph::Role;
use meshwright_core::inventory::Entry;
use meshwright_core::job::{JobAction, StepAction};
use meshwright_core::object::Published;
use meshwright_core::plan::{NewStep, Task};
use meshwright_provider::Result;
use meshwright_spec::DriftPolicy;
use meshwright_store::{objects, unasked};
use sqlx::PgConnection;

use super::Round;
use crate::reconcile::kinds;

impl Round<'_> {
    pub(super) fn inspections(&self) -> Vec<NewStep> {
        let inventory = &self.inputs.inventory;
        let is_current = |entry: &&Entry| inventory.current(&entry.id.key).is_some_and(|it| it.id == entry.id);
        let is_inspected = |entry: &&Entry| {
            let traits = kinds(&entry.kind);
            entry.was_ready() && (traits.role != Role::Check || traits.watched)
        };
        let inspect = |entry: &Entry| {
            NewStep::new(format!("inspect: {}", entry.id.key), StepAction::Inspect, Task::Inspect(entry.id.clone()))
        };
        inventory.live().filter(is_current).filter(is_inspected).map(inspect).collect()
    }

    pub(super) async fn conclude_drift_check(&self, db: &mut PgConnection) -> Result<()> {
        let object = &self.object;
        let before = &object.published;
        let conditions = self.draw().map_or_else(|_| before.conditions.clone(), |drawn| self.conditions(&drawn));
        let mut published = Published { conditions, drift_checked_at: Some(self.claim.now()), ..before.clone() };
        self.announce(db, &mut published).await?;
        self.review_certificates(db, &mut published, object.job_state.is_live()).await?;
        objects::publish(db, object.uid, &published, None).await?;

        let has_drifted = self.inputs.inventory.all().any(|entry| entry.is_wanted() && entry.drift.is_some());
        if has_drifted && !self.settings.restored && object.typed_spec()?.drift_policy() == DriftPolicy::Repair {
            unasked::start(db, object, JobAction::Repair, "the repair of drift").await?;
        }
        Ok(())
    }
}
