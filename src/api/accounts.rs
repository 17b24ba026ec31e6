//! The cloud accounts that a caller can name in `spec.account`.

use axum::Json;
use axum::extract::State;
use meshwright_core::caller::Caller;
use meshwright_spec::Cloud;
use serde::Serialize;
use utoipa::ToSchema;

use super::App;
use super::extract::Parameters;
use super::page::{Page, Paging};
use super::problem::Result;

/// A cloud account from the service's configuration.
#[derive(Serialize, ToSchema)]
pub struct Account {
    /// What `spec.account` calls it.
    #[schema(examples("default"))]
    name: String,
    /// Where it can be used.
    clouds: Vec<Cloud>,
}

/// List cloud accounts
///
/// Those that are open to the caller's team. An admin sees all.
#[utoipa::path(
    get, path = "/v1/accounts", operation_id = "listAccounts", tag = "Clusters", params(Paging),
    responses((status = 200, description = "One page, `default` first.", body = ref("#/components/schemas/AccountList"))),
)]
pub async fn list_accounts(
    State(app): State<App>,
    caller: Caller,
    Parameters(paging): Parameters<Paging>,
) -> Result<Json<Page<Account>>> {
    let open = app.services.settings.accounts_of(caller.confined_to());
    let accounts = open.map(|(name, clouds)| Account { name: name.to_owned(), clouds }).collect();
    Ok(Json(paging.page(accounts, |account| account.name.clone())?))
}
