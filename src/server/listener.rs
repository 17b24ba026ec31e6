//! The socket that the API is served on, with or without TLS.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use axum_server::{Handle, Server};
use tokio::net::TcpListener;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::options::Options;

/// How long requests in flight may take to finish once the service is told to stop.
const DRAIN_TIME: Duration = Duration::from_secs(5);

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<Tls>,
}

impl Listener {
    pub async fn bind(listen: &str, tls: Option<Tls>) -> Result<Self> {
        let socket = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
        let address = socket.local_addr()?;
        if tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!(
                "tokens reach {address} unencrypted; give --tls-cert and --tls-key, or put a proxy in front"
            );
        }
        Ok(Self { socket, address, tls })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    pub async fn serve(self, router: Router, shutdown: CancellationToken) -> Result<()> {
        let handle = Handle::<SocketAddr>::new();
        let server = Server::from_listener(self.socket).handle(handle.clone());
        let _stopping = AbortOnDropHandle::new(tokio::spawn(async move {
            shutdown.cancelled().await;
            handle.graceful_shutdown(Some(DRAIN_TIME));
        }));
        // A stream's events are small writes, each of which would otherwise wait 40 ms for the last one's ACK.
        let (plain, service) = (NoDelayAcceptor::new(), router.into_make_service());
        let served = match self.tls {
            None => server.acceptor(plain).serve(service).await,
            Some(tls) => {
                let acceptor = RustlsAcceptor::new(tls.config.clone()).acceptor(plain);
                let _renewing = AbortOnDropHandle::new(tokio::spawn(tls.follow_renewals()));
                server.acceptor(acceptor).serve(service).await
            }
        };
        served.context("the HTTP server failed")
    }
}

/// A certificate chain and its key.
type Pair = (Vec<u8>, Vec<u8>);

pub struct Tls {
    config: RustlsConfig,
    files: [PathBuf; 2],
    last_read: Pair,
    interval: Duration,
}

impl Tls {
    pub async fn load(options: &Options) -> Result<Option<Self>> {
        let (Some(cert), Some(key)) = (options.tls_cert.clone(), options.tls_key.clone()) else { return Ok(None) };
        let last_read = (read(&cert).await?, read(&key).await?);
        let config = RustlsConfig::from_pem(last_read.0.clone(), last_read.1.clone()).await.with_context(|| {
            format!("{} and {} are not a certificate and its private key, in PEM", cert.display(), key.display())
        })?;
        Ok(Some(Self { config, files: [cert, key], last_read, interval: options.settings.poll_interval }))
    }

    /// Certificate managers replace the files in place, and not always both at once.
    async fn follow_renewals(mut self) {
        loop {
            sleep(self.interval).await;
            if let Err(error) = self.reload().await {
                tracing::warn!("keeping the TLS certificate that is in use: {error:#}");
            }
        }
    }

    async fn reload(&mut self) -> Result<()> {
        let pair = (read(&self.files[0]).await?, read(&self.files[1]).await?);
        if pair != self.last_read {
            self.last_read = pair.clone();
            self.config.reload_from_pem(pair.0, pair.1).await?;
            tracing::info!("took up a new TLS certificate");
        }
        Ok(())
    }
}

async fn read(path: &Path) -> Result<Vec<u8>> {
    tokio::fs::read(path).await.with_context(|| format!("cannot read {}", path.display()))
}
