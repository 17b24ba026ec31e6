//! Cloud accounts, and the teams that may use them.

use meshwright_spec::{Cloud, ClusterSpec, ValidationError};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{ALL_TEAMS, check_team, require_form};
use crate::settings::Settings;

/// The account that stands for the SDKs' own credential chains.
pub const DEFAULT_ACCOUNT: &str = "default";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    teams: Vec<String>,
    pub aws: Option<AwsRole>,
    pub google: Option<GoogleServiceAccount>,
}

/// A role that the service's own identity assumes.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AwsRole {
    pub role_arn: String,
    pub external_id: Option<SecretString>,
}

/// A service account that the service's own identity impersonates.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GoogleServiceAccount {
    pub service_account: String,
}

impl Account {
    pub(super) fn check(&self, name: &str) -> Result<(), String> {
        self.teams.iter().try_for_each(|team| check_team("teams", team))?;
        if let Some(AwsRole { role_arn, external_id }) = &self.aws {
            let form = r"arn:aws[a-z-]*:iam::\d{12}:role/[!-~]+";
            require_form(role_arn, form, "aws.role_arn must be like arn:aws:iam::ACCOUNT:role/NAME")?;
            let problem = "aws.external_id must be 2 to 1224 letters, digits and _+=,.@:/-";
            external_id.iter().try_for_each(|id| require_form(id.expose_secret(), r"[\w+=,.@:/-]{2,1224}", problem))?;
        }
        if let Some(GoogleServiceAccount { service_account }) = &self.google {
            let problem = "google.service_account must be like NAME@PROJECT.iam.gserviceaccount.com";
            require_form(service_account, r"[\w.-]+@[a-z0-9.-]+\.gserviceaccount\.com", problem)?;
        }
        match (name == DEFAULT_ACCOUNT, self.aws.is_some() || self.google.is_some()) {
            (true, true) => Err("is the service's own credentials, and takes only teams".to_owned()),
            (false, false) => Err("needs aws, google or both".to_owned()),
            _ => Ok(()),
        }
    }
}

impl Settings {
    /// The accounts that `team` may use, or all of them, each with its clouds.
    pub fn accounts_of<'a>(&'a self, team: Option<&'a str>) -> impl Iterator<Item = (&'a str, Vec<Cloud>)> {
        let named = self.config.accounts.keys().map(String::as_str).filter(|name| *name != DEFAULT_ACCOUNT);
        let names = [DEFAULT_ACCOUNT].into_iter().chain(named);
        names
            .filter(move |name| team.is_none_or(|team| self.is_open(name, team)))
            .map(|name| (name, Cloud::ALL.into_iter().filter(|cloud| self.serves(name, *cloud)).collect()))
    }

    fn teams_of(&self, account: &str) -> &[String] {
        match self.config.accounts.get(account) {
            Some(account) => &account.teams,
            None if account == DEFAULT_ACCOUNT => &self.default_account_teams,
            None => &[],
        }
    }

    pub fn is_open(&self, account: &str, team: &str) -> bool {
        self.teams_of(account).iter().any(|listed| listed == team || listed == ALL_TEAMS)
    }

    pub fn is_only_for(&self, account: &str, team: &str) -> bool {
        self.teams_of(account) == [team]
    }

    fn serves(&self, name: &str, cloud: Cloud) -> bool {
        name == DEFAULT_ACCOUNT
            || self.config.accounts.get(name).is_some_and(|account| match cloud {
                Cloud::Aws => account.aws.is_some(),
                Cloud::Google => account.google.is_some(),
            })
    }

    /// Why `team` cannot use `account` in `cloud`. The words are the same for an account that does not exist.
    pub fn objection_to_account(&self, team: &str, account: &str, cloud: Cloud) -> Option<String> {
        if self.is_open(account, team) && self.serves(account, cloud) {
            return None;
        }
        let usable = self.accounts_of(Some(team)).filter(|(_, clouds)| clouds.contains(&cloud));
        let usable = usable.map(|(name, _)| name).collect::<Vec<_>>().join(", ");
        let usable = if usable.is_empty() { "none" } else { &usable };
        Some(format!("no {cloud} account named {account} is open to the team {team}; available: {usable}"))
    }

    /// The same for the account of a cluster. An external one has none.
    pub fn account_fault(&self, team: &str, spec: &ClusterSpec) -> Option<ValidationError> {
        let cloud = spec.platform.cloud()?;
        Some(ValidationError::new("spec.account", self.objection_to_account(team, &spec.account, cloud)?))
    }
}
