//! One job's news as a stream that outlives restarts of the service.

use std::time::Duration;

use anyhow::Result;
use async_stream::{stream, try_stream};
use eventsource_stream::Eventsource;
use futures::{Stream, StreamExt};
use meshwright_core::id::JobId;
use reqwest::Method;
use tokio::time::{Instant, sleep};

use crate::answers::{Job, Step};
use crate::client;
use crate::client::Client;

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How long the service may be away before the client gives up.
const TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub enum News {
    /// The job as it stands. It comes before any step.
    Job(Job),
    Step(Step),
    /// The last item.
    Ended(Job),
    ContactLost(anyhow::Error),
    ContactRegained,
}

pub async fn job(client: &Client, id: JobId) -> Result<Job> {
    client.get(&["jobs", &id.to_string()]).await
}

pub async fn steps(client: &Client, id: JobId) -> Result<Vec<Step>> {
    client.list(&["jobs", &id.to_string(), "steps"], &[], usize::MAX).await
}

pub fn watch(client: &Client, id: JobId) -> impl Stream<Item = Result<News>> {
    stream! {
        let mut last_event = 0;
        let mut lost_since = None;
        loop {
            let mut attempt = Box::pin(connect(client, id, &mut last_event));
            while let Some(news) = attempt.next().await {
                match news {
                    Ok(news) => {
                        if lost_since.take().is_some() {
                            yield Ok(News::ContactRegained);
                        }
                        let is_last = matches!(news, News::Ended(_));
                        yield Ok(news);
                        if is_last {
                            return;
                        }
                    }
                    Err(error) if client::is_transient(&error) && lost_since.is_none() => {
                        lost_since = Some(Instant::now());
                        yield Ok(News::ContactLost(error));
                    }
                    Err(error) if client::is_transient(&error) && lost_since.is_some_and(|at| at.elapsed() < TIMEOUT) => {}
                    Err(error) => {
                        yield Err(error.context(format!("cannot follow job {id}")));
                        return;
                    }
                }
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}

/// Follows the job for as long as one connection lasts.
///
/// Only the job itself says that it has ended: its stream also closes when the service stops, and the stream of
/// a job that was retried holds the earlier failure.
fn connect(client: &Client, id: JobId, last_event: &mut u64) -> impl Stream<Item = Result<News>> {
    try_stream! {
        let mut current = job(client, id).await?;
        yield News::Job(current.clone());
        if !current.state.has_ended() {
            let request = client.request(Method::GET, &["jobs", &id.to_string(), "events"])?;
            let response = client.send(request.query(&[("after", *last_event)])).await?;
            let mut events = response.bytes_stream().eventsource();
            while let Some(event) = events.next().await {
                let event = event.map_err(|error| client.unreachable(error))?;
                *last_event = event.id.parse().unwrap_or(*last_event);
                match event.event.as_str() {
                    "step" => yield News::Step(serde_json::from_str(&event.data)?),
                    "job" => {
                        let then: Job = serde_json::from_str(&event.data)?;
                        if !then.state.has_ended() {
                            yield News::Job(then);
                        }
                    }
                    _ => {}
                }
            }
            current = job(client, id).await?;
        }
        if current.state.has_ended() {
            for step in steps(client, id).await? {
                yield News::Step(step);
            }
            yield News::Ended(current);
        }
    }
}
