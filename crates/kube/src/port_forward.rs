//! Reads a page that a pod serves on its loopback, through the API server, as `kubectl port-forward` would.
//!
//! The pod proxy would be simpler, but the clouds' firewalls keep the API server from most ports of a pod, and it
//! strips the token without which istiod answers only its loopback. The channels are those of k8s.io/kubelet,
//! pkg/cri/streaming/portforward/websocket.go, in the frames of RFC 6455.

use std::io;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use meshwright_core::access::ClusterAccess;
use meshwright_provider::{Class, ProviderError, Result, Services};
use meshwright_runtime::address_guard::Tunnel;
use reqwest::{Certificate, Client, Identity, Proxy, StatusCode, redirect};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::access::{Login, Reach};
use crate::connection::{collection, escape, refusal, root_cause};
use crate::object::Fields;

const TIMEOUT: Duration = Duration::from_secs(20);
const LARGEST_ANSWER: u64 = 4 << 20;
const CONTINUATION: u8 = 0;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const DATA_CHANNEL: u8 = 0;

pub struct PortForward {
    client: Client,
    endpoint: String,
    login: Login,
    _tunnel: Option<Tunnel>,
}

#[derive(Debug, PartialEq)]
pub struct Page {
    pub status: u16,
    pub body: String,
}

impl PortForward {
    pub async fn open(services: &Services, access: &ClusterAccess) -> Result<Self> {
        let (login, tunnel) = (access.login(services).await?, access.tunnel(services).await?);
        let client = client(access, &login, tunnel.as_ref()).map_err(|error| {
            ProviderError::blocked("UnusableEndpoint", format!("cannot connect to {}: {error}", access.endpoint))
        })?;
        Ok(Self { client, endpoint: access.endpoint.clone(), login, _tunnel: tunnel })
    }

    pub async fn get(&self, pod: &Value, port: u16, path: &str) -> Result<Page> {
        let answer = tokio::time::timeout(TIMEOUT, self.exchange(pod, port, path)).await;
        answer.unwrap_or_else(|_| Err(unanswered(pod, "the call timed out")))
    }

    async fn exchange(&self, pod: &Value, port: u16, path: &str) -> Result<Page> {
        let pods = collection("v1", Some(pod.text("/metadata/namespace")), "pods");
        let url = format!("{}{pods}/{}/portforward?ports={port}", self.endpoint, escape(pod.name()));
        let mut request = (self.client.get(url))
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", BASE64_STANDARD.encode(fastrand::u128(..).to_le_bytes()))
            .header("sec-websocket-protocol", "v4.channel.k8s.io");
        if let Some(token) = self.login.token() {
            request = request.bearer_auth(token.expose_secret());
        }
        let response = request.send().await.map_err(|error| unanswered(pod, &root_cause(&error)))?;
        let status = response.status();
        if status != StatusCode::SWITCHING_PROTOCOLS {
            let body = response.json::<Value>().await.unwrap_or_default();
            return Err(refusal(status.as_u16(), body.text("/message"), false));
        }
        let mut stream = response.upgrade().await.map_err(|error| unanswered(pod, &root_cause(&error)))?;
        let talk = async {
            // With HTTP/1.0 the answer has no chunks, and ends with the connection.
            stream.write_all(&frame(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes())).await?;
            stream.flush().await?;
            read_page(&mut stream).await
        };
        talk.await.map_err(|error| unanswered(pod, &error.to_string()))
    }
}

fn client(access: &ClusterAccess, login: &Login, tunnel: Option<&Tunnel>) -> anyhow::Result<Client> {
    let mut client = Client::builder().http1_only().redirect(redirect::Policy::none());
    if !access.certificate_authority.is_empty() {
        let authority = BASE64_STANDARD.decode(&access.certificate_authority)?;
        client = client.tls_certs_only(Certificate::from_pem_bundle(&authority)?);
    }
    if let Login::Certificate { certificate, key } = login {
        let parts = [BASE64_STANDARD.decode(certificate)?, BASE64_STANDARD.decode(key.expose_secret())?];
        client = client.identity(Identity::from_pem(&parts.join(&b'\n'))?);
    }
    if let Some(tunnel) = tunnel {
        client = client.proxy(Proxy::all(tunnel.proxy_url())?);
    }
    Ok(client.build()?)
}

fn unanswered(pod: &Value, cause: &str) -> ProviderError {
    ProviderError::new(Class::Wait, "PodUnreachable", format!("no answer from pod {}: {cause}", pod.name()))
}

/// One message on the data channel. A client must mask what it sends.
fn frame(data: &[u8]) -> Vec<u8> {
    let (length, mask) = (data.len() + 1, fastrand::u32(..).to_le_bytes());
    let mut frame = vec![0x80 | BINARY];
    match length {
        ..126 => frame.push(0x80 | length as u8),
        _ => frame.extend([0x80 | 126].into_iter().chain((length as u16).to_be_bytes())),
    }
    frame.extend(mask);
    frame.extend([DATA_CHANNEL].iter().chain(data).zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask));
    frame
}

async fn read_page(stream: impl AsyncRead + Unpin) -> io::Result<Page> {
    let mut stream = stream.take(LARGEST_ANSWER);
    // The data channel, and the error channel.
    let (mut channels, mut current) = ([Vec::new(), Vec::new()], 0);
    // Some runtimes hang up without a closing frame.
    while let Ok(first) = stream.read_u8().await {
        let length = match stream.read_u8().await? {
            126 => stream.read_u16().await?.into(),
            127 => stream.read_u64().await?,
            length => length.into(),
        };
        let mut payload = Vec::new();
        (&mut stream).take(length).read_to_end(&mut payload).await?;
        match (first & 0x0f, payload.as_slice()) {
            (CLOSE, _) => break,
            (BINARY, [channel, data @ ..]) => {
                current = usize::from(*channel != DATA_CHANNEL);
                channels[current].extend_from_slice(data);
            }
            (CONTINUATION, data) => channels[current].extend_from_slice(data),
            _ => {}
        }
    }
    // Each channel begins with the port's number.
    let [answer, error] = channels.map(|it| String::from_utf8_lossy(it.get(2..).unwrap_or_default()).into_owned());
    let page = answer.split_once("\r\n\r\n").and_then(|(head, body)| {
        Some(Page { status: head.split_whitespace().nth(1)?.parse().ok()?, body: body.to_owned() })
    });
    page.ok_or_else(|| io::Error::other(if error.is_empty() { "it did not answer in HTTP".to_owned() } else { error }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPENING: &[u8] = b"\x82\x03\x00\xa6\x3a\x82\x03\x01\xa6\x3a";

    #[tokio::test]
    async fn a_page_may_come_in_pieces_between_other_frames() {
        let (head, body) = (b"\x02\x14\x00HTTP/1.0 200 OK\r\n\r\n", "x".repeat(300));
        let (ping, continuation, close) = (b"\x89\x00", b"\x80\x7e\x01\x2c", b"\x88\x00");
        let stream = [OPENING, head, ping, continuation, body.as_bytes(), close].concat();
        assert_eq!(read_page(stream.as_slice()).await.unwrap(), Page { status: 200, body });
    }

    #[tokio::test]
    async fn the_kubelets_error_is_passed_on() {
        let stream = [OPENING, b"\x82\x08\x01refused"].concat();
        assert_eq!(read_page(stream.as_slice()).await.unwrap_err().to_string(), "refused");
    }
}
