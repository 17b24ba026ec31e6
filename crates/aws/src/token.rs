//! Bearer tokens for an EKS cluster's API server: a presigned call to STS, which the cluster makes for us.

use std::time::{Duration, Instant, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::box_error::BoxError;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use meshwright_provider::{ProviderError, Result};
use secrecy::SecretString;
use tokio::sync::Mutex;

use crate::error::no_credentials;
use crate::{Clients, Scope};

/// The SDK caches credentials only inside its clients, and fetching them can be a call of its own.
const REUSE_CREDENTIALS_FOR: Duration = Duration::from_mins(1);

impl Clients {
    /// A token that the cluster called `name` accepts for 15 minutes.
    pub async fn cluster_token(&self, scope: &Scope, name: &str) -> Result<SecretString> {
        let credentials = self.session(scope).await?.signer.credentials().await?;
        let url = presign(credentials, scope, name, SystemTime::now())
            .map_err(|error| ProviderError::internal(format!("cannot sign a token for cluster {name}: {error}")))?;
        Ok(format!("k8s-aws-v1.{}", URL_SAFE_NO_PAD.encode(url)).into())
    }
}

pub struct Signer {
    provider: Option<SharedCredentialsProvider>,
    recent: Mutex<Option<(Instant, Credentials)>>,
}

impl Signer {
    pub fn new(provider: Option<SharedCredentialsProvider>) -> Self {
        Self { provider, recent: Mutex::default() }
    }

    async fn credentials(&self) -> Result<Credentials> {
        let mut recent = self.recent.lock().await;
        if let Some((fetched, credentials)) = &*recent
            && fetched.elapsed() < REUSE_CREDENTIALS_FOR
            && credentials.expiry().is_none_or(|expiry| expiry > SystemTime::now() + REUSE_CREDENTIALS_FOR)
        {
            return Ok(credentials.clone());
        }
        let provider =
            self.provider.as_ref().ok_or_else(|| ProviderError::internal("the SDK has no credential chain"))?;
        let credentials = provider.provide_credentials().await.map_err(|error| no_credentials(&error))?;
        *recent = Some((Instant::now(), credentials.clone()));
        Ok(credentials)
    }
}

/// Clusters accept no host but STS's own, so endpoint settings do not apply here.
fn presign(credentials: Credentials, scope: &Scope, cluster: &str, now: SystemTime) -> Result<String, BoxError> {
    let (region, suffix) = (&scope.region, scope.partition().dns_suffix);
    let url = format!("https://sts.{region}.{suffix}/?Action=GetCallerIdentity&Version=2011-06-15");

    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(Duration::from_mins(1));
    let identity = credentials.into();
    let params = SigningParams::builder().identity(&identity).region(region).name("sts").time(now).settings(settings);
    let signable = SignableRequest::new("GET", &url, [("x-k8s-aws-id", cluster)].into_iter(), SignableBody::empty())?;
    let (instructions, _) = sign(signable, &params.build()?.into())?.into_parts();

    let mut request = http::Request::get(&url).body(())?;
    instructions.apply_to_request_http1x(&mut request);
    Ok(request.uri().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_names_the_partitions_sts_and_is_bound_to_its_cluster() {
        let scope = Scope { account: "default".to_owned(), region: "cn-north-1".to_owned() };
        let url = |cluster| {
            let credentials = Credentials::new("AKID", "secret", None, None, "test");
            presign(credentials, &scope, cluster, SystemTime::UNIX_EPOCH).unwrap()
        };
        assert!(url("a").starts_with("https://sts.cn-north-1.amazonaws.com.cn/?Action=GetCallerIdentity&"));
        assert!(url("a").contains("X-Amz-SignedHeaders=host%3Bx-k8s-aws-id"));
        assert_ne!(url("a"), url("b"));
    }
}
