//! One issuer's public keys: found through discovery, kept, and fetched again as they rotate.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use meshwright_core::config_file::issuers::{Issuer, is_loopback};
use reqwest::redirect;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::Rejection;

/// The least time between two fetches, so that made-up key ids cannot flood the issuer.
const COOLDOWN: Duration = Duration::from_secs(5);
/// How long overdue keys are still used while the issuer does not answer.
const GRACE: Duration = Duration::from_hours(1);
const FETCH_TIME: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub struct Keys {
    issuer: String,
    refresh: Duration,
    known: Mutex<Option<KeySet>>,
    /// When the last fetch ended. It is held during a fetch.
    last_try: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

struct KeySet {
    fetched: Instant,
    keys: Vec<(Option<String>, DecodingKey)>,
}

impl Keys {
    pub fn new(issuer: &Issuer) -> Self {
        Self { issuer: issuer.url.clone(), refresh: issuer.refresh, known: Mutex::default(), last_try: Arc::default() }
    }

    pub async fn find(self: &Arc<Self>, id: Option<&str>) -> Result<DecodingKey, Rejection> {
        if let Ok(key) = self.look_up(id, self.refresh) {
            return Ok(key);
        }
        let oldest = self.refresh.saturating_add(GRACE);
        let mut last_try = match (Arc::clone(&self.last_try).try_lock_owned(), self.look_up(id, oldest)) {
            (Ok(turn), _) => turn,
            // Another request is fetching, and a slow issuer should hold up only that one.
            (Err(_), Ok(key)) => return Ok(key),
            (Err(_), Err(_)) => Arc::clone(&self.last_try).lock_owned().await,
        };
        if last_try.is_none_or(|tried| tried.elapsed() >= COOLDOWN.min(self.refresh)) {
            let keys = Arc::clone(self);
            // In a task of its own, a fetch ends and counts even if the caller hangs up.
            let fetching = tokio::spawn(async move {
                match fetch(&keys.issuer).await {
                    Ok(set) => *keys.known.lock().unwrap_or_else(PoisonError::into_inner) = Some(set),
                    Err(error) => tracing::warn!("cannot fetch the keys of {}: {error:#}", keys.issuer),
                }
                *last_try = Some(Instant::now());
            });
            fetching.await.map_err(|_| Rejection::NoKeys)?;
        }
        self.look_up(id, oldest)
    }

    fn look_up(&self, id: Option<&str>, oldest: Duration) -> Result<DecodingKey, Rejection> {
        let known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let set = known.as_ref().filter(|set| set.fetched.elapsed() < oldest).ok_or(Rejection::NoKeys)?;
        // An issuer with a single key need not name it.
        let found = match set.keys.as_slice() {
            [only] if id.is_none() => Some(only),
            several => several.iter().find(|(own, _)| id.is_some() && own.as_deref() == id),
        };
        found
            .map(|(_, key)| key.clone())
            .ok_or(Rejection::Invalid("is signed with a key that its issuer does not list"))
    }
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct Published {
    keys: Vec<Value>,
}

async fn fetch(issuer: &str) -> anyhow::Result<KeySet> {
    let address = Url::parse(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')))?;
    let Discovery { issuer: named, jwks_uri } = get(&address).await?;
    ensure!(named == issuer, "its discovery document names another issuer, {named}");
    let jwks_uri = Url::parse(&jwks_uri).context("its jwks_uri is not a URL")?;
    let stays_local = address.scheme() == "http" && is_loopback(&jwks_uri);
    ensure!(jwks_uri.scheme() == "https" || stays_local, "its jwks_uri does not start with https://");

    // A key of a sort that is unknown here must not spoil the others.
    let usable = |key: Value| {
        let key: Jwk = serde_json::from_value(key).ok()?;
        let signs = matches!(key.common.public_key_use, None | Some(PublicKeyUse::Signature));
        let decoding = DecodingKey::from_jwk(&key).ok().filter(|_| signs)?;
        Some((key.common.key_id, decoding))
    };
    let Published { keys } = get(&jwks_uri).await?;
    Ok(KeySet { fetched: Instant::now(), keys: keys.into_iter().filter_map(usable).collect() })
}

async fn get<T: DeserializeOwned>(url: &Url) -> anyhow::Result<T> {
    let mut http = reqwest::Client::builder()
        .user_agent(concat!("meshwright/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .timeout(FETCH_TIME);
    if url.scheme() == "http" {
        http = http.no_proxy().tls_certs_only([]);
    }
    let mut response = http.build()?.get(url.clone()).send().await?;
    ensure!(response.status().is_success(), "{url} answered {}", response.status());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= MAX_DOCUMENT_BYTES, "the answer of {url} is too large");
    }
    serde_json::from_slice(&body).with_context(|| format!("the answer of {url} cannot be read"))
}
