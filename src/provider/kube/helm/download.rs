//! Fetches a chart from a repository that a spec names. Helm would dial wherever the repository sent it, so it is given
//! only the archive, and every address on the way to that passes the guard.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{ACCEPT, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::Chart;
use crate::crypto::digest;
use crate::guard::{Client, Guard, Unreachable};
use crate::provider::{Class, Failure, Result};

const LARGEST_FILE: usize = 32 << 20;
const MOST_REDIRECTS: usize = 5;
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const CODE: &str = "ChartUnavailable";

#[derive(Deserialize)]
struct Index {
    entries: BTreeMap<String, Vec<Release>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Release {
    version: String,
    urls: Vec<String>,
}

pub async fn archive(guard: Guard, chart: &Chart, limit: Duration) -> Result<Vec<u8>> {
    let client = Client::new(guard, limit)?;
    let repository = chart.repository.trim_end_matches('/');
    let fetching = async {
        match repository.strip_prefix("oci://") {
            // A tag cannot hold a plus.
            Some(path) => pull(&client, &format!("{path}/{}:{}", chart.name, chart.version.replace('+', "_"))).await,
            None => look_up(&client, &address(None, &format!("{repository}/index.yaml"))?, chart).await,
        }
    };
    let late = |_| Err(Failure::new(Class::Transient, CODE, "it took too long"));
    tokio::time::timeout(limit, fetching).await.unwrap_or_else(late).map_err(|failure| Failure {
        message: format!(
            "cannot fetch the chart {} {} from {repository}: {}",
            chart.name, chart.version, failure.message
        ),
        ..failure
    })
}

async fn look_up(client: &Client, index: &Url, chart: &Chart) -> Result<Vec<u8>> {
    let text = contents(get(client, index, None).await?).await?;
    let parsed = tokio::task::spawn_blocking(move || parse_index(&text)).await.ok().flatten();
    let releases =
        parsed.ok_or_else(|| unavailable("its index.yaml is not an index of charts"))?.entries.remove(&chart.name);
    let is_wanted =
        |release: &Release| release.version.trim_start_matches('v') == chart.version.trim_start_matches('v');
    let link = releases.into_iter().flatten().find(is_wanted).and_then(|release| release.urls.into_iter().next());
    let link = link.ok_or_else(|| unavailable("its index does not list that version"))?;
    match link.strip_prefix("oci://") {
        Some(reference) => pull(client, reference).await,
        None => contents(get(client, &address(Some(index), &link)?, None).await?).await,
    }
}

fn parse_index(text: &[u8]) -> Option<Index> {
    // The defaults are too small for a repository with thousands of releases.
    let budget = serde_saphyr::budget! { max_events: 8_000_000, max_nodes: 4_000_000 };
    let as_yaml = || serde_saphyr::from_slice_with_options(text, serde_saphyr::options! { budget: budget }).ok();
    serde_json::from_slice(text).ok().or_else(as_yaml)
}

/// `reference` is `HOST/PATH:TAG`.
async fn pull(client: &Client, reference: &str) -> Result<Vec<u8>> {
    let parts = reference.split_once('/').and_then(|(host, rest)| Some((host, rest.rsplit_once(':')?)));
    let (host, (name, tag)) = parts.ok_or_else(|| unavailable("it names a chart without a tag"))?;
    let host = if host == "docker.io" { "registry-1.docker.io" } else { host };
    let place = |path: String| address(None, &format!("https://{host}/v2/{name}/{path}"));

    let manifest = place(format!("manifests/{tag}"))?;
    let (mut answer, mut token) = (get(client, &manifest, None).await?, None);
    if answer.status() == StatusCode::UNAUTHORIZED {
        let challenge = answer.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let issuer = token_url(challenge, name).ok_or_else(|| unavailable("the registry wants a login"))?;
        let issued = json(get(client, &issuer, None).await?).await?;
        token = issued["token"].as_str().or(issued["access_token"].as_str()).map(str::to_owned);
        answer = get(client, &manifest, token.as_deref()).await?;
    }
    let manifest = json(answer).await?;
    let mut layers = manifest["layers"].as_array().into_iter().flatten();
    let layer = layers.find(|layer| CHART_LAYERS.iter().any(|kind| layer["mediaType"] == *kind));
    let expected = layer.and_then(|layer| layer["digest"].as_str()).ok_or_else(|| unavailable("it is not a chart"))?;
    let archive = contents(get(client, &place(format!("blobs/{expected}"))?, token.as_deref()).await?).await?;
    if format!("sha256:{}", digest(&archive)) != expected {
        return Err(unavailable("the archive does not have the digest that its manifest names"));
    }
    Ok(archive)
}

/// Where a registry's `Bearer` challenge offers an anonymous token to pull `name`.
fn token_url(challenge: &str, name: &str) -> Option<Url> {
    let field = |key: &str| Some(challenge.split_once(&format!("{key}=\""))?.1.split_once('"')?.0);
    let mut url = address(None, field("realm")?).ok()?;
    let service = field("service").map(|service| ("service", service));
    url.query_pairs_mut().extend_pairs(service).append_pair("scope", &format!("repository:{name}:pull"));
    Some(url)
}

/// Registries and release pages keep their files elsewhere. The client does not follow them there: each such place is
/// a new request, judged like the first.
async fn get(client: &Client, first: &Url, token: Option<&str>) -> Result<Response> {
    let mut url = first.clone();
    for _ in 0..=MOST_REDIRECTS {
        let token = token.filter(|_| url.origin() == first.origin());
        let complete = |request: RequestBuilder| {
            let request = request.header(ACCEPT, format!("{MANIFEST}, */*"));
            token.into_iter().fold(request, RequestBuilder::bearer_auth)
        };
        let response = client.send(Method::GET, &url, complete).await?;
        match response.headers().get(LOCATION).and_then(|location| location.to_str().ok()) {
            Some(location) if response.status().is_redirection() => url = address(Some(&url), location)?,
            _ => return Ok(response),
        }
    }
    Err(unavailable("it redirects too often"))
}

async fn contents(mut response: Response) -> Result<Vec<u8>> {
    let status = response.status();
    if !status.is_success() {
        let may_pass = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        return Err(Failure::new(
            if may_pass { Class::Transient } else { Class::Blocked },
            CODE,
            format!("it answered {status}"),
        ));
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Unreachable::from)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > LARGEST_FILE {
            return Err(unavailable(&format!("a file is larger than {} MiB", LARGEST_FILE >> 20)));
        }
    }
    Ok(bytes)
}

async fn json(response: Response) -> Result<Value> {
    serde_json::from_slice(&contents(response).await?).map_err(|_| unavailable("the registry's answer is not JSON"))
}

fn address(base: Option<&Url>, link: &str) -> Result<Url> {
    let url = Url::options().base_url(base).parse(link).ok().filter(|url| matches!(url.scheme(), "https" | "http"));
    url.ok_or_else(|| unavailable("it leads to an address that is not https:// or http://"))
}

fn unavailable(problem: &str) -> Failure {
    Failure::blocked(CODE, problem)
}
