//! The one trait that every kind of resource implements.

use meshwright_core::graph::ResourceKind;
use meshwright_core::inventory::Difference;
use serde_json::Value;

use crate::{Context, Marks, Monitor, NextCheck, ProviderError, Result};

/// How a kind of resource is found and changed.
///
/// The engine observes, takes one action, and observes again until nothing differs. Before each action
/// it checks its lease and stores an intent. The process may die anywhere, so an action makes **one**
/// mutating call; whatever else is needed must show as a [`Difference`] on the next look.
pub trait Resource: ResourceKind + Send + Sync + 'static {
    const MARKS: Marks = Marks::None;

    /// Whether every resource of this kind has a monitor. Otherwise only those have one for which a step adds it.
    const IS_MONITORED: bool = false;

    /// Finds the resource without changing anything and without relying on a stored id.
    /// An error never means absent.
    fn observe(&self, cx: &Context) -> impl Future<Output = Result<Observed<Self::Outputs>>> + Send;

    /// Makes it, with its ownership tags inside the call. Returns its id if the answer has one.
    fn create(&self, _cx: &Context) -> impl Future<Output = Result<Option<String>>> + Send {
        async { Err(ProviderError::internal(format!("{} cannot be created", Self::TRAITS.kind))) }
    }

    /// Removes at least one of `differences`, which is not empty.
    fn update(&self, _cx: &Context, _id: &str, differences: &[Difference]) -> impl Future<Output = Result<()>> + Send {
        let fields: Vec<_> = differences.iter().map(|difference| difference.field.as_str()).collect();
        let message = format!("{} cannot be changed in place: {}", Self::TRAITS.kind, fields.join(", "));
        async { Err(ProviderError::fatal("NotUpdatable", message)) }
    }

    /// Takes one step towards removing `id`, which may be a duplicate. It is called until the resource is
    /// absent or busy, so "not found" is success.
    fn delete(&self, _cx: &Context, _id: &str) -> impl Future<Output = Result<()>> + Send {
        async { Err(ProviderError::internal(format!("{} cannot be deleted", Self::TRAITS.kind))) }
    }

    /// Whether anything relies on `id`, one of the copies that `observe` found. Such a duplicate goes only with the
    /// resource itself, so a kind that reports duplicates has to say which are idle.
    fn is_in_use(&self, _cx: &Context, _id: &str) -> impl Future<Output = Result<bool>> + Send {
        async { Ok(true) }
    }

    /// How long its monitor has nothing to do, if the entry alone tells that. Nothing is called meanwhile.
    fn time_at_rest(_monitor: &Monitor) -> Option<std::time::Duration> {
        None
    }

    /// Does what cannot wait for a job. Every call in it must bear repeating. `memo` is kept, also after a failure.
    fn monitor(&self, _monitor: &Monitor, _memo: &mut Value) -> impl Future<Output = Result<NextCheck>> + Send {
        async { Ok(NextCheck::Never) }
    }

    /// Takes our marks off `id`, which stays. It may be repeated, and fails with a wait until the marks are gone.
    fn unmark(&self, _cx: &Context, _id: &str) -> impl Future<Output = Result<()>> + Send {
        async { Err(ProviderError::internal(format!("{} has no ownership tags to remove", Self::TRAITS.kind))) }
    }
}

#[derive(Debug)]
pub enum Observed<O> {
    Absent,
    /// Something else holds its name. The text says what. It is never touched.
    Foreign(String),
    Found(Found<O>),
}

#[derive(Debug)]
pub struct Found<O> {
    pub id: String,
    pub health: Health<O>,
    pub differences: Vec<Difference>,
    /// The ids of further copies that carry the same ownership tags.
    pub duplicates: Vec<String>,
}

#[derive(Debug)]
pub enum Health<O> {
    Ready(O),
    /// Not ready yet, but it can be updated or deleted. The text says what is awaited.
    Starting(String),
    /// The cloud is working on it, and takes no update or delete meanwhile.
    Busy(String),
    /// It is unhealthy and will not become ready by itself. It may still be in use, so it is never removed unasked.
    Broken(ProviderError),
    /// The cloud says that it failed to be created. Unless it has been ready, the next try removes it and starts afresh.
    CreateFailed(ProviderError),
}

impl<O> Health<O> {
    pub fn into_outputs(self) -> Option<O> {
        if let Self::Ready(outputs) = self { Some(outputs) } else { None }
    }

    pub fn failed(in_creation: bool, failure: ProviderError) -> Self {
        if in_creation { Self::CreateFailed(failure) } else { Self::Broken(failure) }
    }
}

impl<O> Observed<O> {
    pub fn found(id: impl Into<String>, health: Health<O>) -> Self {
        Self::Found(Found { id: id.into(), health, differences: Vec::new(), duplicates: Vec::new() })
    }

    pub fn ready(id: impl Into<String>, outputs: O) -> Self {
        Self::found(id, Health::Ready(outputs))
    }

    pub fn with_differences(mut self, differences: impl IntoIterator<Item = Difference>) -> Self {
        if let Self::Found(found) = &mut self {
            found.differences.extend(differences);
        }
        self
    }

    pub fn with_duplicates(mut self, duplicates: Vec<String>) -> Self {
        if let Self::Found(found) = &mut self {
            found.duplicates = duplicates;
        }
        self
    }
}
