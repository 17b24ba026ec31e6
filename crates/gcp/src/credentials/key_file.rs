//! Exchanges a service account's key for access tokens (RFC 7523), as gcloud and gke-gcloud-auth-plugin do.
//!
//! The library would use a JWT that it signs itself as the token. Google's APIs take that, but it is no OAuth token.

use std::path::PathBuf;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use chrono::{DateTime, Utc};
use google_cloud_auth::credentials::AccessToken;
use google_cloud_auth::errors::CredentialsError;
use http::header::CONTENT_TYPE;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::{LIFETIME, Result, SCOPES, TokenSource, token_from};
use crate::rest::text;

const DEFAULT_TOKEN_URI: &str = "https://oauth2.googleapis.com/token";
/// Google refuses an assertion from its own future.
const CLOCK_SKEW_SECONDS: i64 = 10;

#[derive(Debug)]
pub(super) struct KeyFile {
    email: String,
    key_id: String,
    key: RsaKeyPair,
    token_uri: String,
}

impl KeyFile {
    /// `None` leaves the credentials to the library, which also explains a file that cannot be read.
    pub fn find() -> Result<Option<Self>> {
        let of_gcloud = |home| PathBuf::from(home).join(".config/gcloud/application_default_credentials.json");
        let named = std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
        let path = named.or_else(|| std::env::var_os("HOME").map(of_gcloud));
        let file = path.and_then(|path| serde_json::from_slice::<Value>(&std::fs::read(path).ok()?).ok());
        file.map_or(Ok(None), |file| Self::of(&file))
    }

    fn of(file: &Value) -> Result<Option<Self>> {
        // Other universes have no token endpoint.
        let is_public_cloud = matches!(text(file, "universe_domain"), "" | "googleapis.com");
        if text(file, "type") != "service_account" || !is_public_cloud {
            return Ok(None);
        }
        let der = PrivatePkcs8KeyDer::from_pem_slice(text(file, "private_key").as_bytes()).ok();
        let key = der.and_then(|der| RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok()).ok_or_else(|| {
            CredentialsError::from_msg(false, "the key file's private_key is not an RSA key in PKCS #8; make a new key")
        })?;
        Ok(Some(Self {
            email: text(file, "client_email").to_owned(),
            key_id: text(file, "private_key_id").to_owned(),
            key,
            token_uri: file["token_uri"].as_str().unwrap_or(DEFAULT_TOKEN_URI).to_owned(),
        }))
    }

    fn assertion(&self, now: DateTime<Utc>) -> Result<String> {
        let issued = now.timestamp() - CLOCK_SKEW_SECONDS;
        let header = json!({ "alg": "RS256", "typ": "JWT", "kid": self.key_id });
        let claims = json!({
            "iss": self.email,
            "aud": self.token_uri,
            "scope": SCOPES.join(" "),
            "iat": issued,
            "exp": issued + LIFETIME.as_secs().cast_signed(),
        });
        let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public_modulus_len()];
        (self.key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature))
            .map_err(|_| CredentialsError::from_msg(false, "the key file's private_key cannot sign; make a new key"))?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}

impl TokenSource for KeyFile {
    async fn fetch(&self, http: &reqwest::Client) -> Result<AccessToken> {
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
            .append_pair("assertion", &self.assertion(Utc::now())?)
            .finish();
        let request = http.post(&self.token_uri).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
        token_from("Google's token endpoint", request, "access_token").await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_of_the_public_cloud_are_exchanged_and_a_broken_one_is_not_shown() {
        assert!(KeyFile::of(&json!({"type": "external_account"})).unwrap().is_none());
        assert!(KeyFile::of(&json!({"type": "service_account", "universe_domain": "example.com"})).unwrap().is_none());

        let error = KeyFile::of(&json!({"type": "service_account", "private_key": "hunter2"})).unwrap_err().to_string();
        assert!(error.contains("make a new key") && !error.contains("hunter2"), "{error}");
    }
}
