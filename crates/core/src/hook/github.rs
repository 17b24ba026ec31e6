//! GitHub's `pull_request` events.

use aws_lc_rs::hmac;
use chrono::{DateTime, Utc};
use http::HeaderMap;
use meshwright_spec::{HookSpec, ValidationError};
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::form_urlencoded;

use super::{Action, Event, Facts, Ignored, Reading, json, screen};

/// Events of other types share these fields, and no more.
#[derive(Deserialize)]
struct Heading {
    action: Option<String>,
    /// Reviews and comments have a `pull_request` too, but no number beside it.
    number: Option<IgnoredAny>,
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Payload {
    pull_request: PullRequest,
    repository: Repository,
}

#[derive(Deserialize)]
struct PullRequest {
    number: u64,
    state: String,
    updated_at: DateTime<Utc>,
    head: Head,
}

#[derive(Deserialize)]
struct Head {
    r#ref: String,
    sha: String,
    /// Null once a fork has been deleted.
    repo: Option<Repository>,
}

#[derive(Deserialize)]
struct Repository {
    id: u64,
    full_name: String,
}

pub(super) fn is_signed(secret: &str, headers: &HeaderMap, body: &[u8]) -> bool {
    let header = headers.get("x-hub-signature-256").and_then(|header| header.to_str().ok());
    let signature = header.and_then(|header| hex::decode(header.strip_prefix("sha256=")?).ok());
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    signature.is_some_and(|signature| hmac::verify(&key, body, &signature).is_ok())
}

pub(super) fn read(hook: &HookSpec, body: &[u8]) -> Result<Reading, ValidationError> {
    // A new webhook sends its JSON inside a form unless it is told otherwise.
    let field = body.starts_with(b"payload=").then(|| form_urlencoded::parse(body).next()).flatten();
    let body = field.as_ref().map_or(body, |(_, payload)| payload.as_bytes());

    let heading: Heading = json(body)?;
    if heading.number.is_none() || heading.pull_request.is_none() {
        return Ok(Err(Ignored("this is not a pull request event")));
    }
    let action = match heading.action.as_deref() {
        Some("opened" | "synchronize") => Action::Move,
        Some("reopened") => Action::Reopen,
        Some("closed") => Action::Close,
        _ => return Ok(Err(Ignored("the pull request was not opened, reopened, pushed to or closed"))),
    };
    let Payload { pull_request: PullRequest { number, state, updated_at, head }, repository } = json(body)?;
    // Not `head.repo.fork`, which is true as well of a branch within a repository that is itself a fork.
    let is_fork = head.repo.is_none_or(|source| source.id != repository.id);
    let event = Event {
        action: if state == "open" { action } else { Action::Close },
        at: updated_at,
        facts: Facts { id: format!("pr{number}"), branch: Some(head.r#ref), commit: Some(head.sha) },
    };
    Ok(screen(hook, &repository.full_name, is_fork, event))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_signature_of_githubs_documentation_verifies() {
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let mut headers = HeaderMap::new();
        headers.insert("x-hub-signature-256", signature.parse().unwrap());
        assert!(is_signed("It's a Secret to Everybody", &headers, b"Hello, World!"));
        assert!(!is_signed("It's a Secret to Everybody", &headers, b"Hello, World?"));
    }
}
