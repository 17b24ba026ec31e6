//! Sets: what one source, such as a git repository or a pull request, has applied.

use meshwright_core::caller::Caller;
use meshwright_core::job::JobOptions;
use meshwright_core::object::Object;
use meshwright_spec::{DocumentKind, HOOK_SEPARATOR};
use meshwright_store as store;
use meshwright_store::definitions::Stored;
use meshwright_store::{documents, locks, objects};
use sqlx::PgConnection;

use super::definitions::Defined;
use super::review::Admitted;
use super::{Result, definitions, delete};

/// Set names are per team, so that no team can prune another's objects by guessing one.
#[derive(Clone, Debug)]
pub struct Set {
    /// Only those that the service makes up have a colon, so no request can name one.
    name: String,
    prune: bool,
    pub(super) origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Request,
    Template,
    Hook,
}

/// What a set holds.
#[derive(Default)]
pub(super) struct Held {
    pub objects: Vec<Object>,
    pub definitions: Vec<Stored>,
}

/// How the keys of the sets of a hook's environments begin.
pub(super) fn sets_of_hook(team: &str, hook: &str) -> String {
    format!("{team}/hook:{hook}{HOOK_SEPARATOR}")
}

impl Set {
    pub fn named(name: String, prune: bool) -> Self {
        Self { name, prune, origin: Origin::Request }
    }

    pub(super) fn of_instance(template: &str, instance: &str) -> Self {
        Self { name: format!("template:{template}/{instance}"), prune: false, origin: Origin::Template }
    }

    pub(super) fn of_environment(name: &str) -> Self {
        Self { name: format!("hook:{name}"), prune: true, origin: Origin::Hook }
    }

    pub(super) fn key(&self, caller: &Caller) -> String {
        format!("{}/{}", caller.team, self.name)
    }

    /// Its key, if a write to it deletes what that lacks.
    pub(super) fn pruned_key(&self, caller: &Caller) -> Option<String> {
        self.prune.then(|| self.key(caller))
    }

    /// Whether a write may put the locked `object` in this set. A template or a hook takes over nothing.
    pub(super) async fn may_take(&self, db: &mut PgConnection, caller: &Caller, object: &Object) -> Result<bool> {
        Ok(self.origin == Origin::Request || documents::is_in_set(db, object.uid, &self.key(caller)).await?)
    }

    /// Takes the set's lock, which comes before all others, and lists what is to go because `named` lacks it.
    pub(super) async fn dropped(
        &self,
        db: &mut PgConnection,
        caller: &Caller,
        named: &[(DocumentKind, &str)],
    ) -> Result<Held> {
        meshwright_runtime::turns::wait_for_locks(locks::take(db, &[format!("set/{}", self.key(caller))])).await?;
        let mut held = self.prunable(db, caller).await?;
        held.objects.retain(|it| caller.sees(&it.team) && !named.contains(&(it.kind.into(), it.name.as_str())));
        held.objects.sort_by_key(|object| DocumentKind::from(object.kind).deletion_order());
        held.definitions.retain(|it| caller.sees(&it.team) && !named.contains(&(it.kind, it.name.as_str())));
        held.definitions.sort_by_key(|definition| definition.kind.deletion_order());
        Ok(held)
    }

    async fn prunable(&self, db: &mut PgConnection, caller: &Caller) -> Result<Held> {
        if !self.prune {
            return Ok(Held::default());
        }
        let objects = documents::in_set(&mut *db, &self.key(caller)).await?;
        Ok(Held { objects, definitions: store::definitions::in_set(db, &self.key(caller)).await? })
    }

    /// Deletes what is locked and `dropped`, unless another write has taken it out of the set meanwhile.
    pub(super) async fn prune(
        &self,
        db: &mut PgConnection,
        caller: &Caller,
        dropped: &Held,
    ) -> Result<(Vec<Admitted>, Vec<Defined>)> {
        let still = self.prunable(db, caller).await?;
        let (mut pruned, mut removed) = (Vec::new(), Vec::new());
        for object in dropped.objects.iter().filter(|object| still.objects.iter().any(|held| held.uid == object.uid)) {
            let object = objects::get(&mut *db, object.uid).await?;
            pruned.push(delete::begin(db, object, &JobOptions::default()).await?);
        }
        for definition in &dropped.definitions {
            if let Some(held) = still.definitions.iter().find(|held| held.uid == definition.uid) {
                removed.push(definitions::remove(db, caller, held.clone()).await?);
            }
        }
        Ok((pruned, removed))
    }
}
