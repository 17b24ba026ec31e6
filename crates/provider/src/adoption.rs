//! Taking over a resource that someone else made.

use meshwright_core::inventory::{Difference, Event};
use serde_json::Value;

use crate::{Context, Health, ProviderError, Purpose, Result};

/// A running cluster as a spec.
#[derive(Debug)]
pub struct Reading {
    pub spec: Value,
    /// What the spec leaves out, and so stays the user's.
    pub warnings: Vec<String>,
}

/// Whether this look may take over a resource that nobody owns. Only the first incarnation does, and only until it
/// has been ready: a namesake that appears later is someone else's.
pub fn is_open(cx: &Context) -> bool {
    let entry = cx.entry();
    cx.purpose == Purpose::Converge && entry.id.incarnation == 1 && entry.outputs().is_none()
}

/// Why `what` cannot be taken over. Adopting changes nothing, so that is any of `differences`, and ill health.
pub fn obstacle<O>(what: &str, health: &Health<O>, differences: &[Difference]) -> Option<ProviderError> {
    let unwell = |reason: &str| {
        let message =
            format!("{what} is not healthy, so it is not adopted: {reason}; fix it, or remove it from the spec");
        Some(ProviderError::blocked("NotHealthy", message))
    };
    match health {
        Health::Busy(reason) => Some(ProviderError::wait(reason)),
        Health::Starting(reason) => unwell(reason),
        Health::Broken(failure) | Health::CreateFailed(failure) => unwell(&failure.message),
        Health::Ready(_) if differences.is_empty() => None,
        Health::Ready(_) => {
            let told = differences.iter().map(|it| format!("{} is {}, not {}", it.field, it.actual, it.wanted));
            let told = told.collect::<Vec<_>>().join("; ");
            Some(ProviderError::blocked(
                "NotAsDescribed",
                format!("{what} differs from the spec, so it is not adopted: {told}; change the spec to match it"),
            ))
        }
    }
}

/// Fails on an [`obstacle`]. A trial goes on, as its caller validates all parts together.
pub fn take_over<O>(cx: &Context, what: &str, health: &Health<O>, differences: &[Difference]) -> Result<()> {
    if let Some(failure) = obstacle(what, health, differences).filter(|_| !cx.is_trial()) {
        return Err(failure);
    }
    // It has users, so it must never be taken for a failed create and made again.
    cx.entry().record(Event::Adopted);
    Ok(())
}

/// For the create of a cluster that was to be adopted: there is none to take over, and none must be made.
pub fn refuse_to_create(cx: &Context, what: &str) -> Result<()> {
    if is_open(cx) {
        Err(ProviderError::blocked(
            "NothingToAdopt",
            format!("{what} does not exist, so it cannot be adopted; check its name and location in the spec"),
        ))
    } else {
        Ok(())
    }
}

/// Drops nulls and empty maps and lists, which in a spec mean the same as nothing. `keep` names the exceptions.
pub fn tidied(value: Value, keep: &[&str]) -> Value {
    let Value::Object(fields) = value else { return value };
    let is_empty =
        |value: &Value| value.is_null() || *value == serde_json::json!({}) || *value == serde_json::json!([]);
    let tidy = fields.into_iter().map(|(name, field)| {
        let field = if keep.contains(&name.as_str()) { field } else { tidied(field, keep) };
        (name, field)
    });
    tidy.filter(|(name, field)| keep.contains(&name.as_str()) || !is_empty(field)).collect()
}
