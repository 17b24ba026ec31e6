//! A cloud in memory, whose calls go wrong as a test has scripted.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard};

use meshwright_provider::{Class, ProviderError, Result};
use meshwright_testing::eventually;
use serde_json::Value;
use tokio::sync::Notify;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Call {
    Observe,
    Create,
    Update,
    Delete,
    Unmark,
    Monitor,
}

#[derive(Clone)]
pub enum Fault {
    /// The call has no effect, and fails like this.
    Fail(ProviderError),
    /// The call has no effect, and gets no answer.
    LoseRequest,
    /// The call has its effect, and gets no answer.
    LoseReply,
    /// The call succeeds without an effect.
    Ignore,
    /// The call has its effect only after [`Cloud::release`].
    HoldRequest,
    /// The call has its effect, and is answered after [`Cloud::release`].
    HoldReply,
    Panic,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    /// Reads do not show it yet.
    Unlisted,
    /// Reads show it, but not its tag yet.
    TagUnlisted,
    Starting,
    Busy,
    Ready,
    Unhealthy,
    CreateFailed,
}

#[derive(Clone)]
pub struct Item {
    pub name: String,
    /// `None` for someone else's.
    pub tag: Option<String>,
    pub settings: Value,
    pub status: Status,
    pub is_in_use: bool,
}

#[derive(Default)]
pub struct State {
    /// By id. The ids of the name `data` are `data-1`, `data-2` and so on.
    pub items: BTreeMap<String, Item>,
    /// The client token of each create that was sent.
    pub tokens: Vec<String>,
    /// The count that the last check of a monitor had in its memo.
    pub checks: u64,
    made: HashMap<String, u32>,
    first_status: HashMap<String, Status>,
    scripts: HashMap<(Call, String), Box<dyn Iterator<Item = Fault> + Send>>,
    mutations: Vec<String>,
    looks: HashMap<String, usize>,
    is_holding: bool,
}

impl State {
    /// Gives its id.
    pub fn add(&mut self, mut item: Item) -> String {
        item.status = self.first_status.remove(&item.name).unwrap_or(item.status);
        let number = self.made.entry(item.name.clone()).or_default();
        *number += 1;
        let id = format!("{}-{number}", item.name);
        self.items.insert(id.clone(), item);
        id
    }

    pub fn item(&mut self, id: &str) -> &mut Item {
        self.items.get_mut(id).unwrap_or_else(|| panic!("the cloud has no {id}"))
    }
}

#[derive(Default)]
pub struct Cloud {
    state: Mutex<State>,
    released: Notify,
}

impl Cloud {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Each such call for the resource `name` meets the next of `faults`, for as long as there are any.
    pub fn script(&self, call: Call, name: &str, faults: impl IntoIterator<Item = Fault, IntoIter: Send + 'static>) {
        self.state().scripts.insert((call, name.to_owned()), Box::new(faults.into_iter()));
    }

    /// Fails every such call until [`Self::recover`].
    pub fn refuse(&self, call: Call, name: &str, error: ProviderError) {
        self.script(call, name, std::iter::repeat(Fault::Fail(error)));
    }

    pub fn recover(&self) {
        self.state().scripts.clear();
    }

    /// The next resource of this name comes up like this, and not ready.
    pub fn create_as(&self, name: &str, status: Status) {
        self.state().first_status.insert(name.to_owned(), status);
    }

    /// Of all the copies of `name` at once.
    pub fn set_status(&self, name: &str, status: Status) {
        self.state().items.values_mut().filter(|item| item.name == name).for_each(|item| item.status = status);
    }

    /// Adds a copy of `id` with the same tag, as a create that was sent twice does.
    pub fn duplicate(&self, id: &str, change: impl FnOnce(&mut Item)) {
        let mut state = self.state();
        let mut copy = state.item(id).clone();
        change(&mut copy);
        state.add(copy);
    }

    pub fn ids(&self) -> Vec<String> {
        self.state().items.keys().cloned().collect()
    }

    /// The mutating calls that were sent, whatever came of them.
    pub fn mutations(&self) -> Vec<String> {
        self.state().mutations.clone()
    }

    pub fn looks(&self, name: &str) -> usize {
        self.state().looks.get(name).copied().unwrap_or_default()
    }

    /// Returns once a waiting step has been claimed anew, has looked at `name`, and has recorded its next wait.
    pub async fn looked_again(&self, name: &str) {
        // The first look may belong to an earlier claim, and the third shows that the second was acted on.
        let enough = self.looks(name) + 3;
        eventually("further looks", async || (self.looks(name) >= enough).then_some(())).await;
    }

    pub async fn holds_a_call(&self) {
        eventually("a held call", async || std::mem::take(&mut self.state().is_holding).then_some(())).await;
    }

    pub fn release(&self) {
        self.released.notify_one();
    }

    /// Serves one call. `target` is the resource's id, or its name where the call takes none.
    pub async fn serve<T: Default>(
        &self,
        call: Call,
        (name, target): (&str, &str),
        effect: impl FnOnce(&mut State) -> T,
    ) -> Result<T> {
        let unanswered = ProviderError::new(Class::Unanswered, "NoAnswer", "there was no answer");
        let fault = self.receive(call, name, target);
        match fault {
            Some(Fault::Fail(error)) => return Err(error),
            Some(Fault::LoseRequest) => return Err(unanswered),
            Some(Fault::Ignore) => return Ok(T::default()),
            Some(Fault::Panic) => panic!("as scripted"),
            Some(Fault::HoldRequest) => self.hold().await,
            _ => {}
        }
        let answer = effect(&mut self.state());
        match fault {
            Some(Fault::LoseReply) => return Err(unanswered),
            Some(Fault::HoldReply) => self.hold().await,
            _ => {}
        }
        Ok(answer)
    }

    fn receive(&self, call: Call, name: &str, target: &str) -> Option<Fault> {
        let mut state = self.state();
        match call {
            Call::Observe => *state.looks.entry(name.to_owned()).or_default() += 1,
            Call::Create => state.mutations.push(format!("create {target}")),
            Call::Update => state.mutations.push(format!("update {target}")),
            Call::Delete => state.mutations.push(format!("delete {target}")),
            Call::Unmark => state.mutations.push(format!("unmark {target}")),
            Call::Monitor => {}
        }
        state.scripts.get_mut(&(call, name.to_owned()))?.next()
    }

    async fn hold(&self) {
        self.state().is_holding = true;
        self.released.notified().await;
    }
}
