//! The environments of hooks.
//!
//! An event is first stored as its environment's wanted state. A second transaction writes or deletes the objects and
//! marks that state as carried out. What cannot be done yet, such as a reopening while the old objects are still
//! being deleted, stays in the database and is tried again by any worker.

use std::time::Duration;

use http::HeaderMap;
use meshwright_core::caller::Caller;
use meshwright_core::hook::{Event, Facts};
use meshwright_core::{crypto, hook};
use meshwright_provider::Services;
use meshwright_spec::{DocumentKind, HOOK_SEPARATOR, HookSpec, ValidationError, Values};
use meshwright_store as store;
use meshwright_store::definitions::Stored;
use meshwright_store::environments::{Environment, HOOK_LABEL};
use meshwright_store::{Store, definitions, environments, lifetimes, secrets};
use serde_json::{Value, json};
use sqlx::{PgConnection, PgTransaction};

use super::apply::admit;
use super::templates::Instance;
use super::{AdmissionError, Decision, Options, Precondition, Result, Set, templates};

/// How long the request that brought an event has to carry it out, before a worker steps in.
const GRACE: Duration = Duration::from_secs(10);
const LONGEST_DELAY: Duration = Duration::from_mins(5);
const RETRIES_PER_TURN: i64 = 20;

pub struct Hook {
    stored: Stored,
    pub spec: HookSpec,
}

/// What became of an attempt to carry out an environment's wanted state.
pub enum Attempt {
    Done(Decision),
    /// It is tried again later.
    Blocked(String),
    NothingToDo,
}

impl Hook {
    async fn find(store: &Store, name: &str) -> store::Result<Option<Self>> {
        let found = definitions::find(store.pool(), DocumentKind::Hook, name, None).await?;
        found.map(|stored| Ok(Self { spec: stored.typed_spec()?, stored })).transpose()
    }

    /// The hook called `name`, if there is one and the request proves that its sender knows the secret.
    pub async fn authenticate(store: &Store, name: &str, headers: &HeaderMap, body: &[u8]) -> Result<Option<Self>> {
        let Some(hook) = Self::find(store, name).await? else { return Ok(None) };
        let secret = secrets::value(store.pool(), store.cipher(), &hook.stored.team, &hook.spec.secret_ref.0).await?;
        Ok(secret.is_some_and(|secret| hook::is_authentic(hook.spec.source, &secret, headers, body)).then_some(hook))
    }

    pub fn caller(&self) -> Caller {
        Caller::service(format!("hook/{}", self.stored.name), &self.stored.team)
    }

    /// Stores an event, and says whether it was news. `body` tells a redelivery, as not every sender signs its ids.
    pub async fn record(&self, store: &Store, event: &Event, body: &[u8]) -> Result<bool> {
        let mut tx = store.pool().begin().await?;
        let held = definitions::find(&mut *tx, DocumentKind::Hook, &self.stored.name, None).await?;
        if held.is_none_or(|held| held.uid != self.stored.uid) {
            return Err(AdmissionError::NoSuchObject(DocumentKind::Hook, self.stored.name.clone()));
        }
        let is_news = environments::record(&mut tx, self.stored.uid, event, &crypto::digest(body), GRACE).await?;
        tx.commit().await?;
        Ok(is_news)
    }

    pub async fn attempt(&self, services: &Services, id: &str) -> store::Result<Attempt> {
        self.try_pending(services, id, false).await
    }

    async fn try_pending(&self, services: &Services, id: &str, only_due: bool) -> store::Result<Attempt> {
        let mut tx = services.store.pool().begin().await?;
        let Some(environment) = environments::take_pending(&mut tx, self.stored.uid, id, only_due).await? else {
            return Ok(Attempt::NothingToDo);
        };
        let obstacle = match self.carry_out(tx, services, &environment).await {
            Ok(decision) => return Ok(Attempt::Done(decision)),
            Err(AdmissionError::Store(error)) => {
                tracing::warn!(%error, hook = %self.stored.name, id, "cannot apply a hook's event");
                "an internal error occurred; see the service's log".to_owned()
            }
            Err(refusal) => refusal.to_string(),
        };
        let delays = (services.settings.poll_interval, LONGEST_DELAY);
        environments::postpone(services.store.pool(), self.stored.uid, &environment, &obstacle, delays).await?;
        Ok(Attempt::Blocked(obstacle))
    }

    /// A closed environment is one with no documents, all of whose objects are pruned.
    async fn carry_out(
        &self,
        mut tx: PgTransaction<'_>,
        services: &Services,
        wanted: &Environment,
    ) -> Result<Decision> {
        let (caller, name) = (self.caller(), name_of(&self.stored.name, &wanted.id));
        let mut documents = Vec::new();
        if wanted.is_open {
            let instance = Instance { template: &self.spec.template, name: &name, values: &self.values(&wanted.facts) };
            documents = templates::render(&mut *tx, &caller, &instance, &[(HOOK_LABEL, &self.stored.name)]).await?;
        }
        // The plans of the hook and its template have said so, and all of it goes with the pull request anyway.
        let options = Options { set: Some(Set::of_environment(&name)), allow_destructive: true, ..Options::default() };
        admit(tx, services, &caller, (&documents, &[]), &Precondition::None, &options).await
    }

    /// A fact that the event lacks is left out, so that the parameter's default holds.
    fn values(&self, facts: &Facts) -> Values {
        let facts = json!(facts);
        let filled = |value: &Value| HookSpec::fact_in(value).map_or(value, |fact| &facts[fact]).clone();
        let values = self.spec.values.iter().map(|(name, value)| (name.clone(), filled(value)));
        values.filter(|(_, value)| !value.is_null()).collect()
    }
}

pub fn name_of(hook: &str, id: &str) -> String {
    format!("{hook}{HOOK_SEPARATOR}{id}")
}

/// Nothing but a hook may create an object under one of that hook's names.
pub(super) async fn check_unreserved(db: &mut PgConnection, name: &str) -> Result<Option<ValidationError>> {
    let Some((hook, _)) = name.split_once(HOOK_SEPARATOR) else { return Ok(None) };
    let message =
        format!("names that begin with {hook}{HOOK_SEPARATOR} are reserved for the environments of Hook {hook}");
    Ok(definitions::find(db, DocumentKind::Hook, hook, None)
        .await?
        .map(|_| ValidationError::new("metadata.name", message)))
}

/// Tries again what could not be carried out, or was cut short.
pub async fn retry_due(services: &Services) -> store::Result<()> {
    let due = environments::due(services.store.pool(), RETRIES_PER_TURN).await?;
    if due.is_empty() || lifetimes::awaits_restore_check(services.store.pool()).await? {
        return Ok(());
    }
    for (hook, id) in due {
        if let Some(hook) = Hook::find(&services.store, &hook).await? {
            hook.try_pending(services, &id, true).await?;
        }
    }
    Ok(())
}
