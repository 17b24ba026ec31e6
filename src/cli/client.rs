//! Requests to the service.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use super::answers::{Page, Problem};
use super::args::Connection;
use super::output;
use crate::server::secrets::{ADMIN_TOKEN, Secret};

const PAGE_SIZE: usize = 100;

pub struct Client {
    http: reqwest::Client,
    base: Url,
}

/// The request may or may not have arrived.
#[derive(Debug, thiserror::Error)]
#[error("no answer from the service at {address}: {cause}")]
pub struct Unreachable {
    address: String,
    cause: String,
}

impl Client {
    pub fn new(connection: &Connection) -> Result<Self> {
        let base = connection.url.clone();
        ensure!(matches!(base.scheme(), "http" | "https"), "the service's URL must start with http:// or https://");
        ensure!(base.username().is_empty() && base.password().is_none(), "the service's URL must not hold a login");
        let bearer = format!("Bearer {}", token(connection)?.expose_secret());
        let mut bearer = HeaderValue::try_from(bearer).context("the token holds characters that no token has")?;
        bearer.set_sensitive(true);

        let mut http = reqwest::Client::builder()
            .user_agent(concat!("meshwright/", env!("CARGO_PKG_VERSION")))
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)]))
            // A redirect would turn a write into a GET, and report that as done.
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            // Event streams send keep-alives more often than this.
            .read_timeout(Duration::from_secs(90));
        if is_loopback(&base) {
            http = http.no_proxy();
        } else if base.scheme() == "http" {
            output::warning("the token is sent unencrypted; use an https URL");
        }
        if base.scheme() == "http" {
            // Plain HTTP should work on a machine that has no root certificates.
            http = http.tls_certs_only([]);
        }
        Ok(Self { http: http.build()?, base })
    }

    /// `path` is what follows `/v1`. Its segments are escaped, so a name cannot lead to another route.
    pub fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        if let Some(segment) = path.iter().find(|segment| matches!(**segment, "" | "." | "..")) {
            bail!("{segment:?} is not a name");
        }
        let mut url = self.base.clone();
        url.path_segments_mut().map_err(|()| anyhow!("the URL has no path"))?.pop_if_empty().push("v1").extend(path);
        Ok(self.http.request(method, url))
    }

    /// Any status but a success is an error that holds a [`Problem`].
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let foreign = |_| {
            let detail = format!("{} answered {status}, and not in the way of a Meshwright service", self.base);
            Problem { status: status.as_u16(), code: None, detail, errors: Vec::new() }
        };
        Err(response.json().await.unwrap_or_else(foreign).into())
    }

    pub async fn text(&self, request: RequestBuilder) -> Result<String> {
        Ok(self.send(request).await?.text().await.map_err(|error| self.unreachable(error))?)
    }

    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let text = self.text(request).await?;
        serde_json::from_str(&text).with_context(|| format!("the answer from {} cannot be read", self.base))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.json(self.request(Method::GET, path)?).await
    }

    /// Reads page after page, up to `limit` items.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: &[(&str, &str)],
        limit: usize,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut cursor = None;
        loop {
            let size = PAGE_SIZE.min(limit - items.len());
            let request = self.request(Method::GET, path)?.query(filter).query(&[("limit", size)]);
            let page: Page<T> = self.json(request.query(&[("cursor", cursor)])).await?;
            items.extend(page.items);
            cursor = page.next_cursor;
            if cursor.is_none() || items.len() >= limit {
                return Ok(items);
            }
        }
    }

    pub fn unreachable(&self, error: impl Into<anyhow::Error>) -> Unreachable {
        Unreachable { address: self.base.to_string(), cause: error.into().root_cause().to_string() }
    }
}

/// Whether the same request may work once the service, or its database, is back.
pub fn is_passing(error: &anyhow::Error) -> bool {
    error.is::<Unreachable>()
        || error.downcast_ref().is_some_and(|problem: &Problem| matches!(problem.status, 429 | 500..))
}

fn token(connection: &Connection) -> Result<SecretString> {
    if let Some(file) = &connection.token_file {
        return Ok(Secret::read(file)?.value);
    }
    if let Some(token) = std::env::var("MESHWRIGHT_TOKEN").ok().filter(|token| !token.trim().is_empty()) {
        return Ok(token.trim().into());
    }
    let missing = "no token is given; set MESHWRIGHT_TOKEN or --token-file";
    ensure!(is_loopback(&connection.url), missing);
    let data_dir = std::env::var_os("MESHWRIGHT_DATA_DIR").map_or_else(crate::settings::default_data_dir, Into::into);
    let local = Secret::read(&data_dir.join(ADMIN_TOKEN.file_name));
    Ok(local.with_context(|| format!("{missing}, or start a local service with `meshwright serve`"))?.value)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_loopback() {
        let check = |url: &str| is_loopback(&url.parse().unwrap());
        assert!(["http://localhost:8080", "http://127.0.0.2", "https://[::1]/"].into_iter().all(check));
        assert!(!["http://localhost.example", "http://127.0.0.1.example", "http://192.0.2.1"].into_iter().any(check));
    }

    #[test]
    fn a_name_stays_one_segment_under_the_base_path() {
        let http = reqwest::Client::builder().tls_certs_only([]).build().unwrap();
        let client = Client { http, base: "https://portal.example/meshwright/".parse().unwrap() };
        let request = client.request(Method::DELETE, &["clusters", "../meshes/a?b"]).unwrap().build().unwrap();
        assert_eq!(request.url().path(), "/meshwright/v1/clusters/..%2Fmeshes%2Fa%3Fb");
        assert!(client.request(Method::DELETE, &["clusters", ".."]).is_err());
    }
}
