//! The socket that the API is served on, with or without TLS.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use meshwright_core::settings::Settings;
use meshwright_runtime::supervisor::supervise;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::http::Http;
use super::options::Options;
use crate::api::connections::Connections;

/// How long requests in flight may take to finish once the service is told to stop.
const DRAIN_TIME: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(500);

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<Tls>,
    settings: Settings,
}

impl Listener {
    pub async fn bind(listen: &str, tls: Option<Tls>, settings: &Settings) -> Result<Self> {
        let socket = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
        let address = socket.local_addr()?;
        if tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!(
                "tokens reach {address} unencrypted; give --tls-cert and --tls-key, or put a proxy in front"
            );
        }
        Ok(Self { socket, address, tls, settings: settings.clone() })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    pub async fn serve(self, router: Router, shutdown: CancellationToken) -> Result<()> {
        let Self { socket, tls, settings, .. } = self;
        let connections = Connections::new(affordable_connections(settings.max_connections)?);
        let acceptor = tls.as_ref().map(|tls| RustlsAcceptor::new(tls.config.clone()));
        let _renewing = tls.map(|tls| supervise("TLS renewal", tls, Tls::follow_renewals));
        let http = Arc::new(Http::new(router, acceptor, &settings, shutdown.clone()));
        let mut open = JoinSet::new();
        while let Some(accepted) = shutdown.run_until_cancelled(socket.accept()).await {
            match accepted {
                Ok((stream, peer)) => {
                    drop(open.spawn(Arc::clone(&http).serve(stream, peer, connections.admit().await)))
                }
                Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                }
            }
            while open.try_join_next().is_some() {}
        }
        drop(socket);
        let _ = timeout(DRAIN_TIME, async { while open.join_next().await.is_some() {} }).await;
        Ok(())
    }
}

/// Callers get at most half of the file descriptors. The rest are for the database, the clouds and Helm.
fn affordable_connections(wanted: u16) -> Result<usize> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).context("cannot read the limit on open files")?;
    let raised = (u64::from(wanted) * 2).min(hard);
    let files = if raised > soft && setrlimit(Resource::RLIMIT_NOFILE, raised, hard).is_ok() { raised } else { soft };
    let most = u16::try_from(files / 2).unwrap_or(u16::MAX).min(wanted);
    if most < wanted {
        tracing::warn!("holding at most {most} connections, as the process may open only {files} files");
    }
    Ok(most.into())
}

/// A certificate chain and its key.
type Pair = (Vec<u8>, Vec<u8>);

#[derive(Clone)]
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
            tracing::info!("loaded a new TLS certificate");
        }
        Ok(())
    }
}

async fn read(path: &Path) -> Result<Vec<u8>> {
    tokio::fs::read(path).await.with_context(|| format!("cannot read {}", path.display()))
}
