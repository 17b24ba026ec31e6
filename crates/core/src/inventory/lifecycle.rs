//! The states of an inventory entry, and the moves between them. ARCHITECTURE.md has the diagram.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::EntryState;

/// When a create was last sent and not refused. Until the cloud has settled, "absent" is not believed. It is `None`
/// for a resource that was found rather than made, and once a delete has been sent.
type SentAt = Option<DateTime<Utc>>;

/// What is known of the thing in the cloud. `former` holds the outputs of the one that vanished before this one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub enum Lifecycle {
    /// Nothing is there: no create was sent, or the cloud refused it, or it came to nothing.
    Planned {
        former: Option<Value>,
    },
    /// A create was sent. It may have finished while nobody looked, so the resource may be in use.
    Creating {
        sent_at: DateTime<Utc>,
        former: Option<Value>,
    },
    /// The cloud says that the create failed. What it left serves nobody.
    CreateFailed {
        sent_at: SentAt,
        former: Option<Value>,
    },
    /// It is there with our tags and no create of ours is pending, as after a restore. It may be in use.
    Found {
        former: Option<Value>,
    },
    Ready {
        sent_at: SentAt,
        outputs: Value,
    },
    /// It has been ready, and has changes to come. One that is being adopted has no outputs yet.
    Updating {
        sent_at: SentAt,
        outputs: Option<Value>,
    },
    /// Deleted behind our back, and to be made again.
    Missing {
        sent_at: SentAt,
        outputs: Option<Value>,
    },
    /// On its way out, from the state that it holds.
    Deleting(Box<Self>),
    /// Deleted. Kept so that a sweep can look for it once more.
    Gone(Box<Self>),
}

impl Lifecycle {
    /// The state as users see it.
    pub fn summary(&self) -> EntryState {
        match self {
            Self::Ready { .. } => EntryState::Ready,
            Self::Missing { .. } => EntryState::Missing,
            Self::Deleting(_) => EntryState::Deleting,
            Self::Gone(_) => EntryState::Gone,
            _ => EntryState::Pending,
        }
    }

    pub fn outputs(&self) -> Option<&Value> {
        match self {
            Self::Planned { former }
            | Self::Creating { former, .. }
            | Self::CreateFailed { former, .. }
            | Self::Found { former } => former.as_ref(),
            Self::Ready { outputs, .. } => Some(outputs),
            Self::Updating { outputs, .. } | Self::Missing { outputs, .. } => outputs.as_ref(),
            Self::Deleting(before) | Self::Gone(before) => before.outputs(),
        }
    }

    pub fn sent_at(&self) -> SentAt {
        match self {
            Self::Planned { .. } | Self::Found { .. } => None,
            Self::Creating { sent_at, .. } => Some(*sent_at),
            Self::CreateFailed { sent_at, .. }
            | Self::Ready { sent_at, .. }
            | Self::Updating { sent_at, .. }
            | Self::Missing { sent_at, .. } => *sent_at,
            Self::Deleting(before) | Self::Gone(before) => before.sent_at(),
        }
    }

    /// The state itself, or the one from which it was deleted.
    pub fn before_deletion(&self) -> &Self {
        match self {
            Self::Deleting(before) | Self::Gone(before) => before,
            other => other,
        }
    }

    /// The state after `event`. An event that means nothing in this state leaves it as it is.
    pub fn after(&self, event: Event) -> Self {
        let (sent_at, outputs) = (self.sent_at(), self.outputs().cloned());
        match (self, event) {
            (_, Event::Wanted) => self.before_deletion().clone(),
            (Self::Gone(_), Event::Unwanted) => self.clone(),
            (_, Event::Unwanted) => Self::Deleting(Box::new(self.before_deletion().settled())),
            (_, Event::Deleted) => Self::Gone(Box::new(self.before_deletion().settled())),
            (Self::Deleting(before), event) => Self::Deleting(Box::new(before.after(event).settled())),
            (Self::Gone(before), event) => Self::Gone(Box::new(before.after(event).settled())),

            (_, Event::SeenAbsent) => Self::Planned { former: outputs },
            (_, Event::CreateSent(sent_at)) => Self::Creating { sent_at, former: outputs },
            (_, Event::SeenReady(outputs)) => Self::Ready { sent_at, outputs },
            (_, Event::Adopted) | (Self::Ready { .. } | Self::Missing { .. }, Event::Reopened) => {
                Self::Updating { sent_at, outputs }
            }
            (Self::Ready { .. } | Self::Updating { .. }, Event::Vanished) => Self::Missing { sent_at, outputs },
            (Self::Planned { .. } | Self::Creating { .. } | Self::Found { .. }, Event::CreateFailed) => {
                Self::CreateFailed { sent_at, former: outputs }
            }
            (Self::Planned { .. }, Event::Seen)
            | (Self::Planned { .. } | Self::CreateFailed { .. }, Event::SeenRunning)
            | (Self::Creating { .. }, Event::DeleteSent) => Self::Found { former: outputs },
            (Self::CreateFailed { .. }, Event::DeleteSent) => Self::CreateFailed { sent_at: None, former: outputs },
            (Self::Ready { .. } | Self::Updating { .. } | Self::Missing { .. }, Event::DeleteSent) => {
                Self::Updating { sent_at: None, outputs }
            }
            _ => self.clone(),
        }
    }

