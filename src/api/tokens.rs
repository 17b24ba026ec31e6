//! Making, listing and revoking tokens.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::App;
use super::extract::{Both, NoParameters, Payload, Segment};
use super::page::{Page, Window};
use super::problem::{Code, Problem, Result};
use super::trail::Trail;
use crate::admission::{Caller, Refusal, Role};
use crate::audit::Target;
use crate::crypto;
use crate::id::TokenId;
use crate::spec::{Fault, HumanDuration, NAME};
use crate::store::tokens::{self, NewToken, Token};

const DEFAULT_TTL: Duration = Duration::from_hours(90 * 24);
const MAX_TTL_DAYS: u64 = 3650;

/// The token to make.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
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

/// Make a token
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

fn read_request(caller: &Caller, body: &Payload) -> Result<NewToken, Refusal> {
    let example = r#"{"name": "ci", "team": "shop", "role": "operator"}"#;
    let TokenRequest { name, team, role, ttl, trusted } = body.json(example)?;
    let team = team.unwrap_or_else(|| caller.team.clone());
    let ttl = ttl.unwrap_or(HumanDuration(DEFAULT_TTL));

    let misnamed = [("name", &name), ("team", &team)].into_iter().filter(|(_, text)| !NAME.matches(text));
    let mut faults: Vec<_> =
        misnamed.map(|(field, _)| Fault::new(field, format!("must be {}", NAME.description))).collect();
    if !(Duration::from_secs(1)..=Duration::from_hours(MAX_TTL_DAYS * 24)).contains(&ttl.0) {
        faults.push(Fault::new("ttl", format!("must be from 1s to {MAX_TTL_DAYS}d")));
    }
    Refusal::if_any(faults)?;
    Ok(NewToken { name, team, role, trusted, ttl })
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TokenParameters {
    /// Only tokens of this team.
    team: Option<String>,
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
    let found = tokens::list(app.pool(), asked.team.as_deref(), window.after()?, window.limit.rows()).await?;
    Ok(Json(Page::cut(found, window.limit, |token| token.id.to_string())))
}

/// Read about a token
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
        let advice = "this token comes from the service's configuration; start the service with another to replace it";
        return Err(Problem::new(Code::Protected, advice));
    }
    tokens::revoke(app.pool(), path.id).await?;
    Ok(Json(find(&app, path.id).await?))
}

async fn find(app: &App, id: TokenId) -> Result<Token> {
    tokens::get(app.pool(), id).await?.ok_or_else(|| Problem::new(Code::NotFound, format!("there is no token {id}")))
}

/// Who the service takes the caller for.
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
/// They are as `asTeam` and `onBehalfOf` leave them.
#[utoipa::path(
    get, path = "/v1/whoami", operation_id = "getCaller", tag = "Access",
    responses((status = 200, description = "The caller.", body = WhoAmI)),
)]
pub async fn get_caller(caller: Caller, _: NoParameters) -> Json<WhoAmI> {
    let Caller { credential, name, team, role, on_behalf_of } = caller;
    Json(WhoAmI { actor: name, credential: credential.to_string(), team, role, on_behalf_of })
}
