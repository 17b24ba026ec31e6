//! What the end of one object's job means for its mesh, or for its members.

use std::collections::BTreeSet;
use std::time::Duration;

use meshwright_core::job::{JobAction, JobOptions};
use meshwright_core::object::{Phase, Published};
use meshwright_provider::Result;
use meshwright_spec::Spec;
use meshwright_store::{jobs, leftovers, members, objects, schedule, steps, unasked};
use sqlx::PgConnection;

use super::Round;
use crate::reconcile::needs;

impl Round<'_> {
    /// A mesh that is done lets go of the clusters that it no longer names. A cluster that met a need which
    /// the mesh never came to record, and so never withdrew, is planned again.
    pub(super) async fn release_members(&self, db: &mut PgConnection) -> Result<()> {
        let Spec::Mesh(spec) = self.object.typed_spec()? else { return Ok(()) };
        let staying: BTreeSet<_> = spec.members.keys().filter(|_| self.object.deleted_at.is_none()).collect();
        for cluster in members::of_mesh(&mut *db, self.object.uid).await? {
            if !staying.contains(&cluster.name) {
                members::release(db, cluster.uid).await?;
            }
            if cluster.phase() == Phase::Ready && needs::of(db, &cluster).await? != cluster.published.met_needs {
                jobs::enqueue(db, cluster.uid, JobAction::Apply, &JobOptions::default()).await?;
            }
        }
        Ok(())
    }

    /// A cluster whose delete was taken back runs again, so the meshes that counted on that delete can clean up.
    pub(super) async fn call_back_former_meshes(&self, db: &mut PgConnection) -> Result<()> {
        for mesh in leftovers::owners(&mut *db, self.object.uid).await? {
            schedule::request_sweep(&mut *db, mesh.uid, Duration::ZERO).await?;
        }
        Ok(())
    }

    /// An orphaned mesh goes on running, so its members must go on meeting its needs.
    pub(super) async fn leave_needs_with_members(&self, db: &mut PgConnection) -> Result<()> {
        for cluster in members::of_mesh(&mut *db, self.object.uid).await? {
            let published = Published { orphaned_needs: cluster.published.met_needs.clone(), ..cluster.published };
            objects::publish(db, cluster.uid, &published, None).await?;
        }
        Ok(())
    }

    /// A cluster that was made again, has moved, or calls from other addresses now, has its mesh planned again.
    /// A mesh job that is running notices in its next round, and may be waiting for this very cluster.
    pub(super) async fn tell_mesh(&self, db: &mut PgConnection, published: &Published) -> Result<()> {
        let Some(mesh) = members::mesh_of(&mut *db, self.object.uid).await? else { return Ok(()) };
        let before = &self.object.published.exports;
        if mesh.job_state.is_live() {
            steps::hurry(db, mesh.job_id).await?;
        } else if before.is_some() && *before != published.exports {
            let work = format!("following the change to the member {}", self.object.name);
            unasked::start(db, &mesh, JobAction::Apply, &work).await?;
        }
        Ok(())
    }
}
