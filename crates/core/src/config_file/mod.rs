//! The configuration file: settings with too much structure for a flag. It is read and checked once, at start.

pub mod accounts;
pub mod issuers;
pub mod webhooks;

use std::collections::BTreeMap;

use meshwright_spec::NAME;
use serde::Deserialize;

/// Stands for every team, where teams are listed.
const ALL_TEAMS: &str = "*";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigFile {
    #[serde(default)]
    pub issuers: issuers::Issuers,
    #[serde(default)]
    pub accounts: BTreeMap<String, accounts::Account>,
    #[serde(default)]
    pub webhooks: BTreeMap<String, webhooks::Endpoint>,
}

impl ConfigFile {
    /// An empty path means that there is no file.
    pub fn load(path: &str) -> Result<Self, String> {
        if path.is_empty() {
            return Ok(Self::default());
        }
        let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read it: {error}"))?;
        // The parser's own report quotes the line, which may hold a secret.
        let config: Self = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })?;
        if let Some(name) = config.accounts.keys().chain(config.webhooks.keys()).find(|name| !NAME.matches(name)) {
            return Err(format!("the name {name:?} must be {}", NAME.description));
        }
        for (name, account) in &config.accounts {
            account.check(name).map_err(|problem| format!("accounts.{name}: {problem}"))?;
        }
        Ok(config)
    }
}

fn check_team(field: &str, team: &str) -> Result<(), String> {
    let is_valid = team == ALL_TEAMS || NAME.matches(team);
    is_valid.then_some(()).ok_or_else(|| format!("{field}: {team:?} is neither a team's name nor {ALL_TEAMS:?}"))
}

fn require_form(text: &str, pattern: &str, problem: &str) -> Result<(), String> {
    let fits = regex_lite::Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|form| form.is_match(text));
    fits.then_some(()).ok_or_else(|| problem.to_owned())
}
