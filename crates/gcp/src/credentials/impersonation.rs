//! The tokens of a service account that the service's own identity impersonates.
//!
//! The library can do this too, but only through the public endpoint of the IAM Credentials API.

use google_cloud_auth::credentials::{AccessToken, AccessTokenCredentials, CacheableResource, CredentialsProvider};
use google_cloud_auth::errors::CredentialsError;
use http::Extensions;
use serde_json::json;
use url::Url;

use super::{LIFETIME, Result, SCOPES, TokenSource, token_from};
use crate::rest::url_of;

#[derive(Debug)]
pub(super) struct Impersonation {
    source: AccessTokenCredentials,
    url: String,
}

impl Impersonation {
    pub fn new(source: AccessTokenCredentials, endpoint: &Url, service_account: &str) -> Self {
        let path = format!("/v1/projects/-/serviceAccounts/{service_account}:generateAccessToken");
        Self { source, url: url_of(endpoint, &path) }
    }
}

impl TokenSource for Impersonation {
    async fn fetch(&self, http: &reqwest::Client) -> Result<AccessToken> {
        let CacheableResource::New { data: headers, .. } = self.source.headers(Extensions::new()).await? else {
            return Err(CredentialsError::from_msg(true, "the service's own credentials gave no token"));
        };
        let wanted = json!({ "scope": SCOPES, "lifetime": format!("{}s", LIFETIME.as_secs()) });
        let request = http.post(&self.url).headers(headers).json(&wanted);
        token_from("the IAM Credentials API", request, "accessToken").await
    }

    async fn universe_domain(&self) -> Option<String> {
        self.source.universe_domain().await
    }
}
