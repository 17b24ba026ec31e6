//! Sets: the objects that one source, such as a git repository, has applied.

use std::cmp::Reverse;

use sqlx::PgConnection;

use super::review::Admitted;
use super::{Caller, Result, delete};
use crate::job::JobOptions;
use crate::object::Object;
use crate::spec::{Document, Kind};
use crate::store::{documents, locks, objects};

/// Set names are per team, so that no team can prune another's objects by guessing one.
#[derive(Clone, Debug)]
pub struct Set {
    pub name: String,
    pub prune: bool,
}

impl Set {
    pub(super) fn key(&self, caller: &Caller) -> String {
        format!("{}/{}", caller.team, self.name)
    }

    /// Takes the set's lock, which comes before all others, and lists what `documents` no longer hold.
    pub(super) async fn dropped(
        &self,
        db: &mut PgConnection,
        caller: &Caller,
        documents: &[Document],
    ) -> Result<Vec<Object>> {
        locks::take(db, &[format!("set/{}", self.key(caller))]).await?;
        let mut held = if self.prune { documents::in_set(db, &self.key(caller)).await? } else { Vec::new() };
        let is_named =
            |object: &Object| documents.iter().any(|it| it.kind == object.kind && it.metadata.name == object.name);
        held.retain(|object| caller.sees(&object.team) && !is_named(object));
        // A cluster can go only once its mesh is going.
        held.sort_by_key(|object| Reverse(object.kind == Kind::Mesh));
        Ok(held)
    }

    /// Deletes those of the locked `dropped` objects that no other write has taken out of the set meanwhile.
    pub(super) async fn prune(
        &self,
        db: &mut PgConnection,
        caller: &Caller,
        dropped: &[Object],
    ) -> Result<Vec<Admitted>> {
        let still_held = documents::in_set(&mut *db, &self.key(caller)).await?;
        let mut pruned = Vec::new();
        for object in dropped.iter().filter(|object| still_held.iter().any(|held| held.uid == object.uid)) {
            let object = objects::get(&mut *db, object.uid).await?;
            pruned.push(delete::begin(db, object, &JobOptions::default()).await?);
        }
        Ok(pruned)
    }
}
