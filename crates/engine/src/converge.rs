//! Brings one resource to its settings: look, take one action, look again.

use std::collections::BTreeSet;

use meshwright_core::crypto::digest;
use meshwright_core::graph;
use meshwright_core::graph::{Impact, Key, Node, Role};
use meshwright_core::inventory::{Difference, Drift, Entry, EntryId, EntryState, Event, Operation};
use meshwright_core::plan::{changes_immutable, diff, impact_of_edit};
use meshwright_provider::{Class, Context, Driver, Found, Health, Observed, ProviderError, Purpose, Result};
use serde_json::{Value, json};

use crate::duplicates;
use crate::mutation::{Mutation, is_settling, may_yet_appear, mutate};
use crate::step::{Outcome, Run};

/// A resource that needs more calls than this in a row gives up its worker in between.
const CALLS_PER_CLAIM: usize = 16;

const LEFT_ALONE: &str =
    "; it may be in use, so it is not recreated: fix it and retry the job, or remove it from the spec";

pub async fn converge(run: &mut Run, id: EntryId, node: Node) -> Result<Outcome> {
    let driver = run.work_on(&node.kind)?;
    let traits = driver.traits();
    tracing::debug!(kind = traits.kind, "about to observe");
    run.timeout = node.timeout.unwrap_or(traits.timeout);

    let keys: Vec<&str> = node.depends_on.iter().chain([&id.key]).map(Key::as_str).collect();
    let inventory = run.entries(&keys).await?;
    let config = inventory.resolve(&node.config);
    if !graph::is_resolved(&config) {
        return Err(ProviderError::fatal("MissingOutput", "a dependency lacks an output that this resource needs"));
    }

    let stored = inventory.get(&id);
    if stored
        .is_some_and(|entry| entry.state() != EntryState::Missing && changes_immutable(&traits, &entry.config, &config))
    {
        return Ok(Outcome::Noted("a dependency changed, so the next round replaces it".to_owned()));
    }
    // Its question turned out to be the same. Asking again might take up a new image, which only a refresh may do.
    if traits.role == Role::Lookup
        && stored.is_some_and(|entry| entry.state() == EntryState::Ready && diff(&entry.config, &config).is_empty())
    {
        return Ok(Outcome::Done);
    }
    let mut entry = stored.cloned().unwrap_or_else(|| {
        let overlaps = inventory.incarnations(&id.key).any(|other| other.state() != EntryState::Gone);
        Entry::new(id.clone(), &node.kind, config.clone(), overlaps)
    });
    entry.aim_at(config);
    // Until it is ready it may still use what it used before.
    entry.depends_on.extend(node.depends_on.iter().cloned());
    if entry.state() == EntryState::Ready {
        entry.record(Event::Reopened);
    }

    let cx = run.context(Purpose::Converge, entry);
    let mut converging = Converging { run, driver, cx: &cx, stored: stored.cloned(), depends_on: node.depends_on };
    for _ in 0..CALLS_PER_CLAIM {
        if let Some(outcome) = converging.look_and_act().await? {
            return Ok(outcome);
        }
    }
    Err(ProviderError::wait("still making changes"))
}

struct Converging<'a> {
    run: &'a Run,
    driver: &'a dyn Driver,
    cx: &'a Context,
    /// The entry as the database has it, so that a look that finds no news writes nothing.
    stored: Option<Entry>,
    depends_on: BTreeSet<Key>,
}

