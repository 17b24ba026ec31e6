//! The OpenID Connect issuers whose tokens are accepted, and the rules that give those a team and a role.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use meshwright_spec::NAME;
use serde::Deserialize;
use serde_json::Value;
use url::{Host, Url};

use crate::caller::Role;

/// By name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Issuer>")]
pub struct Issuers(pub BTreeMap<String, Issuer>);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    /// Kept as it was written, since a token's `iss` must be the very same text.
    pub url: String,
    pub audience: String,
    /// The claim that names the caller.
    #[serde(default = "subject")]
    pub actor: String,
    /// How long the issuer's keys are used before they are fetched again.
    #[serde(default = "ten_minutes", with = "humantime_serde")]
    pub refresh: Duration,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// What each of these claims must be. A final `*` stands for any text.
    claims: BTreeMap<String, String>,
    pub team: String,
    pub role: Role,
    #[serde(default)]
    pub trusted: bool,
}

fn subject() -> String {
    "sub".to_owned()
}

fn ten_minutes() -> Duration {
    Duration::from_mins(10)
}

impl TryFrom<BTreeMap<String, Issuer>> for Issuers {
    type Error = String;

    fn try_from(issuers: BTreeMap<String, Issuer>) -> Result<Self, String> {
        let mut urls = BTreeSet::new();
        for (name, issuer) in &issuers {
            let flaw = if !NAME.matches(name) {
                Some(format!("its name must be {}", NAME.description))
            } else if !urls.insert(&issuer.url) {
                Some("another issuer has the same url".to_owned())
            } else {
                issuer.flaw()
            };
            if let Some(flaw) = flaw {
                return Err(format!("issuers.{name}: {flaw}"));
            }
        }
        Ok(Self(issuers))
    }
}

impl Issuer {
    fn flaw(&self) -> Option<String> {
        let is_safe = |url: Url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url));
        if !Url::parse(&self.url).is_ok_and(is_safe) {
            return Some("url must start with https://, unless it is on loopback".to_owned());
        }
        if self.audience.is_empty() {
            return Some("audience must not be empty".to_owned());
        }
        if self.refresh < Duration::from_secs(1) {
            return Some("refresh must be 1s or more".to_owned());
        }
        self.rules.iter().zip(1..).find_map(|(rule, number)| Some(format!("rule {number} {}", rule.flaw()?)))
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

impl Rule {
    fn flaw(&self) -> Option<String> {
        // Anyone can have GitHub or GitLab sign a token for any audience.
        let narrows = |(name, wanted): (&String, &String)| wanted != "*" && !["iss", "aud"].contains(&name.as_str());
        if !self.claims.iter().any(narrows) {
            return Some("must name a claim and its value, or it would admit everyone whom the issuer serves".into());
        }
        if self.claims.values().any(|wanted| wanted.strip_suffix('*').unwrap_or(wanted).contains('*')) {
            return Some("may have * only at the end of a value".to_owned());
        }
        (!NAME.matches(&self.team)).then(|| format!("must have a team of {}", NAME.description))
    }

    pub fn admits(&self, claims: &Value) -> bool {
        self.claims.iter().all(|(name, wanted)| claim(claims, name).is_some_and(|found| fits(found, wanted)))
    }
}

/// A name that starts with `/` is a JSON pointer, for claims inside others.
pub fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    if name.starts_with('/') { claims.pointer(name) } else { claims.get(name) }
}

fn fits(found: &Value, wanted: &str) -> bool {
    match found {
        Value::String(text) => wanted.strip_suffix('*').map_or(text == wanted, |start| text.starts_with(start)),
        Value::Array(items) => items.iter().any(|item| fits(item, wanted)),
        Value::Bool(_) | Value::Number(_) => fits(&found.to_string().into(), wanted),
        Value::Null | Value::Object(_) => false,
    }
}