    /// Once it is unwanted, it only matters that it has been ready.
    fn settled(&self) -> Self {
        self.after(Event::Reopened)
    }
}

/// What moves an entry to another state.
#[derive(Clone, Debug)]
pub enum Event {
    /// It is absent, and no create can still show.
    SeenAbsent,
    CreateSent(DateTime<Utc>),
    /// The cloud says so.
    CreateFailed,
    /// It exists.
    Seen,
    /// It works, at least in part, whatever the cloud said of its create.
    SeenRunning,
    SeenReady(Value),
    /// It was taken over from someone else, and has users.
    Adopted,
    /// It is to be gone over again.
    Reopened,
    /// A repair has found it deleted.
    Vanished,
    /// It has been seen, so from here on "absent" means deleted rather than not yet visible.
    DeleteSent,
    Unwanted,
    /// The delete of its object was taken back.
    Wanted,
    Deleted,
}

/// The fields of an entry's JSON. Queries read them, and so do replicas of the last release during an upgrade.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    state: EntryState,
    outputs: Option<Value>,
    was_ready: bool,
    create_sent_at: SentAt,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    creation: Option<Creation>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Creation {
    Failed,
    Found,
}

impl From<Lifecycle> for Stored {
    fn from(lifecycle: Lifecycle) -> Self {
        let (was_ready, creation) = match lifecycle.before_deletion() {
            Lifecycle::Planned { .. } | Lifecycle::Creating { .. } => (false, None),
            Lifecycle::CreateFailed { .. } => (false, Some(Creation::Failed)),
            Lifecycle::Found { .. } => (false, Some(Creation::Found)),
            _ => (true, None),
        };
        let (state, outputs) = (lifecycle.summary(), lifecycle.outputs().cloned());
        Self { state, outputs, was_ready, create_sent_at: lifecycle.sent_at(), creation }
    }
}

impl From<Stored> for Lifecycle {
    fn from(Stored { state, outputs, was_ready, create_sent_at: sent_at, creation }: Stored) -> Self {
        let wanted = match (was_ready, creation, sent_at) {
            (true, ..) => match (state, outputs) {
                (EntryState::Ready, Some(outputs)) => Self::Ready { sent_at, outputs },
                (EntryState::Missing, outputs) => Self::Missing { sent_at, outputs },
                (_, outputs) => Self::Updating { sent_at, outputs },
            },
            (false, Some(Creation::Failed), _) => Self::CreateFailed { sent_at, former: outputs },
            (false, _, Some(sent_at)) => Self::Creating { sent_at, former: outputs },
            (false, Some(Creation::Found), None) => Self::Found { former: outputs },
            (false, None, None) => Self::Planned { former: outputs },
        };
        match state {
            EntryState::Deleting => Self::Deleting(Box::new(wanted)),
            EntryState::Gone => Self::Gone(Box::new(wanted)),
            _ => wanted,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Every state that some sequence of events leads to.
    fn reachable() -> Vec<Lifecycle> {
        use Event::*;
        let (sent, ready) = (CreateSent(DateTime::default()), SeenReady(json!({ "id": "a" })));
        let seen = [SeenAbsent, Seen, SeenRunning, ready, CreateFailed, Vanished];
        let events = [seen, [sent, Adopted, Reopened, DeleteSent, Unwanted, Deleted]].concat();
        let (mut states, mut next) = (vec![Lifecycle::Planned { former: None }], 0);
        while let Some(state) = states.get(next).cloned() {
            for after in events.iter().map(|event| state.after(event.clone())) {
                if !states.contains(&after) {
                    states.push(after);
                }
            }
            next += 1;
        }
        states
    }

    #[test]
    fn every_state_reads_back_as_it_was_stored() {
        let states = reachable();
        assert!(states.len() > 30);
        for state in states {
            assert_eq!(Lifecycle::deserialize(json!(state)).unwrap(), state);
        }
    }

    #[test]
    fn what_has_been_ready_never_counts_as_a_failed_create() {
        for state in reachable().into_iter().filter(|state| json!(state)["wasReady"] == true) {
            assert_eq!(state.after(Event::CreateFailed), state);
        }
    }

    #[test]
    fn the_states_of_the_first_release_keep_every_field() {
        let (outputs, at) = (json!({ "id": "a" }), json!("2026-01-01T00:00:00Z"));
        for (state, was_ready, outputs) in [
            ("pending", false, &Value::Null),
            ("pending", false, &outputs),
            ("pending", true, &Value::Null),
            ("pending", true, &outputs),
            ("ready", true, &outputs),
            ("missing", true, &outputs),
            ("deleting", false, &Value::Null),
            ("deleting", true, &outputs),
            ("gone", false, &Value::Null),
            ("gone", true, &outputs),
        ] {
            for at in [&Value::Null, &at] {
                let stored = json!({ "state": state, "wasReady": was_ready, "outputs": outputs, "createSentAt": at });
                assert_eq!(json!(Lifecycle::deserialize(&stored).unwrap()), stored);
            }
        }
    }
}
