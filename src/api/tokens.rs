//! Making, listing, revoking and confirming tokens.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use meshwright_core::audit::Target;
use meshwright_core::caller::{Caller, Role};
use meshwright_core::crypto;
use meshwright_core::id::TokenId;
use meshwright_spec::{HumanDuration, NAME, ValidationError};
use meshwright_store::tokens::{NewToken, Token, TokenState};
use meshwright_store::{StoreError, tokens};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::App;
use super::extract::{Both, NoParameters, Payload, Segment};
use super::page::{Page, Window};
use super::problem::{Code, Problem, Result};
use super::trail::Trail;
use crate::admission::AdmissionError;

const DEFAULT_TTL: Duration = Duration::from_hours(90 * 24);
const MAX_TTL_DAYS: u64 = 3650;
const CONFIGURED: &str =
    "this token comes from the service's configuration; start the service with another to replace it";

/// The token to create.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
pub struct TokenRequest {
    /// What the audit log calls its holder. Its successor may have the same name.
    #[schema(examples("shop-ci"))]
    name: String,
    /// Default: the caller's.
    team: Option<String>,
    role: Role,
    /// How long it lasts, from 1s to 3650d. Default: 90d.
    ttl: Option<HumanDuration>,
    /// Whether it may name the person that it acts for, with `onBehalfOf`. Default: false.
    #[serde(default)]
    trusted: bool,
}

/// A token as it is shown once.
#[derive(Serialize, ToSchema)]
pub struct IssuedToken {
    #[serde(flatten)]
    about: Token,
    /// What to send after `Bearer`. The service keeps only its digest.
    token: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct OfToken {
    /// The token's id.
    id: TokenId,
}

/// Create a token
///
/// The answer shows it once. The service keeps only its digest.
#[utoipa::path(
    post, path = "/v1/tokens", operation_id = "createToken", tag = "Access", request_body = TokenRequest,
    responses(
        (status = 201, description = "The token. No other answer holds it.", body = IssuedToken),
        (status = 422, description = "The request is invalid."),
    ),
)]
pub async fn create_token(
    State(app): State<App>,
    caller: Caller,
    trail: Trail,
    _: NoParameters,
    body: Payload,
) -> Result<impl IntoResponse> {
    let wanted = read_request(&caller, &body)?;
    trail.note("token", &wanted);
    let secret = crypto::generate_token().map_err(Problem::internal)?;
    let about = tokens::insert(app.pool(), &wanted, &secret, &caller.name).await?;
    trail.concerns(Target::new("Token", about.id.to_string()));
    let issued = IssuedToken { about, token: secret.expose_secret().to_owned() };
    Ok((StatusCode::CREATED, [(CACHE_CONTROL, "no-store")], Json(issued)))
}

fn read_request(caller: &Caller, body: &Payload) -> Result<NewToken, AdmissionError> {
    let example = r#"{"name": "ci", "team": "shop", "role": "operator"}"#;
    let TokenRequest { name, team, role, ttl, trusted } = body.json(example)?;
    let team = team.unwrap_or_else(|| caller.team.clone());
    let ttl = ttl.unwrap_or(HumanDuration(DEFAULT_TTL));

    let misnamed = [("name", &name), ("team", &team)].into_iter().filter(|(_, text)| !NAME.matches(text));
    let mut faults: Vec<_> =
        misnamed.map(|(field, _)| ValidationError::new(field, format!("must be {}", NAME.description))).collect();
    if !(Duration::from_secs(1)..=Duration::from_hours(MAX_TTL_DAYS * 24)).contains(&ttl.0) {
        faults.push(ValidationError::new("ttl", format!("must be from 1s to {MAX_TTL_DAYS}d")));
    }
    AdmissionError::if_any(faults)?;
    Ok(NewToken { name, team, role, trusted, ttl })
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TokenParameters {
    /// Only tokens of this team.
    team: Option<String>,
    /// Only tokens in this state.
    #[param(inline)]
    state: Option<TokenState>,
}

/// List tokens
///
/// Those that have expired or been revoked stay for as long as the audit records of their use.
#[utoipa::path(
    get, path = "/v1/tokens", operation_id = "listTokens", tag = "Access", params(TokenParameters, Window),
    responses((status = 200, description = "One page, oldest first.", body = ref("#/components/schemas/TokenList"))),
)]
pub async fn list_tokens(
    State(app): State<App>,
    Both(asked, window): Both<TokenParameters, Window>,
) -> Result<Json<Page<Token>>> {
    let found =
        tokens::list(app.pool(), asked.team.as_deref(), asked.state, window.after()?, window.limit.rows()).await?;
    Ok(Json(Page::cut(found, window.limit, |token| token.id.to_string())))
}

/// Read a token's details
///
/// Its holder, its rights and whether it is still accepted.
#[utoipa::path(
    get, path = "/v1/tokens/{id}", operation_id = "getToken", tag = "Access", params(OfToken),
    responses(
        (status = 200, description = "All but the token itself.", body = Token),
        (status = 404, description = "There is no such token."),
    ),
)]
pub async fn get_token(
    State(app): State<App>,
    Segment(path): Segment<OfToken>,
    _: NoParameters,
) -> Result<Json<Token>> {
    Ok(Json(find(&app, path.id).await?))
}

