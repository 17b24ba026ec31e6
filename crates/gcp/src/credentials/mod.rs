//! Signing in. Every way ends in an OAuth access token, as a cluster's API server takes no other kind.

mod impersonation;
mod key_file;

use std::fmt::Debug;
use std::time::Duration;

use google_cloud_auth::credentials::{
    self, AccessToken, AccessTokenCredentials, AccessTokenCredentialsProvider, CacheableResource, CredentialsProvider,
    EntityTag,
};
use google_cloud_auth::errors::CredentialsError;
use http::header::AUTHORIZATION;
use http::{Extensions, HeaderMap, HeaderValue, StatusCode};
use meshwright_provider::ProviderError;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use self::impersonation::Impersonation;
use self::key_file::KeyFile;
use crate::{error, rest};

type Result<T> = std::result::Result<T, CredentialsError>;

/// Without the second, a cluster knows a service account only by its number.
const SCOPES: [&str; 2] =
    ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"];

const LIFETIME: Duration = Duration::from_hours(1);
/// Leaves a token enough time for the longest run of helm.
const REUSE_FOR: Duration = Duration::from_mins(45);

/// The service's Application Default Credentials.
pub(super) fn own() -> std::result::Result<AccessTokenCredentials, ProviderError> {
    if let Some(key) = KeyFile::find().map_err(error::no_credentials)? {
        let quota_project = std::env::var("GOOGLE_CLOUD_QUOTA_PROJECT").ok();
        return Ok(Cached { quota_project, ..Cached::new(key)? }.into());
    }
    credentials::Builder::default().with_scopes(SCOPES).build_access_token_credentials().map_err(error::no_credentials)
}

pub(super) fn impersonating(
    endpoint: &Url,
    service_account: &str,
) -> std::result::Result<AccessTokenCredentials, ProviderError> {
    Ok(Cached::new(Impersonation::new(own()?, endpoint, service_account))?.into())
}

/// Gets a new token each time that it is asked.
trait TokenSource: Debug + Send + Sync {
    fn fetch(&self, http: &reqwest::Client) -> impl Future<Output = Result<AccessToken>> + Send;

    /// `None` stands for Google's public cloud.
    fn universe_domain(&self) -> impl Future<Output = Option<String>> + Send {
        std::future::ready(None)
    }
}

/// Sends a request whose answer has a token in `field`.
async fn token_from(server: &str, request: reqwest::RequestBuilder, field: &str) -> Result<AccessToken> {
    let silent = |error| CredentialsError::new(true, format!("{server} did not answer"), error);
    let response = request.send().await.map_err(silent)?;
    let (status, refusal) = (response.status(), response.error_for_status_ref().err());
    let answer: Value = response.json().await.unwrap_or_default();
    if let Some(token) = answer[field].as_str() {
        return Ok(AccessToken { token: token.to_owned() });
    }
    let is_transient =
        !status.is_client_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
    let reason = answer["error"]["message"].as_str().or(answer["error_description"].as_str());
    let reason = reason.unwrap_or("no reason was given");
    let message = format!("{server} answered {status} ({reason})");
    Err(match refusal {
        // As in the library's own errors, the source carries the status.
        Some(source) => CredentialsError::new(is_transient, message, source.without_url()),
        None => CredentialsError::from_msg(is_transient, message),
    })
}

#[derive(Debug)]
struct Cached<S> {
    source: S,
    http: &'static reqwest::Client,
    quota_project: Option<String>,
    recent: Mutex<Option<(Instant, AccessToken)>>,
}

impl<S> Cached<S> {
    fn new(source: S) -> std::result::Result<Self, ProviderError> {
        Ok(Self { source, http: rest::http_client()?, quota_project: None, recent: Mutex::default() })
    }
}

impl<S: TokenSource> AccessTokenCredentialsProvider for Cached<S> {
    async fn access_token(&self) -> Result<AccessToken> {
        let mut recent = self.recent.lock().await;
        if let Some((_, token)) = recent.as_ref().filter(|(fetched, _)| fetched.elapsed() < REUSE_FOR) {
            return Ok(token.clone());
        }
        Ok(recent.insert((Instant::now(), self.source.fetch(self.http).await?)).1.clone())
    }
}

impl<S: TokenSource> CredentialsProvider for Cached<S> {
    async fn headers(&self, _: Extensions) -> Result<CacheableResource<HeaderMap>> {
        let value = |text: &str| HeaderValue::try_from(text).map_err(|it| CredentialsError::from_source(false, it));
        let mut bearer = value(&format!("Bearer {}", self.access_token().await?.token))?;
        bearer.set_sensitive(true);
        let mut data = HeaderMap::from_iter([(AUTHORIZATION, bearer)]);
        if let Some(project) = &self.quota_project {
            data.insert("x-goog-user-project", value(project)?);
        }
        Ok(CacheableResource::New { entity_tag: EntityTag::new(), data })
    }

    async fn universe_domain(&self) -> Option<String> {
        self.source.universe_domain().await
    }
}
