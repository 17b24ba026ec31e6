//! The rounds in which an object takes over what is running already, or lets go of what goes on running.

use meshwright_core::blueprint::CLUSTER_KEY;
use meshwright_core::job::StepAction;
use meshwright_core::plan::{NewStep, Task};
use meshwright_provider::marks::Marks;
use meshwright_provider::{Result, marks};
use meshwright_store::{inventory, objects, shared_tags};
use sqlx::PgConnection;

use super::Round;
use crate::platform::CATALOG;
use crate::preflight::adoption;
use crate::reconcile::{hand_back, leftovers};

impl Round<'_> {
    /// Whether the cluster has to be taken over before anything else is planned.
    pub(super) fn is_yet_to_adopt(&self) -> bool {
        self.object.is_being_adopted() && self.inputs.inventory.output(&CLUSTER_KEY.into(), "").is_none()
    }

    pub(super) async fn adopt(&self, db: &mut PgConnection) -> Result<Vec<NewStep>> {
        // The rounds after the adoption must draw the cluster with the same defaults.
        objects::publish(db, self.object.uid, &self.publication(&self.draw()?, false), None).await?;
        Ok(vec![NewStep::new("adopt", StepAction::Update, Task::Adopt)])
    }

    /// Removes what the spec added to a cluster whose adoption never finished, and then lets go of the rest.
    pub(super) async fn hand_back(&self, db: &mut PgConnection) -> Result<Vec<NewStep>> {
        // Once the object is gone, the inventory no longer tells what the cluster needs.
        let steps = match objects::find_by_uid(&mut *db, self.object.uid).await? {
            Some(_) => hand_back::plan(&self.inputs.inventory).steps(""),
            None => Vec::new(),
        };
        if steps.is_empty() { self.orphan(db).await } else { Ok(then_sweep(steps)) }
    }

    /// The steps of a sweep. It also undoes an adoption that has stopped, and removes a mesh's leftovers.
    pub(super) async fn sweep(&self, db: &mut PgConnection) -> Result<Vec<NewStep>> {
        if adoption::is_half_done(&self.object, &self.inputs.inventory) {
            return Ok(vec![NewStep::new("remove ownership tags", StepAction::Update, Task::UndoAdoption)]);
        }
        Ok(then_sweep(leftovers::plan(db, self.object.uid, &self.inputs.inventory).await?.steps("")))
    }

    /// Forgets the object and the keys that it held, and then has its marks removed. In that order, a job that stops
    /// halfway leaves no object that takes its own resources for someone else's.
    pub(super) async fn orphan(&self, db: &mut PgConnection) -> Result<Vec<NewStep>> {
        let (uid, entries) = (self.object.uid, &self.inputs.inventory);
        if objects::find_by_uid(&mut *db, uid).await?.is_none() {
            inventory::forget_all_but(db, uid, &[]).await?;
            return Ok(Vec::new());
        }
        self.leave_needs_with_members(db).await?;
        shared_tags::leave_to(db, uid).await?;
        objects::remove(db, uid, None).await?;
        let marked = entries.all().filter(|entry| Marks::of(entry, &CATALOG).are_removable());
        let marked: Vec<_> = marked.map(|entry| entry.id.clone()).collect();
        inventory::forget_all_but(db, uid, &marked).await?;

        let mut notes = if self.claim.options.orphan { Vec::new() } else { hand_back::notes(entries) };
        notes.extend(marks::permanent(entries, &CATALOG));
        if marked.is_empty() && notes.is_empty() {
            return Ok(Vec::new());
        }
        Ok(vec![NewStep::new("remove ownership tags", StepAction::Update, Task::Unmark { notes })])
    }
}

fn then_sweep(mut steps: Vec<NewStep>) -> Vec<NewStep> {
    steps.push(NewStep::sweep().after(&steps));
    steps
}
