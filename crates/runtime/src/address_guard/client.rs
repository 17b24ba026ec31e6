//! HTTP behind the address guard. It follows no redirect, and uses no proxy, which would resolve names for itself.

use std::error::Error;
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Method, RequestBuilder, Response, redirect};
use url::Url;

use super::{Guard, Unreachable};

const USER_AGENT: &str = concat!("meshwright/", env!("CARGO_PKG_VERSION"));

pub struct Client {
    guard: Guard,
    http: reqwest::Client,
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        // The client puts in the port.
        Box::pin(async move { Ok(Box::new(Guard::resolve(&guard, name.as_str(), 0).await?.into_iter()) as Addrs) })
    }
}

impl Client {
    /// `timeout` is for a whole request, with its answer's body.
    pub fn new(guard: Guard, timeout: Duration) -> Result<Self, Unreachable> {
        let http = reqwest::Client::builder().dns_resolver(guard.clone()).no_proxy().redirect(redirect::Policy::none());
        Ok(Self { guard, http: http.timeout(timeout).user_agent(USER_AGENT).build()? })
    }

    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Unreachable> {
        // The resolver is not asked about a host that is written as an address.
        self.guard.check_literal(url)?;
        Ok(complete(self.http.request(method, url.clone())).send().await?)
    }
}

/// Says nothing of the URL, whose path may be a secret.
impl From<reqwest::Error> for Unreachable {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Silent("no answer in time".to_owned());
        }
        let error = error.without_url();
        let first: &(dyn Error + 'static) = &error;
        let root = std::iter::successors(Some(first), |&error| error.source()).last().unwrap_or(first);
        root.downcast_ref::<Self>().cloned().unwrap_or_else(|| Self::Silent(root.to_string()))
    }
}
