//! The configured webhook endpoints, and the log of what was sent to them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use meshwright_core::caller::Caller;
use meshwright_core::config_file::webhooks::Endpoint;
use meshwright_core::id::EventId;
use meshwright_store::outbox;
use meshwright_store::outbox::{Delivery, DeliveryState};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Both, NoParameters, Parameters, Segment};
use super::model::Answer;
use super::page::{Labels, Page, Paging, Window};
use super::problem::{Code, Problem, Result};
use super::{App, page};

/// An endpoint from the service's configuration.
#[derive(Serialize, ToSchema)]
pub struct Webhook {
    /// Its name in the configuration.
    name: String,
    /// Its scheme, host and port. The rest of its address may be a secret.
    #[schema(examples("https://chat.example.org"))]
    origin: String,
    /// The team whose events it gets. Null for all teams.
    team: Option<String>,
    /// The types of event that it gets.
    events: Vec<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct OfEndpoint {
    /// The endpoint's name in the configuration.
    name: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct OfDelivery {
    /// The endpoint's name in the configuration.
    name: String,
    /// The delivery's id.
    id: EventId,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogParameters {
    /// Only deliveries in this state.
    state: Option<DeliveryState>,
}

/// List webhook endpoints
///
/// A team sees its own. Those for all teams are for admins to see.
#[utoipa::path(
    get, path = "/v1/webhooks", operation_id = "listWebhooks", tag = "Webhooks", params(Paging),
    responses((status = 200, description = "One page, by name.", body = ref("#/components/schemas/WebhookList"))),
)]
pub async fn list_webhooks(
    State(app): State<App>,
    caller: Caller,
    Parameters(paging): Parameters<Paging>,
) -> Result<Json<Page<Webhook>>> {
    let seen = app.services.settings.config.webhooks.iter().filter(|(_, endpoint)| sees(&caller, endpoint));
    let webhooks = seen.map(|(name, endpoint)| Webhook {
        name: name.clone(),
        origin: endpoint.origin(),
        team: endpoint.team.clone(),
        events: endpoint.types.iter().map(|kind| kind.name().to_owned()).collect(),
    });
    Ok(Json(paging.page(webhooks.collect(), |webhook| webhook.name.clone())?))
}

/// List an endpoint's deliveries
///
/// Each is one event, with its body and the attempts to send it.
#[utoipa::path(
    get, path = "/v1/webhooks/{name}/deliveries", operation_id = "listDeliveries", tag = "Webhooks",
    params(OfEndpoint, LogParameters, Window),
    responses(
        (status = 200, description = "One page, the newest first.", body = ref("#/components/schemas/DeliveryList")),
        (status = 404, description = "There is no such endpoint."),
    ),
)]
pub async fn list_deliveries(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<OfEndpoint>,
    Both(asked, window): Both<LogParameters, Window>,
) -> Result<Json<Page<Delivery>>> {
    require_endpoint(&app, &caller, &path.name)?;
    let selection = page::selection(&caller, Labels::default(), window.limit);
    let found = outbox::list(app.pool(), &path.name, asked.state, window.after()?, &selection).await?;
    Ok(Json(Page::cut(found, window.limit, |delivery| delivery.position.to_string())))
}

/// Send a delivery again
///
/// It keeps its id and its body, and starts its retries anew.
#[utoipa::path(
    post, path = "/v1/webhooks/{name}/deliveries/{id}/retry", operation_id = "retryDelivery", tag = "Webhooks",
    params(OfDelivery),
    responses(
        (status = 202, description = "It is pending.", body = Delivery),
        (status = 404, description = "There is no such endpoint or delivery."),
    ),
)]
pub async fn retry_delivery(
    State(app): State<App>,
    caller: Caller,
    Segment(OfDelivery { name, id }): Segment<OfDelivery>,
    _: NoParameters,
) -> Result<Answer<Delivery>> {
    require_endpoint(&app, &caller, &name)?;
    let delivery = outbox::resend(app.pool(), &name, id, caller.confined_to()).await?;
    let missing = || Problem::new(Code::NotFound, format!("the endpoint {name} has no delivery {id}"));
    Ok((StatusCode::ACCEPTED, Json(delivery.ok_or_else(missing)?)))
}

fn sees(caller: &Caller, endpoint: &Endpoint) -> bool {
    caller.confined_to().is_none_or(|own| endpoint.team.as_deref() == Some(own))
}

fn require_endpoint(app: &App, caller: &Caller, name: &str) -> Result<()> {
    let found = app.services.settings.config.webhooks.get(name).filter(|endpoint| sees(caller, endpoint));
    found.map(drop).ok_or_else(|| Problem::new(Code::NotFound, format!("there is no webhook endpoint named {name}")))
}
