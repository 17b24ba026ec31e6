//! The tokens of a service account that the service's own identity impersonates.
//!
//! The library can do this too, but only through the public endpoint of the IAM Credentials API.

use std::time::Duration;

use google_cloud_auth::credentials::{
    AccessToken, AccessTokenCredentials, AccessTokenCredentialsProvider, CacheableResource, CredentialsProvider,
    EntityTag,
};
use google_cloud_auth::errors::CredentialsError;
use http::header::AUTHORIZATION;
use http::{Extensions, HeaderMap, HeaderValue, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

type Result<T> = std::result::Result<T, CredentialsError>;

const LIFETIME: Duration = Duration::from_hours(1);
/// Leaves a token enough time for the longest run of helm.
const REUSE_FOR: Duration = Duration::from_mins(45);

#[derive(Debug)]
pub(super) struct Impersonation {
    source: AccessTokenCredentials,
    url: String,
    scopes: &'static [&'static str],
    http: reqwest::Client,
    recent: Mutex<Option<(Instant, AccessToken)>>,
}

impl Impersonation {
    pub fn new(
        source: AccessTokenCredentials,
        endpoint: &Url,
        service_account: &str,
        scopes: &'static [&'static str],
    ) -> reqwest::Result<Self> {
        let endpoint = endpoint.as_str().trim_end_matches('/');
        let url = format!("{endpoint}/v1/projects/-/serviceAccounts/{service_account}:generateAccessToken");
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self { source, url, scopes, http, recent: Mutex::default() })
    }

    async fn generate(&self) -> Result<AccessToken> {
        let CacheableResource::New { data: headers, .. } = self.source.headers(Extensions::new()).await? else {
            return Err(CredentialsError::from_msg(true, "the service's own credentials gave no token"));
        };
        let wanted = json!({ "scope": self.scopes, "lifetime": format!("{}s", LIFETIME.as_secs()) });
        let silent = |error| CredentialsError::new(true, "the IAM Credentials API did not answer", error);
        let response = self.http.post(&self.url).headers(headers).json(&wanted).send().await.map_err(silent)?;
        let status = response.status();
        let answer: Value = response.json().await.unwrap_or_default();
        if let Some(token) = answer["accessToken"].as_str() {
            return Ok(AccessToken { token: token.to_owned() });
        }
        let may_pass =
            !status.is_client_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
        let reason = answer["error"]["message"].as_str().unwrap_or("no reason was given");
        Err(CredentialsError::from_msg(may_pass, format!("impersonation was answered with {status} ({reason})")))
    }
}

impl AccessTokenCredentialsProvider for Impersonation {
    async fn access_token(&self) -> Result<AccessToken> {
        let mut recent = self.recent.lock().await;
        if let Some((_, token)) = recent.as_ref().filter(|(fetched, _)| fetched.elapsed() < REUSE_FOR) {
            return Ok(token.clone());
        }
        Ok(recent.insert((Instant::now(), self.generate().await?)).1.clone())
    }
}

impl CredentialsProvider for Impersonation {
    async fn headers(&self, _: Extensions) -> Result<CacheableResource<HeaderMap>> {
        let bearer = HeaderValue::try_from(format!("Bearer {}", self.access_token().await?.token));
        let mut bearer = bearer.map_err(|error| CredentialsError::from_source(false, error))?;
        bearer.set_sensitive(true);
        Ok(CacheableResource::New {
            entity_tag: EntityTag::new(),
            data: HeaderMap::from_iter([(AUTHORIZATION, bearer)]),
        })
    }

    async fn universe_domain(&self) -> Option<String> {
        self.source.universe_domain().await
    }
}
