//! Requests to the service.

use std::error::Error;
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use meshwright_core::config_file::issuers::is_loopback;
use reqwest::header::AUTHORIZATION;
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, redirect};
use rustls::CertificateError;
use serde::de::DeserializeOwned;
use url::Url;

use crate::answers::{Page, Problem};
use crate::args::Connection;
use crate::bearer::Bearer;
use crate::output;

const PAGE_SIZE: usize = 100;

pub struct Client {
    http: reqwest::Client,
    base: Url,
    bearer: Bearer,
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
        ensure!(
            base.username().is_empty() && base.password().is_none(),
            "the service's URL must not contain a user name or password"
        );
        let bearer = Bearer::new(connection)?;

        let mut http = reqwest::Client::builder()
            .user_agent(concat!("meshwright/", env!("CARGO_PKG_VERSION")))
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
        } else if let Some(file) = &connection.ca_cert {
            http = http.tls_certs_only(certificates(file)?);
        }
        Ok(Self { http: http.build().context("cannot set up the HTTP client")?, base, bearer })
    }

    /// `path` is what follows `/v1`. Its segments are escaped, so a name cannot lead to another route.
    pub fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        if let Some(segment) = path.iter().find(|segment| matches!(**segment, "" | "." | "..")) {
            bail!("{segment:?} is not a valid name");
        }
        let mut url = self.base.clone();
        url.path_segments_mut().map_err(|()| anyhow!("the URL has no path"))?.pop_if_empty().push("v1").extend(path);
        Ok(self.http.request(method, url))
    }

    /// Any status but a success is an error that holds a [`Problem`].
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let (spare, bearer) = (request.try_clone(), self.bearer.header());
        let mut sent = request.header(AUTHORIZATION, bearer.clone()).send().await;
        if sent.as_ref().is_ok_and(|response| response.status() == StatusCode::UNAUTHORIZED)
            && let (Some(spare), Some(renewed)) = (spare, self.bearer.renew(&bearer)?)
        {
            sent = spare.header(AUTHORIZATION, renewed).send().await;
        }
        let response = sent.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let foreign = |_| {
            let detail = format!(
                "{} answered {status}, but not as a Meshwright service would; check --url and any proxy in between",
                self.base
            );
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
        let error: anyhow::Error = error.into();
        let mut cause = error.root_cause().to_string();
        if error.chain().any(is_unknown_issuer) {
            cause += "; name the service's CA with --ca-cert or MESHWRIGHT_CA_CERT";
        }
        Unreachable { address: self.base.to_string(), cause }
    }
}

/// A TLS error arrives inside I/O errors, whose `source` skips what they wrap.
fn is_unknown_issuer(error: &(dyn Error + 'static)) -> bool {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(inner) => is_unknown_issuer(inner),
        None => matches!(
            error.downcast_ref::<rustls::Error>(),
            Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer))
        ),
    }
}

fn certificates(file: &Path) -> Result<Vec<Certificate>> {
    let pem = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
    found.with_context(|| format!("{} holds no certificate in PEM form", file.display()))
}

/// Whether the same request may work once the service, or its database, is back.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.is::<Unreachable>()
        || error.downcast_ref().is_some_and(|problem: &Problem| matches!(problem.status, 429 | 500..))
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
        let token = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&token, "token").unwrap();
        let url = "http://localhost/meshwright/".parse().unwrap();
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let client =
            Client::new(&Connection { url, token_file: Some(token.path().to_owned()), ca_cert: None }).unwrap();
        let request = client.request(Method::DELETE, &["clusters", "../meshes/a?b"]).unwrap().build().unwrap();
        assert_eq!(request.url().path(), "/meshwright/v1/clusters/..%2Fmeshes%2Fa%3Fb");
        assert!(client.request(Method::DELETE, &["clusters", ".."]).is_err());
    }
}
