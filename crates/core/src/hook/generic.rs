//! Events from any sender, in the payload form that Standard Webhooks recommends.

use chrono::{DateTime, TimeDelta, Utc};
use meshwright_spec::ValidationError;
use serde::Deserialize;

use super::{Action, Event, Facts, Ignored, Reading, json};

const LONGEST_ID: usize = 12;
/// An event from further ahead would make all the real ones that follow look out of date.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(5);

#[derive(Deserialize)]
struct Heading {
    r#type: String,
}

#[derive(Deserialize)]
struct Payload {
    timestamp: DateTime<Utc>,
    data: Facts,
}

pub(super) fn read(body: &[u8]) -> Result<Reading, ValidationError> {
    let action = match json::<Heading>(body)?.r#type.as_str() {
        // The sender has no other word for a reopening.
        "environment.open" => Action::Reopen,
        "environment.close" => Action::Close,
        _ => return Ok(Err(Ignored("the type is neither environment.open nor environment.close"))),
    };
    let Payload { timestamp, data } = json(body)?;
    let is_legal = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    if !(1..=LONGEST_ID).contains(&data.id.len()) || !data.id.bytes().all(is_legal) {
        return Err(ValidationError::new("data.id", format!("must be 1 to {LONGEST_ID} lowercase letters and digits")));
    }
    if timestamp > Utc::now() + CLOCK_SKEW || timestamp < DateTime::UNIX_EPOCH {
        return Err(ValidationError::new("timestamp", "must be the time of the event, and not in the future"));
    }
    Ok(Ok(Event { action, at: timestamp, facts: data }))
}
