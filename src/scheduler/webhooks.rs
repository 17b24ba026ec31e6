//! Sends what is in the outbox. Each endpoint has a loop of its own, so a slow one holds up no other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use futures::future::join_all;
use meshwright_core::config_file::webhooks::Endpoint;
use meshwright_core::notification::signature::{ID_HEADER, SIGNATURE_HEADER, TIMESTAMP_HEADER};
use meshwright_provider::Services;
use meshwright_runtime::address_guard::{Client, Guard, Unreachable};
use meshwright_store::outbox;
use meshwright_store::outbox::{Attempt, Claimed, Verdict};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use tokio::time::sleep;

const TIMEOUT: Duration = Duration::from_secs(15);
/// How many requests one replica has in flight to one endpoint.
const AT_ONCE: u16 = 8;
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);
const REPEAT_SUBSCRIPTIONS: Duration = Duration::from_mins(5);

/// Runs until it is dropped. A delivery that is in flight then falls due again when its lease ends.
pub async fn run(services: Arc<Services>) {
    let services = &*services;
    let endpoints = &services.settings.config.webhooks;
    let repeating = async {
        loop {
            sleep(REPEAT_SUBSCRIPTIONS).await;
            if let Err(error) = outbox::subscribe(services.store.pool(), endpoints).await {
                tracing::warn!(%error, "cannot renew the webhook subscriptions");
            }
        }
    };
    let serving: Vec<_> = endpoints.iter().map(|(name, endpoint)| serve(services, name, endpoint)).collect();
    tokio::join!(repeating, join_all(serving));
}

async fn serve(services: &Services, name: &str, endpoint: &Endpoint) {
    let (settings, pool) = (&services.settings, services.store.pool());
    let guard = Guard::new([settings.allow_networks.as_slice(), &endpoint.allow_networks].concat());
    let client = match Client::new(guard, TIMEOUT) {
        Ok(client) => client,
        Err(error) => return tracing::error!(%error, endpoint = name, "cannot make an HTTP client; nothing is sent"),
    };
    loop {
        let claimed = outbox::claim(pool, name, endpoint.team.as_deref(), AT_ONCE, TIMEOUT + settings.lease).await;
        let claimed = claimed.unwrap_or_else(|error| {
            tracing::warn!(%error, endpoint = name, "cannot read the outbox");
            Vec::new()
        });
        if claimed.is_empty() {
            sleep(settings.poll_interval.min(Duration::from_secs(1))).await;
        }
        let sending: Vec<_> = claimed.iter().map(|it| deliver(services, &client, (name, endpoint), it)).collect();
        join_all(sending).await;
    }
}

async fn deliver(services: &Services, client: &Client, (name, endpoint): (&str, &Endpoint), delivery: &Claimed) {
    let (at, started) = (Utc::now(), Instant::now());
    let id = delivery.id.to_string();
    let body = &delivery.body;
    let signatures: Vec<_> = endpoint.keys.iter().map(|key| key.sign(&id, at.timestamp(), body.as_bytes())).collect();
    let complete = |request: RequestBuilder| {
        let signed = request.header(ID_HEADER, &id).header(TIMESTAMP_HEADER, at.timestamp());
        signed
            .header(SIGNATURE_HEADER, signatures.join(" "))
            .header(CONTENT_TYPE, "application/json")
            .body(body.clone())
    };
    // The answer's body is never read, so nothing that an endpoint says reaches the log.
    let answer = client.send(Method::POST, &endpoint.url, complete).await;
    let pause = usize::try_from(delivery.failures).ok().and_then(|failures| endpoint.retries.get(failures));
    let verdict = verdict_on(&answer, pause.copied());
    let attempt = Attempt {
        at,
        duration_ms: started.elapsed().as_millis().try_into().unwrap_or(u32::MAX),
        status: answer.as_ref().ok().map(|response| response.status().as_u16()),
        error: answer.err().map(|error| error.to_string()),
    };
    if matches!(verdict, Verdict::Failed) {
        tracing::warn!(
            endpoint = name,
            id,
            status = attempt.status,
            error = attempt.error,
            "gave up on a webhook delivery"
        );
    }
    if let Err(error) = outbox::record(services.store.pool(), delivery, &attempt, verdict).await {
        tracing::warn!(%error, endpoint = name, id, "cannot record a webhook's attempt; it will be sent again");
    }
}

/// `pause` is the schedule's next, if it has one left.
fn verdict_on(answer: &Result<Response, Unreachable>, pause: Option<Duration>) -> Verdict {
    let asked = match answer {
        Ok(response) if response.status().is_success() => return Verdict::Delivered,
        Ok(response) if response.status() == StatusCode::GONE => return Verdict::Failed,
        Ok(response) => response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok()),
        Err(_) => None,
    };
    let asked = Duration::from_secs(asked.unwrap_or(0)).min(LONGEST_RETRY_AFTER);
    pause.map_or(Verdict::Failed, |pause| Verdict::Retry(pause.mul_f64(1.0 + fastrand::f64() / 10.0).max(asked)))
}
