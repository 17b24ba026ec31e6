//! The rounds that move an object towards its spec, or towards nothing.

use meshwright_core::blueprint::Blueprint;
use meshwright_core::job::JobAction;
use meshwright_core::plan::{NewStep, Plan};
use meshwright_provider::{ProviderError, Result};
use meshwright_spec::{Spec, ValidationError};
use meshwright_store::{inventory, objects, schedule};
use sqlx::PgConnection;

use super::Round;
use crate::admission::rotation;
use crate::blueprint::upgrade;
use crate::reconcile;
use crate::reconcile::kinds;

impl Round<'_> {
    /// Adopts the plan of the first stage that has anything to do. With none, the object is done.
    pub(super) async fn advance(&mut self, db: &mut PgConnection) -> Result<Vec<NewStep>> {
        self.require_no_stopped_edit()?;
        self.reopen(db).await?;
        let blueprint = self.compute(|| self.draw())?;
        let (mut steps, mut bookkeeping) = (Vec::new(), Vec::new());
        for stage in &blueprint.stages {
            let plan = self.compute(|| Plan::new(&stage.graph, &self.inputs.inventory, &kinds)).map_err(refusal)?;
            self.check_consent(db, &plan).await?;
            (steps, bookkeeping) = (self.compute(|| plan.steps(&stage.name)), plan.bookkeeping);
            if !steps.is_empty() {
                // The stages before it have met the needs, which the mesh that it waits for may itself be waiting on.
                if upgrade::stands_by(stage) {
                    self.object.published.met_needs.clone_from(&self.inputs.needs);
                }
                break;
            }
        }
        inventory::overwrite(db, self.object.uid, &bookkeeping).await?;

        if self.object.deleted_at.is_none() {
            self.publish(db, &blueprint, steps.is_empty()).await?;
        } else if self.number == 1 || !steps.is_empty() {
            steps.push(NewStep::sweep().after(&steps));
        } else {
            self.release_members(db).await?;
            objects::remove(db, self.object.uid, Some(self.settings.sweep_delay)).await?;
        }
        Ok(steps)
    }

    /// A rotation may have been queued behind an edit that has stopped since.
    fn require_no_stopped_edit(&self) -> Result<()> {
        if (self.claim.job_action, self.number) == (JobAction::Rotate, 1)
            && let Spec::Mesh(spec) = self.object.typed_spec()?
            && let Some(why) = rotation::obstacle(&self.object, &spec, &self.inputs)
        {
            let message = format!("{why}; apply the spec again, corrected if need be, which also does the rotation");
            return Err(ProviderError::fatal("EditUnfinished", message));
        }
        Ok(())
    }

    /// A mesh of many members takes long enough to hold up the other tasks of an async worker.
    fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.inputs.members.len() > 1 { tokio::task::block_in_place(work) } else { work() }
    }

    pub(super) fn draw(&self) -> Result<Blueprint> {
        reconcile::draw(&self.object, &self.inputs, self.settings)?.map_err(refusal)
    }

    async fn publish(&self, db: &mut PgConnection, blueprint: &Blueprint, is_done: bool) -> Result<()> {
        let (uid, mut published) = (self.object.uid, self.publication(blueprint, is_done));
        if is_done {
            self.announce(db, &mut published).await?;
        }
        self.review_certificates(db, &mut published, !is_done).await?;
        objects::publish(db, uid, &published, is_done.then_some(self.object.generation)).await?;
        if is_done {
            schedule::set(db, uid, self.settings.next_drift_check(), blueprint.revisit_at).await?;
            if !self.inputs.secrets.is_empty() {
                meshwright_store::secret_copies::keep_only(db, uid, &self.object.typed_spec()?.secrets_passed_on())
                    .await?;
            }
            self.release_members(db).await?;
            self.call_back_former_meshes(db).await?;
            self.tell_mesh(db, &published).await?;
        }
        Ok(())
    }

    /// Marks as unfinished what a repair or a refresh is to go over, and what a delete that was taken back had reached.
    async fn reopen(&mut self, db: &mut PgConnection) -> Result<()> {
        let mut changed = match (self.claim.job_action, self.number) {
            (action @ JobAction::Refresh, 1) | (action @ JobAction::Repair, 2) => {
                reconcile::reopen(&mut self.inputs, action)
            }
            _ => Vec::new(),
        };
        let taken_back = std::mem::take(&mut self.object.published.taken_back);
        changed.retain(|entry| !taken_back.contains(&entry.id));
        changed.extend(taken_back.iter().filter_map(|id| self.inputs.inventory.get(id)).cloned());
        // Steps resolve their references from the database, so what planning learnt of the members goes there too.
        changed.retain(|entry| !reconcile::is_member(entry));
        changed.extend(self.inputs.inventory.live().filter(|entry| reconcile::is_member(entry)).cloned());
        changed.retain(|entry| !self.inputs.moved.contains(&entry.id));
        changed.extend(self.inputs.moved.iter().filter_map(|id| self.inputs.inventory.get(id)).cloned());
        Ok(inventory::overwrite(db, self.object.uid, &changed).await?)
    }
}

fn refusal(faults: Vec<ValidationError>) -> ProviderError {
    ProviderError::fatal("InvalidSpec", faults.iter().map(ValidationError::to_string).collect::<Vec<_>>().join("; "))
}
