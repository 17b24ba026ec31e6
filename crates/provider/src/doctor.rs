//! What the clouds' checks of an account have in common.

use std::time::Duration;

use meshwright_core::doctor::{Check, Status};

use crate::{Class, ProviderError, Result};

/// At most two look-ups follow each other, so a report comes before the CLI's 90 seconds are over.
const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(40);

/// The checks of one cloud.
pub struct Section {
    /// `None` if the service cannot sign in, which the only check then says.
    pub identity: Option<String>,
    pub checks: Vec<Check>,
}

impl Section {
    pub fn not_signed_in(name: &str, failure: &ProviderError, remedy: &str) -> Self {
        let check = Check::new(name, Status::Failed, format!("cannot sign in: {failure}")).with_remedy(remedy);
        Self { identity: None, checks: vec![check] }
    }
}

/// Gives up on a look-up that hangs, as one does behind a firewall that drops packets.
pub async fn in_time<T>(look_up: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(LOOK_UP_TIMEOUT, Box::pin(look_up)).await.unwrap_or_else(|_| {
        let message = format!("no answer within {}", humantime::format_duration(LOOK_UP_TIMEOUT));
        Err(ProviderError::new(Class::Transient, "NoAnswer", message))
    })
}

/// A quota that is used up stops only the specs that draw on it, which preflight finds.
pub fn quota_check(name: String, what: &str, used: u64, limit: u64, remedy: String) -> Check {
    let message = format!("{what}: {used} of {limit} in use");
    if used < limit {
        Check::new(name, Status::Ok, message)
    } else {
        Check::new(name, Status::Warning, format!("{message}, so none is left")).with_remedy(remedy)
    }
}

/// The look-up failed, which says nothing about what it was to find. `if_refused` says how to allow it.
pub fn skipped(name: impl Into<String>, failure: &ProviderError, if_refused: &str) -> Check {
    let check = Check::new(name, Status::Warning, format!("not checked, as the look-up failed: {failure}"));
    if failure.class == Class::Blocked { check.with_remedy(if_refused) } else { check }
}
