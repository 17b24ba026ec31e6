//! Enum values that AWS added after this release. They are never drift, and an update keeps them.

use meshwright_provider::{Context, Health, Purpose};

/// `known` is the enum's `values()`.
pub fn is_unknown(value: &str, known: &[&str]) -> bool {
    !known.contains(&value)
}

/// The health of `what` in an unknown `state`, or `None` if it counts as ready, as one that has been ready does.
/// Should the state be a busy one, AWS refuses the next change, and the step waits then.
pub fn health<O>(cx: &Context, what: &str, state: &str) -> Option<Health<O>> {
    let reason = format!("{what} is in the state {state}, which this release of Meshwright does not know");
    if cx.purpose == Purpose::Remove {
        return Some(Health::Starting(reason));
    }
    if !cx.entry().was_ready() {
        return Some(Health::Busy(reason));
    }
    cx.note(reason);
    None
}
