//! Checking a cloud account before any spec exists.

use axum::Json;
use axum::extract::State;
use meshwright_core::caller::Caller;
use meshwright_core::config_file::accounts::DEFAULT_ACCOUNT;
use meshwright_core::doctor::Report;
use meshwright_spec::Cloud;
use serde::Deserialize;
use utoipa::IntoParams;

use super::App;
use super::extract::Parameters;
use super::problem::{Code, Problem, Result};
use crate::doctor;
use crate::doctor::Target;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Place {
    /// A cloud account that is open to the caller's team. Default: `default`.
    #[param(example = "default")]
    account: Option<String>,
    /// The AWS region to check.
    #[param(example = "us-west-2")]
    region: Option<String>,
    /// The id of the Google Cloud project to check.
    #[param(example = "example-project")]
    project: Option<String>,
    /// With `project`: a region or zone whose quotas to check.
    #[param(example = "us-central1")]
    location: Option<String>,
}

impl Place {
    /// They become parts of host names and paths, and of commands that the user is told to run.
    fn check(&self) -> Result<()> {
        for (name, value) in [("region", &self.region), ("project", &self.project), ("location", &self.location)] {
            if !value.as_deref().is_none_or(is_plain) {
                return Err(bad(format!(
                    "{name}: must be lower-case letters, digits and hyphens, with a letter first"
                )));
            }
        }
        if self.location.is_some() && self.project.is_none() {
            return Err(bad("location: applies only to Google Cloud, so project is required too".to_owned()));
        }
        Ok(())
    }
}

fn is_plain(text: &str) -> bool {
    let is_legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    text.len() < 64 && text.starts_with(|c: char| c.is_ascii_lowercase()) && text.chars().all(is_legal)
}

fn bad(detail: String) -> Problem {
    Problem::new(Code::BadRequest, detail)
}

/// Check a cloud account
///
/// Reports the service's identity there, and checks its permissions, APIs, quotas, `helm` and the chart repositories.
/// It changes nothing. With neither `region` nor `project`, it tries each of the account's clouds, AWS in `us-east-1`.
#[utoipa::path(
    get, path = "/v1/doctor", operation_id = "checkAccount", tag = "Clusters", params(Place),
    responses((status = 200, description = "Every check, whether or not it passed.", body = Report)),
)]
pub async fn check_account(
    State(app): State<App>,
    caller: Caller,
    Parameters(place): Parameters<Place>,
) -> Result<Json<Report>> {
    place.check()?;
    let Place { account, region, project, location } = place;
    let account = account.unwrap_or_else(|| DEFAULT_ACCOUNT.to_owned());
    // Another team's account gets the same words as one that does not exist.
    let open = app.services.settings.accounts_of(caller.confined_to()).find(|(name, _)| *name == account);
    let Some((_, clouds)) = open else {
        return Err(bad(
            "account: the caller has no account of that name; GET /v1/accounts lists those that it can use".into(),
        ));
    };
    for (name, value, cloud) in [("region", &region, Cloud::Aws), ("project", &project, Cloud::Google)] {
        if value.is_some() && !clouds.contains(&cloud) {
            return Err(bad(format!("{name}: the account {account} is not configured for that cloud")));
        }
    }
    Ok(Json(doctor::examine(&app.services, &Target { account, clouds, region, project, location }).await))
}