/// Revoke a token
///
/// Every replica refuses it from its next request on.
#[utoipa::path(
    delete, path = "/v1/tokens/{id}", operation_id = "revokeToken", tag = "Access", params(OfToken),
    responses(
        (status = 200, description = "It is revoked.", body = Token),
        (status = 404, description = "There is no such token."),
        (status = 409, description = "`protected`: it is the admin token of the service's configuration."),
    ),
)]
pub async fn revoke_token(
    State(app): State<App>,
    Segment(path): Segment<OfToken>,
    _: NoParameters,
) -> Result<Json<Token>> {
    if find(&app, path.id).await?.configured {
        return Err(Problem::new(Code::Protected, CONFIGURED));
    }
    let mut tx = app.pool().begin().await.map_err(StoreError::from)?;
    tokens::lock(&mut tx).await?;
    tokens::revoke(&mut tx, path.id).await?;
    tx.commit().await.map_err(StoreError::from)?;
    // A restore takes the audit record back, but not the log.
    tracing::info!(token = %path.id, "revoked a token");
    // So that this replica remembers the revocation before anyone relies on it.
    app.restores.check().await?;
    Ok(Json(find(&app, path.id).await?))
}

/// Confirm a token
///
/// After a restore of the database, it is accepted again. One that has expired or been revoked stays so.
#[utoipa::path(
    post, path = "/v1/tokens/{id}/confirm", operation_id = "confirmToken", tag = "Access", params(OfToken),
    responses(
        (status = 200, description = "It is active.", body = Token),
        (status = 404, description = "There is no such token."),
        (status = 409, description = "`token-ended`: it has expired or been revoked. `protected`: it is the admin token of another configuration."),
    ),
)]
pub async fn confirm_token(
    State(app): State<App>,
    Segment(path): Segment<OfToken>,
    _: NoParameters,
) -> Result<Json<Token>> {
    // A restore that is noticed only afterwards would undo the confirmation.
    app.restores.check().await?;
    tokens::confirm(app.pool(), Some(path.id)).await?;
    let token = find(&app, path.id).await?;
    match token.state {
        TokenState::Active => Ok(Json(token)),
        TokenState::Unconfirmed if token.configured => Err(Problem::new(Code::Protected, CONFIGURED)),
        TokenState::Unconfirmed => Err(Problem::new(Code::Unavailable, "the database is being restored; try again")),
        TokenState::Expired | TokenState::Revoked => {
            let advice = format!("the token {} has expired or been revoked; make a new one", token.id);
            Err(Problem::new(Code::TokenEnded, advice))
        }
    }
}

/// How many tokens a request concerned.
#[derive(Serialize, ToSchema)]
pub struct TokenCount {
    /// Without those that have expired or been revoked, and without the configured admin token.
    count: i64,
}

/// Confirm all tokens
///
/// Every `unconfirmed` token is accepted again. First revoke those that were revoked after the backup was taken.
#[utoipa::path(
    post, path = "/v1/confirm-tokens", operation_id = "confirmTokens", tag = "Access",
    responses((status = 200, description = "How many were confirmed.", body = TokenCount)),
)]
pub async fn confirm_tokens(State(app): State<App>, trail: Trail, _: NoParameters) -> Result<Json<TokenCount>> {
    app.restores.check().await?;
    let confirmed = tokens::confirm(app.pool(), None).await?;
    for token in &confirmed {
        trail.concerns(Target::new("Token", token.id.to_string()));
    }
    Ok(Json(TokenCount { count: i64::try_from(confirmed.len()).unwrap_or(i64::MAX) }))
}

/// Suspend all tokens
///
/// Every stored token but the configured admin token becomes `unconfirmed`, the caller's too. It is for a restore of
/// the database that the service could not notice.
#[utoipa::path(
    post, path = "/v1/suspend-tokens", operation_id = "suspendTokens", tag = "Access",
    responses((status = 200, description = "How many now wait for confirmation.", body = TokenCount)),
)]
pub async fn suspend_tokens(State(app): State<App>, trail: Trail, _: NoParameters) -> Result<Json<TokenCount>> {
    let count = app.restores.suspend_tokens().await?;
    trail.note("unconfirmed", count);
    Ok(Json(TokenCount { count }))
}

async fn find(app: &App, id: TokenId) -> Result<Token> {
    tokens::get(app.pool(), id).await?.ok_or_else(|| Problem::new(Code::NotFound, format!("there is no token {id}")))
}

/// The caller's identity.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WhoAmI {
    /// The name in the audit log.
    actor: String,
    /// `token/ID` or `issuer/NAME/SUBJECT`.
    credential: String,
    /// The team that the caller acts in.
    team: String,
    role: Role,
    /// The person whom a trusted token named.
    on_behalf_of: Option<String>,
}

/// Read the caller's team and role
///
/// They reflect `asTeam` and `onBehalfOf`.
#[utoipa::path(
    get, path = "/v1/whoami", operation_id = "getCaller", tag = "Access",
    responses((status = 200, description = "The caller.", body = WhoAmI)),
)]
pub async fn get_caller(caller: Caller, _: NoParameters) -> Json<WhoAmI> {
    let Caller { credential, name, team, role, on_behalf_of } = caller;
    Json(WhoAmI { actor: name, credential: credential.to_string(), team, role, on_behalf_of })
}
