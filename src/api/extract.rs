//! The parts of a request. Each stands in for one of axum's extractors, and refuses with a [`Problem`].

use std::convert::Infallible;
use std::error::Error as _;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::header::IF_MATCH;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use meshwright_core::caller::Caller;
use meshwright_core::id::JobId;
use meshwright_spec as spec;
use meshwright_spec::{Invalid, ValidationError};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::form_urlencoded;
use utoipa::IntoParams;
use utoipa::openapi::path::{Parameter, ParameterIn};

use super::problem::{Code, Problem, Result};
use super::trail::Trail;
use super::{App, MAX_BODY_BYTES};
use crate::admission::Precondition;

impl FromRequestParts<App> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        left_with(parts)
    }
}

impl FromRequestParts<App> for Trail {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        left_with(parts)
    }
}

/// What the gate, or a layer of the route, has left with the request.
pub fn left_with<T: Clone + Send + Sync + 'static>(parts: &Parts) -> Result<T> {
    parts
        .extensions
        .get()
        .cloned()
        .ok_or_else(|| Problem::internal("a handler needs a request extension that its route does not set"))
}

/// The variable part of the path.
pub struct Segment<T>(pub T);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Named {
    /// The object's `metadata.name`.
    pub name: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct OfJob {
    /// The job's id.
    pub id: JobId,
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Segment<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        match Path::from_request_parts(parts, state).await {
            Ok(Path(value)) if !holds_nul(parts.uri.path()) => Ok(Self(value)),
            _ => Err(Problem::new(Code::NotFound, "the name or id in the path is not valid")),
        }
    }
}

/// The query string. Every `T` denies unknown fields, so that a mistyped `dryRun` never applies.
pub struct Parameters<T>(pub T);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

impl IntoParams for Nothing {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        Vec::new()
    }
}

pub type NoParameters = Parameters<Nothing>;

impl<S: Send + Sync, T: DeserializeOwned + IntoParams> FromRequestParts<S> for Parameters<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = query_pairs(parts)?;
        require_known(&pairs, &names::<T>())?;
        read_query(&pairs).map(Self)
    }
}

/// A query string of two groups of parameters, so that routes can share one. Serde's `flatten` would not do, as it
/// can neither refuse unknown fields nor read numbers from a query.
pub struct Both<A, B>(pub A, pub B);

impl<S, A, B> FromRequestParts<S> for Both<A, B>
where
    S: Send + Sync,
    A: DeserializeOwned + IntoParams,
    B: DeserializeOwned + IntoParams,
{
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let (pairs, of_first) = (query_pairs(parts)?, names::<A>());
        require_known(&pairs, &[of_first.clone(), names::<B>()].concat())?;
        let (first, second): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|(key, _)| of_first.contains(key));
        Ok(Self(read_query(&first)?, read_query(&second)?))
    }
}

fn names<T: IntoParams>() -> Vec<String> {
    T::into_params(|| None).into_iter().map(|parameter| parameter.name).collect()
}

fn require_known(pairs: &[(String, String)], known: &[String]) -> Result<()> {
    let Some((key, _)) = pairs.iter().find(|(key, _)| !known.contains(key)) else { return Ok(()) };
    let advice = if known.is_empty() { "remove it".to_owned() } else { format!("allowed: {}", known.join(", ")) };
    Err(Problem::new(Code::BadRequest, format!("unknown parameter `{key}`; {advice}")))
}

/// A repeated `label` comes out in the comma-separated form, as the deserialiser takes each parameter only once.
fn query_pairs(parts: &Parts) -> Result<Vec<(String, String)>> {
    let query = parts.uri.query().unwrap_or_default();
    if holds_nul(query) {
        return Err(Problem::new(Code::BadRequest, "a query parameter holds a NUL character"));
    }
    let (labels, mut pairs): (Vec<_>, Vec<_>) =
        form_urlencoded::parse(query.as_bytes()).into_owned().partition(|(key, _)| key == "label");
    let labels: Vec<_> = labels.into_iter().map(|(_, value)| value).collect();
    pairs.extend((!labels.is_empty()).then(|| ("label".to_owned(), labels.join(","))));
    Ok(pairs)
}

fn read_query<T: DeserializeOwned>(pairs: &[(String, String)]) -> Result<T> {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let invalid = |cause: String| Problem::new(Code::BadRequest, format!("a query parameter is not valid: {cause}"));
    let uri = Uri::try_from(format!("/?{query}")).map_err(|error| invalid(error.to_string()))?;
    // The rejection's source names the parameter, without axum's preamble.
    let parsed = Query::<T>::try_from_uri(&uri)
        .map_err(|error| invalid(error.source().map_or_else(|| error.body_text(), |cause| cause.to_string())))?;
    Ok(parsed.0)
}

/// PostgreSQL cannot even compare such a text.
fn holds_nul(encoded: &str) -> bool {
    encoded.contains("%00")
}

/// The body, whatever its `Content-Type` says: curl's default is wrong, and proxies drop the header.
pub struct Payload(pub Bytes);

impl Payload {
    /// Reads a body that is not a document, in any encoding that a document may have. A refusal shows `example`.
    pub fn json<T: DeserializeOwned>(&self, example: &str) -> Result<T, Invalid> {
        let unreadable =
            |error| ValidationError::new("", format!("the request body must be JSON such as {example}: {error}"));
        let text = spec::decode(&self.0)?;
        // Broken JSON would be built up to its mistake, whatever its size.
        serde_json::from_str::<serde::de::IgnoredAny>(&text).map_err(unreadable)?;
        spec::check_json_size(&text)?;
        Ok(serde_json::from_str(&text).map_err(unreadable)?)
    }
}

impl FromRequest<App> for Payload {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        within_body_timeout(app, Bytes::from_request(request, app)).await?.map(Self).map_err(|error| {
            match error.status() {
                StatusCode::PAYLOAD_TOO_LARGE => Problem::new(
                    Code::TooLarge,
                    format!("the request body is larger than the limit of {} MiB", MAX_BODY_BYTES >> 20),
                ),
                _ => Problem::new(Code::BadRequest, "the request body did not arrive whole; send the request again"),
            }
        })
    }
}

pub async fn within_body_timeout<T>(app: &App, reading: impl Future<Output = T>) -> Result<T> {
    let limit = app.services.settings.body_timeout;
    tokio::time::timeout(limit, reading).await.map_err(|_| {
        Problem::new(
            Code::RequestTimeout,
            format!("the request body did not arrive within {}", humantime::format_duration(limit)),
        )
    })
}

#[derive(IntoParams)]
#[into_params(names("If-Match"), parameter_in = Header)]
pub struct IfMatch(
    /// The `ETag` of an earlier read. The write happens only if the object has not been written since.
    #[param(value_type = Option<String>, nullable = false)]
    pub Precondition,
);

impl<S: Send + Sync> FromRequestParts<S> for IfMatch {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let headers = parts.headers.get_all(IF_MATCH);
        let tags: Vec<&str> = headers.iter().flat_map(|line| line.to_str().unwrap_or_default().split(',')).collect();
        // A proxy that compresses an answer marks its tag as weak.
        let revision = |tag: &&str| tag.trim().trim_start_matches("W/").trim_matches('"').to_owned();
        Ok(Self(match tags.as_slice() {
            [] => Precondition::None,
            ["*"] => Precondition::Exists,
            tags => Precondition::Revision(tags.iter().map(revision).collect()),
        }))
    }
}
