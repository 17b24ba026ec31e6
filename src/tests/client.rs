//! Requests to a [`TestApp`](super::app::TestApp), and checks of their answers.

use std::collections::BTreeMap;
use std::time::Duration;

use http::{HeaderMap, Method};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

/// It only turns a hang into a failure, so it is generous.
const TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    token: Option<String>,
}

impl Client {
    pub fn new(url: &str, token: &str) -> Self {
        // Without roots of its own, the client would load the system's.
        let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT);
        // A refusal that leaves a body unread closes its connection, and the next request could race with that.
        let http = builder.pool_max_idle_per_host(0).build().unwrap();
        Self { http, url: url.to_owned(), token: Some(token.to_owned()) }
    }

    pub fn with_token(&self, token: Option<&str>) -> Self {
        Self { token: token.map(str::to_owned), ..self.clone() }
    }

    /// With a new token, named TEAM-ROLE.
    pub async fn as_role(&self, role: &str, team: &str) -> Self {
        let wanted = json!({ "name": format!("{team}-{role}"), "team": team, "role": role });
        self.with_token(self.post("/v1/tokens", &wanted).await.expect(201)["token"].as_str())
    }

    /// `path` may have a query. [`Sending::answer`] sends it.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.request(Method::GET, path).answer().await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        self.request(Method::DELETE, path).answer().await
    }

    pub async fn put(&self, path: &str, body: &Value) -> Answer {
        self.request(Method::PUT, path).json(body).answer().await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Answer {
        self.request(Method::POST, path).json(body).answer().await
    }

    /// A POST without a body.
    pub async fn act(&self, path: &str) -> Answer {
        self.request(Method::POST, path).answer().await
    }

    pub async fn send_yaml(&self, method: Method, path: &str, text: impl Into<reqwest::Body>) -> Answer {
        self.request(method, path).header("content-type", "application/yaml").body(text).answer().await
    }

    pub async fn read(&self, path: &str) -> Value {
        self.get(path).await.expect(200)
    }

    /// Every page of a list.
    pub async fn items(&self, path: &str) -> Vec<Value> {
        let (mut items, mut page) = (Vec::new(), self.read(path).await);
        loop {
            items.extend(page["items"].as_array().unwrap().iter().cloned());
            let Some(cursor) = page["nextCursor"].as_str() else { return items };
            page = self.request(Method::GET, path).query(&[("cursor", cursor)]).answer().await.expect(200);
        }
    }

    /// Puts a cluster or a mesh, and gives its job's id.
    pub async fn submit(&self, document: &Value) -> String {
        self.put(&path_of(document), document).await.expect(202)["job"]["id"].as_str().unwrap().to_owned()
    }
}

pub fn path_of(document: &Value) -> String {
    let kind = document["kind"].as_str().unwrap().to_lowercase();
    let ending = if kind == "mesh" { "es" } else { "s" };
    format!("/v1/{kind}{ending}/{}", document["metadata"]["name"].as_str().unwrap())
}

pub trait Sending {
    async fn answer(self) -> Answer;
}

impl Sending for RequestBuilder {
    async fn answer(self) -> Answer {
        let (http, built) = self.build_split();
        let built = built.unwrap();
        let request = format!("{} {}", built.method(), built.url());
        let response = http.execute(built).await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Answer { request, status, headers, text: response.text().await.unwrap() }
    }
}

#[derive(Debug)]
pub struct Answer {
    /// The method and URL, so that a failed check names its request.
    request: String,
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Answer {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    /// The JSON of an answer that must have this status.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}: {}", self.request, self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    /// The body of an answer that must be an RFC 9457 problem with this status.
    #[track_caller]
    pub fn problem(&self, status: u16) -> Value {
        let body = self.expect(status);
        assert!(self.header("content-type").starts_with("application/problem+json"), "{self:?}");
        let has = |field: &str| body[field].as_str().is_some_and(|text| !text.is_empty());
        assert!(body["status"] == status && has("code") && has("title"), "{self:?}");
        body
    }

    /// The messages of a 422, by path.
    #[track_caller]
    pub fn errors(&self) -> BTreeMap<String, String> {
        let text = |error: &Value, field: &str| error[field].as_str().unwrap().to_owned();
        self.problem(422)["errors"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| (text(it, "path"), text(it, "message")))
            .collect()
    }
}
