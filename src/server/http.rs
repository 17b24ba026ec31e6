//! One connection's life: the TLS handshake, HTTP/1 or HTTP/2, and the time that each may take.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::ConnectInfo;
use axum::response::Response;
use axum_server::accept::Accept;
use axum_server::tls_rustls::RustlsAcceptor;
use futures::StreamExt;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use meshwright_core::settings::Settings;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::api::connections::{Connection, InFlight};

/// How long a client has to take its leave, once it is told that an idle connection ends.
const CLOSING_TIME: Duration = Duration::from_secs(2);
/// Of a request's line and headers. Every connection may hold this much before its caller is known.
const MOST_HEADER_BYTES: u32 = 64 << 10;

pub struct Http {
    protocols: Builder<TokioExecutor>,
    tls: Option<RustlsAcceptor>,
    router: TowerToHyperService<Router>,
    header_timeout: Duration,
    idle_timeout: Duration,
    shutdown: CancellationToken,
}

impl Http {
    pub fn new(router: Router, tls: Option<RustlsAcceptor>, settings: &Settings, shutdown: CancellationToken) -> Self {
        let Settings { header_timeout, idle_timeout, .. } = *settings;
        let mut protocols = Builder::new(TokioExecutor::new());
        // Hyper's own timeout for headers would miss HTTP/2, so `Connection::idle_for` takes its place.
        protocols.http1().header_read_timeout(None).max_buf_size(MOST_HEADER_BYTES as usize);
        // Pings find a client that has vanished with streams open.
        protocols.http2().timer(TokioTimer::new()).keep_alive_interval(idle_timeout);
        let tls = tls.map(|tls| tls.handshake_timeout(header_timeout));
        Self { protocols, tls, router: TowerToHyperService::new(router), header_timeout, idle_timeout, shutdown }
    }

    pub async fn serve(self: Arc<Self>, socket: TcpStream, peer: SocketAddr, connection: Connection) {
        let first_request_by = Instant::now() + self.header_timeout;
        let serving = async {
            // A stream's events are small writes, each of which would otherwise wait 40 ms for the last one's ACK.
            socket.set_nodelay(true)?;
            let Some(tls) = &self.tls else { return self.answer(socket, peer, &connection, first_request_by).await };
            let Some(handshake) = self.shutdown.run_until_cancelled(tls.accept(socket, ())).await else {
                return Ok(());
            };
            let (stream, _) = handshake?;
            self.answer(stream, peer, &connection, first_request_by).await
        };
        tokio::select! {
            () = connection.evicted() => tracing::debug!(%peer, "closed a connection to make room for another"),
            served = serving => {
                if let Err(error) = served {
                    tracing::debug!(%peer, %error, "a connection failed");
                }
            }
        }
    }

    async fn answer(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: SocketAddr,
        connection: &Connection,
        first_request_by: Instant,
    ) -> std::io::Result<()> {
        let service = service_fn(|mut request: http::Request<Incoming>| {
            let in_flight = connection.begin_request();
            request.extensions_mut().insert(ConnectInfo(peer));
            request.extensions_mut().insert(Arc::clone(&in_flight));
            let answering = self.router.call(request);
            async move { Ok::<_, Infallible>(while_streaming(answering.await?, in_flight)) }
        });
        let mut serving = pin!(self.protocols.serve_connection(TokioIo::new(stream), service));
        let first = first_request_by.saturating_duration_since(Instant::now());
        tokio::select! {
            served = &mut serving => return served.map_err(std::io::Error::other),
            () = connection.idle_for(first, self.idle_timeout) => {}
            () = self.shutdown.cancelled() => {}
        }
        if !connection.was_used() {
            return Ok(());
        }
        serving.as_mut().graceful_shutdown();
        tokio::select! {
            served = serving => served.map_err(std::io::Error::other),
            () = connection.idle_for(CLOSING_TIME, CLOSING_TIME) => Ok(()),
        }
    }
}

/// A stream keeps its request in flight. Any other answer is complete, and a client that is slow to read it is idle.
fn while_streaming(response: Response, in_flight: Arc<InFlight>) -> Response {
    if response.body().size_hint().exact().is_some() {
        return response;
    }
    let hold = move |_: &_| _ = &in_flight;
    response.map(|body| Body::from_stream(body.into_data_stream().inspect(hold)))
}
