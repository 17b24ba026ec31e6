//! How to reach a cluster's API server, and what to conclude when it does not answer.

use std::borrow::Cow;

use meshwright_core::access::{ClusterAccess, Identity};
use meshwright_core::graph::Input;
use meshwright_provider::{Context, Observed, ProviderError, Purpose, Result, Services};
use meshwright_runtime::address_guard::{Guard, Tunnel};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use crate::external;

/// What proves who we are, for one use.
pub enum Login {
    Token(SecretString),
    /// Both are PEM, in base64.
    Certificate {
        certificate: String,
        key: SecretString,
    },
}

impl Login {
    pub fn token(&self) -> Option<&SecretString> {
        match self {
            Self::Token(token) => Some(token),
            Self::Certificate { .. } => None,
        }
    }

    /// The `user` of a kubeconfig. A token is not in it, as it has ways that need no file.
    pub fn user(&self) -> Value {
        match self {
            Self::Token(_) => json!({}),
            Self::Certificate { certificate, key } => {
                json!({ "client-certificate-data": certificate, "client-key-data": key.expose_secret() })
            }
        }
    }
}

pub trait Reach: Clone {
    /// Follows an external cluster whose kubeconfig now has another address or CA, provided that it is the same one.
    fn current(&self, services: &Services) -> impl Future<Output = Result<Cow<'_, Self>>> + Send;

    fn login(&self, services: &Services) -> impl Future<Output = Result<Login>> + Send;

    fn exists(&self, services: &Services) -> impl Future<Output = Result<bool>> + Send;

    /// The way to a server that a user has named. A cloud's own clusters are dialled directly.
    fn tunnel(&self, services: &Services) -> impl Future<Output = Result<Option<Tunnel>>> + Send;

    /// A kubeconfig whose one cluster, user and context are all called `name`.
    fn kubeconfig(&self, name: &str, user: Value, namespace: Option<&str>) -> Value;
}

impl Reach for ClusterAccess {
    async fn current(&self, services: &Services) -> Result<Cow<'_, Self>> {
        let Identity::External { cluster } = self.identity else { return Ok(Cow::Borrowed(self)) };
        let moved = Box::pin(external::moved_from(services, cluster, self)).await?;
        Ok(moved.map_or(Cow::Borrowed(self), Cow::Owned))
    }

    async fn login(&self, services: &Services) -> Result<Login> {
        let login = match self.identity {
            Identity::External { cluster } => external::login(services, cluster, &self.endpoint).await?,
            _ => services.platforms.cluster_token(services, self).await?.map(Login::Token),
        };
        login.ok_or_else(|| {
            let message =
                format!("the cluster's kubeconfig no longer points to {}: refresh the cluster", self.endpoint);
            ProviderError::blocked("EndpointChanged", message)
        })
    }

    async fn exists(&self, services: &Services) -> Result<bool> {
        services.platforms.cluster_exists(services, self).await
    }

    async fn tunnel(&self, services: &Services) -> Result<Option<Tunnel>> {
        if !matches!(self.identity, Identity::External { .. }) {
            return Ok(None);
        }
        let server = self.endpoint.parse().map_err(|error| {
            ProviderError::internal(format!("the cluster's endpoint {} is not a valid URL: {error}", self.endpoint))
        })?;
        Ok(Some(Tunnel::open(&Guard::of(&services.settings), &server).await?))
    }

    fn kubeconfig(&self, name: &str, user: Value, namespace: Option<&str>) -> Value {
        let mut cluster = json!({ "server": self.endpoint });
        if !self.certificate_authority.is_empty() {
            cluster["certificate-authority-data"] = json!(self.certificate_authority);
        }
        let context = json!({ "cluster": name, "user": name, "namespace": namespace.unwrap_or("default") });
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": name, "cluster": cluster }],
            "users": [{ "name": name, "user": user }],
            "contexts": [{ "name": name, "context": context }],
            "current-context": name,
        })
    }
}

/// The outcome of `look`, unless it fails and the cloud says that the whole cluster is gone.
/// A silent API server alone proves nothing.
pub async fn unless_gone<O>(
    cx: &Context,
    cluster: &Input<ClusterAccess>,
    look: impl Future<Output = Result<Observed<O>>>,
) -> Result<Observed<O>> {
    if super::departure::goes_with_cluster(cx, cluster.get()?).await? {
        return Ok(Observed::Absent);
    }
    let failure = match look.await {
        Ok(observed) => return Ok(observed),
        Err(failure) => failure,
    };
    let cluster = cluster.get()?;
    match (cluster.exists(&cx.services).await, cx.purpose) {
        (Ok(false), Purpose::Converge) => Err(ProviderError::blocked(
            "ClusterGone",
            format!("the cluster at {} no longer exists: repair the cluster first", cluster.endpoint),
        )),
        (Ok(false), Purpose::Inspect | Purpose::Remove) => Ok(Observed::Absent),
        (Ok(true) | Err(_), _) => Err(failure),
    }
}
