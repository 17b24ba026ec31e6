//! Verifying the tokens of OpenID Connect issuers. It takes no query, and a fetch only when keys are due.

mod keys;

use std::sync::Arc;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Validation};
use meshwright_core::config_file::issuers;
use meshwright_core::config_file::issuers::{Issuer, Issuers, Rule};
use serde_json::Value;

use self::keys::Keys;

/// How far the issuer's clock may be from ours.
const LEEWAY_SECONDS: u64 = 60;

#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("the token {0}")]
    Invalid(&'static str),
    #[error("the keys of the token's issuer cannot be fetched just now; send the request again")]
    NoKeys,
}

pub struct Verified<'a> {
    pub issuer: &'a str,
    pub subject: String,
    pub actor: String,
    /// Those that admit the token, in the configuration's order.
    pub rules: Vec<&'a Rule>,
}

pub struct Verifier {
    name: String,
    issuer: Issuer,
    keys: Arc<Keys>,
}

pub struct Verifiers(Vec<Verifier>);

impl Verifiers {
    pub fn new(issuers: &Issuers) -> Self {
        let verifier = |(name, issuer): (&String, &Issuer)| Verifier {
            name: name.clone(),
            issuer: issuer.clone(),
            keys: Arc::new(Keys::new(issuer)),
        };
        Self(issuers.0.iter().map(verifier).collect())
    }

    /// The verifier of the issuer that `token` claims to come from. Nothing else in a token leads to an address.
    pub fn of(&self, token: &str) -> Option<&Verifier> {
        let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?;
        self.0.iter().find(|verifier| claims["iss"] == verifier.issuer.url.as_str())
    }
}

impl Verifier {
    pub async fn verify(&self, token: &str) -> Result<Verified<'_>, Rejection> {
        let header = jsonwebtoken::decode_header(token).ok();
        // With a shared-secret algorithm, whoever can read the issuer's keys could sign.
        let header = header.filter(|header| !matches!(header.alg.family(), AlgorithmFamily::Hmac));
        let header = header.ok_or(Rejection::Invalid("is not signed with an RSA, ECDSA or EdDSA key"))?;
        let key = self.keys.find(header.kid.as_deref()).await?;

        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.issuer.url]);
        validation.set_audience(&[&self.issuer.audience]);
        validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
        validation.validate_nbf = true;
        validation.leeway = LEEWAY_SECONDS;
        let decoded = jsonwebtoken::decode::<Value>(token, &key, &validation);
        let claims = decoded.map_err(|error| Rejection::Invalid(explain(error.kind())))?.claims;

        let text = |name: &str| issuers::claim(&claims, name).and_then(Value::as_str).map(str::to_owned);
        let subject = text("sub").unwrap_or_default();
        let actor = text(&self.issuer.actor).unwrap_or_else(|| subject.clone());
        let rules = self.issuer.rules.iter().filter(|rule| rule.admits(&claims)).collect();
        Ok(Verified { issuer: &self.name, subject, actor, rules })
    }
}

fn explain(error: &ErrorKind) -> &'static str {
    match error {
        ErrorKind::ExpiredSignature => "has expired",
        ErrorKind::ImmatureSignature => "is not valid yet",
        ErrorKind::InvalidAudience => "is for another audience",
        ErrorKind::MissingRequiredClaim(_) | ErrorKind::InvalidClaimFormat(_) => "lacks a valid iss, aud, exp or sub",
        _ => "has an invalid signature",
    }
}
