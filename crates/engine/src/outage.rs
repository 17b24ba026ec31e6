//! Waits out failures that may pass.

use std::time::Duration;

use chrono::{DateTime, Utc};
use meshwright_core::job::Outage;
use meshwright_core::settings::Settings;
use meshwright_provider::ProviderError;
use meshwright_store::steps::Claim;
use meshwright_store::transitions::Transition;

use crate::step::jittered;

/// In poll intervals, so three minutes by default.
const LONGEST_PAUSE_POLLS: u32 = 36;
/// Holds whatever the poll interval is.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// For how many poll intervals calls must fail before that is announced: a minute by default.
const POLLS_UNTIL_LASTING: u32 = 12;

/// What becomes of a step whose call has failed at `now`, in the outage that it was in `before` or in a new one.
pub fn wait_out(
    settings: &Settings,
    before: Option<&Outage>,
    now: DateTime<Utc>,
    failure: ProviderError,
) -> Transition {
    let paused = Duration::from_millis(before.map_or(0, |outage| outage.paused_ms));
    if paused >= settings.outage_timeout {
        let limit = humantime::format_duration(settings.outage_timeout);
        let message = format!("gave up after an outage of {limit}: {}", failure.message);
        return Transition::GaveUp(ProviderError { message, ..failure }.into());
    }
    // Half of the time so far, so that the end of a short outage is noticed soon.
    let longest = (settings.poll_interval * LONGEST_PAUSE_POLLS).min(LONGEST_PAUSE);
    let pause = jittered((paused / 2).max(settings.poll_interval / 5).min(longest));
    let since = before.map_or(now, |outage| outage.since);
    let outage = Outage {
        since,
        last_failed_at: now,
        paused_ms: u64::try_from((paused + pause).as_micros().div_ceil(1000)).unwrap_or(u64::MAX),
        is_lasting: now >= since + settings.poll_interval * POLLS_UNTIL_LASTING,
        // PostgreSQL cannot store NUL, and the text comes from outside.
        code: failure.code.replace('\0', ""),
        message: failure.message.replace('\0', ""),
    };
    Transition::Outage { reason: format!("waiting out an outage: {failure}"), outage, pause }
}

/// Whether a wait belongs to the step's outage. After a write that went unanswered, the step lets the settle time pass
/// before it calls again, which says nothing of whether the cloud is back.
pub fn is_settling(settings: &Settings, claim: &Claim) -> bool {
    claim.outage.as_ref().is_some_and(|outage| claim.claimed_at < outage.last_failed_at + settings.settle_time)
}

#[cfg(test)]
mod tests {
    use meshwright_provider::Class;

    use super::*;

    #[test]
    fn by_default_pauses_grow_to_three_minutes_and_go_on_for_a_day() {
        let (settings, start) = (Settings::for_tests(), Utc::now());
        let (mut now, mut before, mut pauses) = (start, None, Vec::new());
        let error = loop {
            let failure = ProviderError::new(Class::Transient, "Unavailable", "try later").in_outage();
            match wait_out(&settings, before.as_ref(), now, failure) {
                Transition::Outage { outage, pause, .. } => {
                    assert_eq!(outage.is_lasting, now >= start + Duration::from_mins(1));
                    (now, before) = (now + pause, Some(outage));
                    pauses.push(pause);
                }
                Transition::GaveUp(error) => break error,
                other => panic!("{other:?}"),
            }
        };
        assert_eq!(error.message, "gave up after an outage of 1day: try later");
        assert!(error.retryable);
        assert!(now >= start + Duration::from_hours(24) - Duration::from_secs(1));
        assert!(pauses[0] <= Duration::from_secs(1) && pauses[0] < pauses[5] && pauses[5] < pauses[10]);
        let capped = &pauses[30..];
        assert!(capped.iter().all(|pause| (Duration::from_mins(2)..=Duration::from_mins(3)).contains(pause)));
        assert!(capped.iter().any(|pause| *pause != capped[0]), "they have no jitter");
    }
}
