//! A proxy on loopback that leads to one checked server and nowhere else.
//!
//! It is for clients that resolve names and follow redirects by themselves, as helm does. TLS passes through it.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::{Guard, Unreachable};

const LONGEST_REQUEST: u64 = 8192;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// Closes, with all its connections, when it is dropped.
pub struct Tunnel {
    address: SocketAddr,
    target: Arc<Target>,
    _serving: AbortOnDropHandle<()>,
}

struct Target {
    /// `HOST:PORT`.
    authority: String,
    addresses: Vec<SocketAddr>,
    failure: OnceLock<String>,
}

impl Tunnel {
    pub async fn open(guard: &Guard, server: &Url) -> Result<Self, Unreachable> {
        let (host, port) = (server.host_str().unwrap_or_default(), server.port_or_known_default().unwrap_or_default());
        let addresses = guard.resolve(host, port).await?;
        let target = Arc::new(Target { authority: format!("{host}:{port}"), addresses, failure: OnceLock::new() });

        let no_port = |error| Unreachable::Silent(format!("cannot listen on loopback: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(no_port)?;
        let address = listener.local_addr().map_err(no_port)?;
        let serving = tokio::spawn(serve(listener, Arc::clone(&target)));
        Ok(Self { address, target, _serving: AbortOnDropHandle::new(serving) })
    }

    pub fn proxy_url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Why the server could not be dialled, of which a client learns only that the proxy refused.
    pub fn failure(&self) -> Option<&str> {
        self.target.failure.get().map(String::as_str)
    }
}

async fn serve(listener: TcpListener, target: Arc<Target>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.spawn(relay(client, Arc::clone(&target)));
    }
}

async fn relay(client: TcpStream, target: Arc<Target>) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut client = BufReader::new(client);
    let mut request = String::new();
    let mut head = (&mut client).take(LONGEST_REQUEST);
    while !request.ends_with("\r\n\r\n") {
        if head.read_line(&mut request).await? == 0 {
            return Ok(());
        }
    }
    if !request.starts_with(&format!("CONNECT {} ", target.authority)) {
        return client.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").await;
    }
    match dial(&target.addresses).await {
        Ok(mut server) => {
            server.set_nodelay(true)?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
        }
        Err(error) => {
            target.failure.get_or_init(|| error.to_string());
            client.write_all(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n").await
        }
    }
}

async fn dial(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in addresses {
        outcome = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await.unwrap_or_else(|late| Err(late.into()));
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}
