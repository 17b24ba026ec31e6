//! The search for resources that the database does not know.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::IntoParams;

use super::App;
use super::extract::Parameters;
use super::problem::{Code, Problem, Result};
use crate::orphan_scan;
use crate::orphan_scan::{Extent, OrphanScan};

const MOST_PLACES: usize = 50;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// Only this cloud account.
    #[param(example = "default")]
    account: Option<String>,
    /// Only these AWS regions, with commas between. By default, all that are enabled in an account.
    #[param(value_type = Option<String>, example = "us-west-2,eu-west-1")]
    #[serde(default)]
    regions: Places,
    /// Google projects to search besides those that the database knows of, with commas between.
    #[param(value_type = Option<String>, example = "example-project")]
    #[serde(default)]
    projects: Places,
}

/// They become parts of host names and paths.
#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
struct Places(Vec<String>);

impl TryFrom<String> for Places {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_legal = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        let places: Vec<_> = text.split(',').map(str::to_owned).collect();
        if places.len() <= MOST_PLACES
            && places.iter().all(|it| (1..64).contains(&it.len()) && it.bytes().all(is_legal))
        {
            return Ok(Self(places));
        }
        Err(format!("must be up to {MOST_PLACES} names of lower-case letters, digits and hyphens, with commas between"))
    }
}

/// Find resources that the database does not know
///
/// Searches the clouds for Meshwright's tags, which can take minutes, and changes nothing. It finds what a restored
/// backup has forgotten, what was orphaned, and what another installation owns in the same account.
#[utoipa::path(
    get, path = "/v1/unknown-resources", operation_id = "listUnknownResources", tag = "Clusters", params(Search),
    responses((status = 200, description = "All of them, and where the search went.", body = OrphanScan)),
)]
pub async fn list_unknown_resources(
    State(app): State<App>,
    Parameters(Search { account, regions, projects }): Parameters<Search>,
) -> Result<Json<OrphanScan>> {
    let is_configured = |wanted: &String| app.services.settings.accounts_of(None).any(|(name, _)| name == wanted);
    if !account.as_ref().is_none_or(is_configured) {
        return Err(Problem::new(
            Code::BadRequest,
            "account: there is no account of that name; GET /v1/accounts lists them",
        ));
    }
    let extent = Extent { account, regions: regions.0, projects: projects.0 };
    Ok(Json(orphan_scan::run(&app.services, &extent).await?))
}
