//! Google's APIs in plain JSON, for the many collections of which we only ever read or delete a few members.

use std::sync::LazyLock;
use std::time::Duration;

use chrono::{DateTime, Utc};
use google_cloud_gax::error::rpc::Status;
use http::Method;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use meshwright_provider::{ProviderError, Result, Services};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use url::Url;

use crate::clients::{Api, GoogleServices};
use crate::error::Error;
use crate::{Scope, error};

const VERSION: &str = "/compute/v1/";
/// A network that lets only the required APIs through may drop the others' packets, and a plan waits for them.
const OPTIONAL_API_TIMEOUT: Duration = Duration::from_secs(8);

static HTTP: LazyLock<reqwest::Result<reqwest::Client>> =
    LazyLock::new(|| reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build());

pub(super) fn http_client() -> Result<&'static reqwest::Client> {
    HTTP.as_ref().map_err(|error| ProviderError::internal(format!("cannot make an HTTP client: {error}")))
}

/// Keeps a path that the endpoint has of its own.
pub(super) fn url_of(endpoint: &Url, path: &str) -> String {
    format!("{}{path}", endpoint.as_str().trim_end_matches('/'))
}

/// Lives for one look or one action. Paths are Compute Engine's, and start with `projects/`.
pub(super) struct Rest<'a> {
    api: Api<'a>,
    http: &'static reqwest::Client,
    endpoint: &'a Url,
    token: SecretString,
}

/// The path of a link that Compute Engine gave. Its host is never called.
pub(super) fn path_of(link: &str) -> &str {
    link.split_once(VERSION).map_or(link, |(_, path)| path)
}

pub(super) fn text<'v>(item: &'v Value, field: &str) -> &'v str {
    item[field].as_str().unwrap_or_default()
}

pub(super) fn list<'v>(item: &'v Value, field: &str) -> &'v [Value] {
    item[field].as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn creation_time(item: &Value) -> Option<DateTime<Utc>> {
    text(item, "creationTimestamp").parse().ok()
}

/// Controllers keep a JSON object in the description of what they make.
pub(super) fn annotations(item: &Value) -> Value {
    serde_json::from_str(text(item, "description")).unwrap_or_default()
}

impl<'a> Rest<'a> {
    pub async fn open(services: &'a Services, scope: &'a Scope) -> Result<Self> {
        Ok(Self {
            api: services.gcp().api(scope).await?,
            http: http_client()?,
            endpoint: &services.settings.compute_endpoint,
            token: services.gcp().access_token(scope).await?,
        })
    }

    pub async fn get(&self, path: &str) -> Result<Option<Value>> {
        self.api.read("compute.get", || self.send(Method::GET, path, &[])).await
    }

    /// Every page of a plain or an aggregated list.
    pub async fn list(&self, path: &str, filter: Option<&str>) -> Result<Vec<Value>> {
        let collection = path.rsplit('/').next().unwrap_or(path);
        let (mut all, mut token) = (Vec::new(), String::new());
        loop {
            let query = [("filter", filter.unwrap_or_default()), ("pageToken", &token)];
            let query: Vec<_> = query.into_iter().filter(|(_, value)| !value.is_empty()).collect();
            let page =
                self.api.read("compute.list", || self.send(Method::GET, path, &query)).await?.unwrap_or_default();
            let places = page["items"].as_object().into_iter().flat_map(|places| places.values());
            all.extend(places.flat_map(|place| list(place, collection)).chain(list(&page, "items")).cloned());
            token = text(&page, "nextPageToken").to_owned();
            if token.is_empty() {
                return Ok(all);
            }
        }
    }

    /// The first page of a group's `method` that lists its members. It only reads, though it is a POST.
    pub async fn first_members(&self, group: &str, method: &str) -> Result<Vec<Value>> {
        let path = format!("{group}/{method}");
        let page = self.api.read("compute.listMembers", || self.send(Method::POST, &path, &[])).await?;
        Ok(list(&page.unwrap_or_default(), "items").to_vec())
    }

    /// Gives the path of the operation, or `None` if the resource was gone already.
    pub async fn delete(&self, path: &str) -> Result<Option<String>> {
        let started = error::optional(self.api.mutate("compute.delete", self.send(Method::DELETE, path, &[])).await)?;
        Ok(started.map(|operation| path_of(text(&operation, "selfLink")).to_owned()))
    }

    /// Reads from an API that only preflight and `doctor` call: a GET, or with a `body` a POST.
    pub async fn ask(&self, method: &'static str, url: &str, body: Option<&Value>) -> Result<Option<Value>> {
        let request = || body.map_or_else(|| self.http.get(url), |body| self.http.post(url).json(body));
        self.api.read(method, || self.answer_to(request().timeout(OPTIONAL_API_TIMEOUT))).await
    }

    /// What Google's OAuth server knows of the token.
    pub async fn token_info(&self, url: &str) -> Result<Option<Value>> {
        let request = || {
            let empty = self.http.post(url).header(CONTENT_LENGTH, 0);
            empty.header(CONTENT_TYPE, "application/x-www-form-urlencoded").timeout(OPTIONAL_API_TIMEOUT)
        };
        self.api.read("tokeninfo", || self.answer_to(request())).await
    }

    async fn send(&self, method: Method, path: &str, query: &[(&str, &str)]) -> Result<Value, Error> {
        let request =
            self.http.request(method.clone(), url_of(self.endpoint, &format!("{VERSION}{path}"))).query(query);
        // Google refuses a POST that tells no length.
        self.answer_to(if method == Method::POST { request.json(&json!({})) } else { request }).await
    }

    async fn answer_to(&self, request: reqwest::RequestBuilder) -> Result<Value, Error> {
        let response = request.bearer_auth(self.token.expose_secret()).send().await.map_err(Error::io)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = response.bytes().await.map_err(Error::io)?;
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(Error::deser);
        }
        Err(match Status::try_from(&body) {
            Ok(refusal) => Error::service_with_http_metadata(refusal, Some(status.as_u16()), Some(headers)),
            Err(_) => Error::http(status.as_u16(), headers, body),
        })
    }
}
