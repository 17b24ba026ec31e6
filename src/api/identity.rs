//! From a bearer token to a [`Caller`].

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, Uri};
use meshwright_core::caller::{Caller, Credential, Role};
use meshwright_core::config_file::issuers::Rule;
use meshwright_spec::NAME;
use meshwright_store::tokens;
use meshwright_store::tokens::{Token, TokenState};
use url::form_urlencoded;

use super::App;
use super::problem::{Code, Problem, Result};
use crate::oidc::{Rejection, Verified};

pub const AS_TEAM: &str = "asTeam";
pub const ON_BEHALF_OF: &str = "onBehalfOf";
const LONGEST_PERSON: usize = 256;

/// Whose token it is.
pub struct Identity {
    pub credential: Credential,
    pub name: String,
    /// The first holds unless the request names a team.
    pub grants: Vec<Grant>,
    /// Why it no longer opens anything. Its use is still recorded under its name.
    pub end: Option<&'static str>,
}

pub struct Grant {
    pub team: String,
    pub role: Role,
    trusted: bool,
}

/// Costs one query by index for a stored token, and none for an issuer's.
pub async fn authenticate(app: &App, headers: &HeaderMap) -> Result<Identity> {
    let header = headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok()?.split_once(' '));
    let Some((_, token)) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Err(Problem::new(Code::Unauthenticated, "send a token, as `Authorization: Bearer TOKEN`"));
    };
    let token = token.trim();
    if let Some(verifier) = app.gate.verifiers.of(token) {
        return verifier.verify(token).await.map(Identity::from).map_err(|rejection| match rejection {
            Rejection::Invalid(_) => Problem::new(Code::Unauthenticated, rejection),
            Rejection::NoKeys => Problem::new(Code::Unavailable, rejection),
        });
    }
    let unknown =
        || Problem::new(Code::Unauthenticated, "the token is unknown, and is not from a configured OIDC issuer");
    let mut found = tokens::authenticate(app.pool(), token).await?.ok_or_else(unknown)?;
    // Either may be the first sign of a restore. The check also lets the configured token in again.
    let awaits_check = found.token.configured && found.token.state == TokenState::Unconfirmed;
    if awaits_check || app.restores.has_seen_later(found.tokens_revoked_at) {
        app.restores.check().await?;
        found = tokens::authenticate(app.pool(), token).await?.ok_or_else(unknown)?;
    }
    Ok(found.token.into())
}

impl From<Token> for Identity {
    fn from(Token { id, name, team, role, trusted, configured, state, .. }: Token) -> Self {
        let end = match state {
            TokenState::Active => None,
            TokenState::Unconfirmed if configured => Some(
                "was the admin token before the database was restored; start a replica with it, or with another, in \
                 MESHWRIGHT_ADMIN_TOKEN",
            ),
            TokenState::Unconfirmed => Some(
                "is from before a restore of the database, which may have undone its revocation; ask an admin to \
                 confirm it with `meshwright token confirm`",
            ),
            TokenState::Expired => Some("has expired"),
            TokenState::Revoked => Some("has been revoked"),
        };
        Self { credential: Credential::Token(id), name, grants: vec![Grant { team, role, trusted }], end }
    }
}

impl From<Verified<'_>> for Identity {
    fn from(Verified { issuer, subject, actor, rules }: Verified<'_>) -> Self {
        let grant = |rule: &Rule| Grant { team: rule.team.clone(), role: rule.role, trusted: rule.trusted };
        Self {
            credential: Credential::Issued { issuer: issuer.to_owned(), subject },
            name: format!("{issuer}:{actor}"),
            grants: rules.into_iter().map(grant).collect(),
            end: None,
        }
    }
}

impl Identity {
    pub fn caller(self, Acting { team, person }: Acting) -> Result<Caller> {
        let forbidden = |why: &str| Problem::new(Code::Forbidden, why);
        let first = self
            .grants
            .first()
            .ok_or_else(|| forbidden("the token matches none of the rules that are configured for its issuer"))?;
        let (team, role, trusted) = match team {
            None => (first.team.clone(), first.role, first.trusted),
            Some(team) => {
                let grant = self.grants.iter().find(|grant| grant.role == Role::Admin || grant.team == team);
                let grant = grant.ok_or_else(|| forbidden("asTeam names a team that the token does not belong to"))?;
                (team, grant.role.min(Role::Operator), grant.trusted)
            }
        };
        if person.is_some() && !trusted {
            return Err(forbidden("onBehalfOf needs a trusted token"));
        }
        Ok(Caller { credential: self.credential, name: self.name, team, role, on_behalf_of: person })
    }
}

/// The parameters that every route takes. They are in the query, because portals' proxies drop headers.
#[derive(Default)]
pub struct Acting {
    team: Option<String>,
    person: Option<String>,
}

impl Acting {
    /// Leaves in `uri` what is for the handler.
    pub fn take_from(uri: &mut Uri) -> Result<Self> {
        let bad = |why: String| Problem::new(Code::BadRequest, why);
        let (mut acting, mut rest) = (Self::default(), form_urlencoded::Serializer::new(String::new()));
        for (key, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
            let place = match &*key {
                AS_TEAM => &mut acting.team,
                ON_BEHALF_OF => &mut acting.person,
                _ => {
                    rest.append_pair(&key, &value);
                    continue;
                }
            };
            if place.replace(value.into_owned()).is_some() {
                return Err(bad(format!("{key} is given twice")));
            }
        }
        if acting.team.as_ref().is_some_and(|team| !NAME.matches(team)) {
            return Err(bad(format!("{AS_TEAM} must be {}", NAME.description)));
        }
        let is_name = |text: &String| (1..=LONGEST_PERSON).contains(&text.len()) && !text.contains(char::is_control);
        if !acting.person.as_ref().is_none_or(is_name) {
            return Err(bad(format!("{ON_BEHALF_OF} must be one line of 1 to {LONGEST_PERSON} bytes")));
        }
        if acting.team.is_some() || acting.person.is_some() {
            *uri = Uri::try_from(format!("{}?{}", uri.path(), rest.finish()))
                .map_err(|error| bad(format!("the query string is not valid: {error}")))?;
        }
        Ok(acting)
    }
}