impl Converging<'_> {
    /// `None` after an action.
    async fn look_and_act(&mut self) -> Result<Option<Outcome>> {
        // Asked first, because a slow look tells how things were when it began.
        let is_early = may_yet_appear(self.cx);
        match self.driver.observe(self.cx).await? {
            // Tags can show later than their resource, which then looks like someone else's.
            Observed::Foreign(what) if is_early => {
                Err(ProviderError::wait(format!("waiting for the tags of {what} to show")))
            }
            Observed::Foreign(what) => Err(ProviderError::blocked(
                "NameTaken",
                format!(
                    "{what} exists and is not this object's, so it is left alone; choose another name, or delete it if \
                     nothing needs it, then retry"
                ),
            )),
            Observed::Absent if is_early => {
                Err(ProviderError::wait("waiting to see whether the last call to create it went through"))
            }
            Observed::Absent => self.create().await,
            Observed::Found(found) => self.tend(found).await,
        }
    }

    async fn act(&mut self, mutation: Mutation<'_>) -> Result<Option<Outcome>> {
        mutate(self.driver, self.cx, mutation).await?;
        self.stored = Some(self.cx.entry().clone());
        Ok(None)
    }

    async fn save_news(&mut self) -> Result<()> {
        let entry = Some(self.cx.entry().clone());
        if entry != self.stored {
            self.cx.save().await?;
            self.stored = entry;
        }
        Ok(())
    }

    async fn create(&mut self) -> Result<Option<Outcome>> {
        let entry = self.cx.entry().clone();
        if entry.intent.as_ref().is_some_and(|intent| intent.operation == Operation::Create && intent.answered) {
            return self.give_up_on_intent("the create call succeeded, but the resource never appeared").await;
        }
        if entry.was_ready() && entry.state() != EntryState::Missing && !self.driver.traits().replaceable {
            return Err(ProviderError::blocked(
                "Vanished",
                "it was deleted outside Meshwright; repair the object to recreate it",
            ));
        }
        self.cx.entry().record(Event::SeenAbsent);
        if self.driver.traits().role == Role::Owned {
            // Nothing is left of what earlier settings made.
            self.cx.entry().earlier.clear();
        }
        self.act(Mutation::Create).await
    }

    async fn tend(&mut self, found: Found<Value>) -> Result<Option<Outcome>> {
        let mutates = self.driver.traits().role.mutates();
        let first_id = self.cx.entry().cloud_id.clone();
        if mutates && first_id.as_ref().is_some_and(|first| *first != found.id) && may_yet_appear(self.cx) {
            return Err(ProviderError::wait("waiting for the cloud to list it"));
        }
        if first_id.as_ref() != Some(&found.id)
            && let Some(in_use) = duplicates::better_copy(self.driver, self.cx, &found).await?
        {
            self.cx.entry().cloud_id = Some(in_use);
            return Ok(None);
        }
        self.cx.entry().cloud_id = Some(found.id.clone());
        if mutates {
            let event = self.meaning_of(&found.health);
            self.cx.entry().record(event);
        }
        if let Some(duplicate) = duplicates::first_idle(self.driver, self.cx, &found).await? {
            return self.delete_once(Mutation::DeleteDuplicate(duplicate), duplicate).await;
        }
        let Found { id, health, differences, duplicates } = found;
        if !duplicates.is_empty() {
            self.cx.note(format!("it has duplicates that may be in use, which stay: {}", duplicates.join(", ")));
        }

        let entry = self.cx.entry().clone();
        let made_by_this_step = entry.create_sent_at().is_some_and(|sent| sent >= self.run.claim.started_at);
        let outcome = match health {
            Health::Busy(reason) => Ok(Outcome::Waiting(reason)),
            // What this step made stays for the user to look at. The next try starts afresh.
            Health::Broken(failure) | Health::CreateFailed(failure)
                if !mutates || (!entry.was_ready() && made_by_this_step) =>
            {
                Err(failure)
            }
            Health::Broken(_) | Health::CreateFailed(_) if entry.create_failed() => {
                return self.delete_once(Mutation::Delete(&id), &id).await;
            }
            _ if !differences.is_empty() => return self.update(&id, &differences).await,
            Health::Broken(mut failure) | Health::CreateFailed(mut failure) => {
                if !entry.was_ready() {
                    failure.message.push_str(LEFT_ALONE);
                }
                Err(failure)
            }
            Health::Starting(reason) => Ok(Outcome::Waiting(reason)),
            Health::Ready(outputs) => {
                let mut entry = self.cx.entry();
                entry.mark_ready(outputs);
                entry.depends_on = std::mem::take(&mut self.depends_on);
                Ok(Outcome::done(self.cx))
            }
        };
        self.save_news().await?;
        outcome.map(Some)
    }

    fn meaning_of(&self, health: &Health<Value>) -> Event {
        let entry = self.cx.entry();
        // What cannot be replaced is not given up on the strength of a create that this database knows nothing of.
        let may_start_afresh = self.driver.traits().replaceable || entry.create_sent_at().is_some();
        match health {
            Health::CreateFailed(_) if may_start_afresh => Event::CreateFailed,
            // After our delete, it is that delete which has failed.
            Health::Broken(_) if !entry.last_call_was(Operation::Delete) => Event::SeenRunning,
            _ => Event::Seen,
        }
    }

    /// Pauses after each delete, as the thing may be listed for a while yet.
    async fn delete_once(&mut self, mutation: Mutation<'_>, id: &str) -> Result<Option<Outcome>> {
        let why =
            if matches!(mutation, Mutation::DeleteDuplicate(_)) { "a duplicate" } else { "which failed to be created" };
        self.act(mutation).await?;
        Ok(Some(Outcome::Waiting(format!("removing {id}, {why}"))))
    }

    async fn update(&mut self, id: &str, differences: &[Difference]) -> Result<Option<Outcome>> {
        self.check_consent(differences).await?;
        let entry = self.cx.entry().clone();
        let subject = digest(json!([differences, entry.memo]).to_string());
        if let Some(last) = entry.intent.filter(|last| last.operation == Operation::Update && last.subject == subject) {
            let fields = differences.iter().map(|difference| difference.field.as_str()).collect::<Vec<_>>().join(", ");
            if is_settling(self.cx, Some(last.at)) {
                return Err(ProviderError::wait(format!("waiting for the change to show: {fields}")));
            }
            if last.answered {
                return self.give_up_on_intent(&format!("the change was accepted but had no effect: {fields}")).await;
            }
        }
        self.act(Mutation::Update { id, differences, subject }).await
    }

    /// An update also undoes what was changed by hand since the last drift check, of which the plan knew nothing.
    async fn check_consent(&mut self, differences: &[Difference]) -> Result<()> {
        let traits = self.driver.traits();
        // Only settings whose repair can lose something count, as others may differ for a while within an update.
        let settings = Vec::from_iter(traits.repair_rules.iter().filter_map(|rule| rule.field.split('.').next()));
        let risky = differences.iter().filter(|it| settings.iter().any(|setting| it.field.starts_with(setting)));
        let found = Entry { drift: Some(Drift::Changed(risky.cloned().collect())), ..self.cx.entry().clone() };
        if settings.is_empty() || !found.was_ready() {
            return Ok(());
        }
        let (impact, reasons) = impact_of_edit(&traits, &found, &found.config);
        if impact < Impact::Destructive || self.cx.may_destroy(found.id.key.as_str()).await? {
            return Ok(());
        }
        // So that the next plan names it.
        self.cx.entry().drift = found.drift;
        self.save_news().await?;
        let message = format!(
            "it was changed outside the spec, and no accepted plan has allowed undoing that: {}. Put that change into \
             the spec, or apply the spec again with allowDestructive=true (--allow-destructive)",
            reasons.join("; ")
        );
        Err(ProviderError::fatal("ConsentRequired", message))
    }

    /// Spends an attempt, so that a call that never has its effect is not repeated for ever.
    async fn give_up_on_intent(&mut self, message: &str) -> Result<Option<Outcome>> {
        self.cx.entry().intent = None;
        self.save_news().await?;
        Err(ProviderError::new(Class::Transient, "NoEffect", message))
    }
}
