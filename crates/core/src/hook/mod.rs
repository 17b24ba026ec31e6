//! The events that hooks receive: who sent one, and what it says. Nothing here does I/O; what becomes of an event is in
//! `admission::environments`.

mod generic;
mod github;
mod gitlab;

use chrono::{DateTime, Utc};
use http::HeaderMap;
use meshwright_spec::{HookSource, HookSpec, ValidationError};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::notification::signature::SigningKey;

const SHORTEST_SECRET: usize = 16;
const LONGEST_FACT: usize = 1000;

/// What happened to a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It was opened, or got new commits.
    Move,
    Reopen,
    Close,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub action: Action,
    /// By the sender's clock, which alone knows the order of events.
    pub at: DateTime<Utc>,
    pub facts: Facts,
}

/// What `${event.NAME}` stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facts {
    /// Tells the hook's environments apart. It has no hyphen, so one's name never runs into another's.
    pub id: String,
    pub branch: Option<String>,
    pub commit: Option<String>,
}

/// A delivery that is sound, and asks for nothing.
#[derive(Debug, PartialEq)]
pub struct Ignored(pub &'static str);

pub type Reading = Result<Event, Ignored>;

/// Why a hook cannot use `secret`, in words that quote none of it.
pub fn unfitness(source: HookSource, secret: &SecretString) -> Option<String> {
    if is_signing_key(source, secret) {
        let problem = "is not whsec_ followed by 24 to 64 bytes in base64";
        return SigningKey::parse(&trimmed(secret).into()).is_err().then(|| problem.to_owned());
    }
    (trimmed(secret).len() < SHORTEST_SECRET).then(|| format!("is shorter than {SHORTEST_SECRET} characters"))
}

/// Whether the sender knows `secret`.
pub fn is_authentic(source: HookSource, secret: &SecretString, headers: &HeaderMap, body: &[u8]) -> bool {
    if is_signing_key(source, secret) {
        let key = SigningKey::parse(&trimmed(secret).into());
        key.is_ok_and(|key| key.verify(headers, body, Utc::now()).is_ok())
    } else if source == HookSource::Github {
        github::is_signed(trimmed(secret), headers, body)
    } else {
        gitlab::has_token(trimmed(secret), headers)
    }
}

/// Reads the body alone, as no signature covers the headers that name an event.
pub fn read(hook: &HookSpec, body: &[u8]) -> Result<Reading, ValidationError> {
    let reading = match hook.source {
        HookSource::Github => github::read(hook, body)?,
        HookSource::Gitlab => gitlab::read(hook, body)?,
        HookSource::Generic => generic::read(body)?,
    };
    if let Ok(Event { facts, .. }) = &reading
        && facts.branch.iter().chain(&facts.commit).any(|text| text.len() > LONGEST_FACT || text.contains('\0'))
    {
        return Err(ValidationError::new(
            "",
            format!("the branch and the commit must each have at most {LONGEST_FACT} bytes and no NUL character"),
        ));
    }
    Ok(reading)
}

/// GitLab signs as Standard Webhooks with a signing token, and sends any other token as it is.
fn is_signing_key(source: HookSource, secret: &SecretString) -> bool {
    source == HookSource::Generic || (source == HookSource::Gitlab && trimmed(secret).starts_with("whsec_"))
}

/// A secret that was written from a file ends in a newline, and the one pasted into the sender's form does not.
fn trimmed(secret: &SecretString) -> &str {
    secret.expose_secret().trim()
}

fn json<T: DeserializeOwned>(body: &[u8]) -> Result<T, ValidationError> {
    serde_json::from_slice(body).map_err(|error| {
        ValidationError::new("", format!("the payload is not a valid event for this hook's source: {error}"))
    })
}

/// Lets a forge's event through if the hook wants it. A close always counts, as the fork may be gone by then, or
/// have been allowed when its environment was made.
fn screen(hook: &HookSpec, repository: &str, is_fork: bool, event: Event) -> Reading {
    if !hook.repository.as_ref().is_some_and(|wanted| wanted.eq_ignore_ascii_case(repository)) {
        Err(Ignored("the event is from another repository than the hook's"))
    } else if is_fork && !hook.allow_forks && event.action != Action::Close {
        Err(Ignored("the pull request comes from a fork, and the hook does not set allowForks"))
    } else {
        Ok(event)
    }
}
