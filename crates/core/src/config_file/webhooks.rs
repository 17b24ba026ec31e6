//! Webhook endpoints: where events go.

use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use meshwright_spec::HumanDuration;
use serde::Deserialize;
use url::Url;

use super::{ALL_TEAMS, check_team};
use crate::notification::EventType;
use crate::notification::signature::SigningKey;

/// The schedule that Standard Webhooks suggests: a little over three days in all.
const RETRY_SECONDS: [u64; 9] = [5, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400];
const LONGEST_PAUSE: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Deserialize)]
#[serde(try_from = "Written")]
pub struct Endpoint {
    /// Its path and query may be secrets.
    pub url: Url,
    /// Each signs every request, so that a receiver can move from one to the next.
    pub keys: Vec<SigningKey>,
    /// The one team whose events it gets, or `None` for all teams.
    pub team: Option<String>,
    pub types: Vec<EventType>,
    /// The pause after each failed attempt but the last.
    pub retries: Vec<Duration>,
    /// Exceptions to the address guard, for this endpoint alone.
    pub allow_networks: Vec<IpNet>,
}

impl Endpoint {
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.origin())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    url: String,
    secret_file: PathBuf,
    team: String,
    events: Option<Vec<String>>,
    retries: Option<Vec<HumanDuration>>,
    #[serde(default)]
    allow_networks: Vec<IpNet>,
}

impl TryFrom<Written> for Endpoint {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        check_team("team", &written.team)?;
        let url = Url::parse(&written.url).ok().filter(|url| matches!(url.scheme(), "https" | "http"));
        let retries: Vec<_> = match written.retries {
            Some(pauses) => pauses.into_iter().map(|pause| pause.0).collect(),
            None => RETRY_SECONDS.map(Duration::from_secs).into(),
        };
        if retries.iter().any(|pause| *pause > LONGEST_PAUSE) {
            return Err("retries must each be 7d at most".to_owned());
        }
        Ok(Self {
            url: url.ok_or("url must be an https:// or http:// address")?,
            keys: keys(&written.secret_file)
                .map_err(|it| format!("secret_file {}: {it}", written.secret_file.display()))?,
            team: Some(written.team).filter(|team| team != ALL_TEAMS),
            types: written.events.as_deref().map_or_else(|| Ok(EventType::ALL.into()), types)?,
            retries,
            allow_networks: written.allow_networks,
        })
    }
}

fn keys(file: &std::path::Path) -> Result<Vec<SigningKey>, String> {
    let text = std::fs::read_to_string(file).map_err(|error| error.to_string())?;
    let keys: Result<Vec<_>, _> = text.split_whitespace().map(|key| SigningKey::parse(&key.into())).collect();
    Some(keys.map_err(|error| error.to_string())?).filter(|keys| !keys.is_empty()).ok_or_else(|| "is empty".to_owned())
}

/// A pattern is a type, or a family such as `job.*`.
fn types(patterns: &[String]) -> Result<Vec<EventType>, String> {
    let fits = |pattern: &str, kind: EventType| match pattern.strip_suffix('*') {
        Some(start) => kind.name().starts_with(start),
        None => kind.name() == pattern,
    };
    if let Some(idle) = patterns.iter().find(|pattern| !EventType::ALL.iter().any(|kind| fits(pattern, *kind))) {
        return Err(format!(
            "events: {idle} matches no event type; allowed: {}",
            EventType::ALL.map(EventType::name).join(", ")
        ));
    }
    Ok(EventType::ALL.into_iter().filter(|kind| patterns.iter().any(|pattern| fits(pattern, *kind))).collect())
}
