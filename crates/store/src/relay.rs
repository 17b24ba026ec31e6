//! Carries the connections to PostgreSQL, so that those that have gone silent can be closed.
//!
//! sqlx has no read timeout and does not give out its sockets. A query on a connection that a failover has left dead
//! would wait, and keep its place in the pool, for as long as the kernel does. So sqlx connects to a Unix socket of this
//! process instead. TLS passes through it, and is still verified against the database's host name.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use meshwright_runtime::supervisor::supervise;
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use tempfile::TempDir;
use tokio::io::{copy, split};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::either::Either;
use tokio_util::io::InspectReader;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

/// How long the server may leave a message unanswered. It ends slow statements sooner, so no live connection gets here.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(15);
/// How long a connection may carry nothing at all, as when the rest of an answer never comes.
pub const IDLE_LIMIT: Duration = Duration::from_secs(75);
const TICK: Duration = Duration::from_secs(1);
const DIAL_LIMIT: Duration = Duration::from_secs(5);
/// A server that is restarting refuses connections for a moment.
const REDIAL_TIME: Duration = Duration::from_secs(2);
const REDIAL_PAUSE: Duration = Duration::from_millis(100);

/// Takes no more connections once it is dropped.
pub struct Relay {
    options: PgConnectOptions,
    _accepting: AbortOnDropHandle<()>,
    _directory: Option<TempDir>,
}

struct Shared {
    listener: UnixListener,
    server: Address,
    /// When the last message was sent that went unanswered.
    silent_since: watch::Sender<Instant>,
    on_silence: Box<dyn Fn() + Send + Sync>,
    is_unreachable: AtomicBool,
}

impl Relay {
    /// `on_silence` is called before silent connections are closed.
    pub fn start(options: PgConnectOptions, on_silence: impl Fn() + Send + Sync + 'static) -> io::Result<Self> {
        // Linux has abstract sockets, which need no writable directory and leave nothing behind after a kill.
        let directory = if cfg!(target_os = "linux") { None } else { Some(tempfile::tempdir()?) };
        let place = match &directory {
            Some(directory) => directory.path().to_owned(),
            None => PathBuf::from(format!("\0meshwright-{}", Uuid::new_v4())),
        };
        let shared = Arc::new(Shared {
            listener: UnixListener::bind(socket_in(&place, options.get_port()))?,
            server: Address::of(&options),
            silent_since: watch::Sender::new(Instant::now()),
            on_silence: Box::new(on_silence),
            is_unreachable: AtomicBool::new(false),
        });
        let accepting = supervise("database relay", shared, accept);
        Ok(Self { options: options.socket(place), _accepting: accepting, _directory: directory })
    }

    /// The options that were given, leading through the relay.
    pub fn options(&self) -> &PgConnectOptions {
        &self.options
    }
}

async fn accept(shared: Arc<Shared>) {
    loop {
        match shared.listener.accept().await {
            Ok((client, _)) if is_from_this_process(&client) => drop(tokio::spawn(carry(Arc::clone(&shared), client))),
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(%error, "cannot open a connection to the database");
                sleep(TICK).await;
            }
        }
    }
}

/// An abstract socket has no permissions, and the server may trust whatever comes from this process.
fn is_from_this_process(client: &UnixStream) -> bool {
    client.peer_cred().is_ok_and(|peer| peer.pid() == Some(std::process::id().cast_signed()))
}

#[derive(Clone, Copy, PartialEq)]
struct Traffic {
    heard_at: Instant,
    /// When the first message was sent that the server has said nothing after.
    asked_at: Option<Instant>,
}

async fn carry(shared: Arc<Shared>, mut client: UnixStream) {
    let dialled =
        timeout(DIAL_LIMIT, shared.server.dial()).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
    // sqlx learns only that the connection was closed, so the cause is logged here, once for each outage.
    let was_unreachable = shared.is_unreachable.swap(dialled.is_err(), Ordering::Relaxed);
    let server = match dialled {
        Ok(server) => server,
        Err(_) if was_unreachable => return,
        Err(error) => return tracing::warn!(%error, "cannot connect to the database"),
    };

    let (note, traffic) = watch::channel(Traffic { heard_at: Instant::now(), asked_at: None });
    let ((from_client, mut to_client), (from_server, mut to_server)) = (client.split(), split(server));
    let mut questions = InspectReader::new(from_client, |_: &[u8]| {
        note.send_modify(|it| it.asked_at = it.asked_at.or_else(|| Some(Instant::now())));
    });
    let mut answers = InspectReader::new(from_server, |_: &[u8]| {
        note.send_replace(Traffic { heard_at: Instant::now(), asked_at: None });
    });
    // Whichever ends, both sockets close, which is how sqlx and the server learn of it.
    tokio::select! {
        _ = copy(&mut answers, &mut to_client) => {}
        _ = copy(&mut questions, &mut to_server) => {}
        () = until_silent(&shared, &traffic) => {}
        () = until_suspect(&shared, &traffic) => {}
    }
}

/// It counts ticks instead of reading the clock, so that a process that was frozen does not blame the server.
async fn until_silent(shared: &Shared, traffic: &watch::Receiver<Traffic>) {
    let (mut last, mut quiet) = (*traffic.borrow(), Duration::ZERO);
    loop {
        sleep(TICK).await;
        let now = *traffic.borrow();
        (last, quiet) = (now, if now == last { quiet + TICK } else { Duration::ZERO });
        match now.asked_at {
            Some(asked_at) if quiet >= SILENCE_LIMIT => {
                let seconds = SILENCE_LIMIT.as_secs();
                tracing::warn!("a database connection has been silent for {seconds} s; closing all that are as quiet");
                (shared.on_silence)();
                shared.silent_since.send_modify(|since| *since = asked_at.max(*since));
                return;
            }
            None if quiet >= IDLE_LIMIT => return tracing::debug!("closing an idle database connection"),
            _ => {}
        }
    }
}

/// Connections go silent together. One that has heard nothing since another went silent does not wait out its own limit.
async fn until_suspect(shared: &Shared, traffic: &watch::Receiver<Traffic>) {
    let _ = shared.silent_since.subscribe().wait_for(|since| traffic.borrow().heard_at < *since).await;
}

/// Where sqlx would have connected.
enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl Address {
    fn of(options: &PgConnectOptions) -> Self {
        let (host, port) = (options.get_host(), options.get_port());
        if let Some(directory) = options.get_socket() {
            return Self::Unix(socket_in(directory, port));
        }
        if host.starts_with('/') {
            return Self::Unix(socket_in(Path::new(host), port));
        }
        // Only the URL shows `hostaddr`, and making one panics for some hosts and users.
        let url = options.clone().host("localhost").username("user").to_url_lossy();
        let address = url.query_pairs().find(|(name, _)| name == "hostaddr").map(|(_, address)| address.into_owned());
        Self::Tcp(address.unwrap_or_else(|| host.trim_matches(['[', ']']).to_owned()), port)
    }

    async fn dial(&self) -> io::Result<Either<TcpStream, UnixStream>> {
        let started = Instant::now();
        loop {
            match self.dial_once().await {
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused && started.elapsed() < REDIAL_TIME => {}
                outcome => return outcome,
            }
            sleep(REDIAL_PAUSE).await;
        }
    }

    /// The name is looked up each time, as a failover moves it.
    async fn dial_once(&self) -> io::Result<Either<TcpStream, UnixStream>> {
        match self {
            Self::Tcp(host, port) => {
                let stream = TcpStream::connect((host.as_str(), *port)).await?;
                stream.set_nodelay(true)?;
                Ok(Either::Left(stream))
            }
            Self::Unix(path) => Ok(Either::Right(UnixStream::connect(path).await?)),
        }
    }
}

fn socket_in(directory: &Path, port: u16) -> PathBuf {
    PathBuf::from(format!("{}/.s.PGSQL.{port}", directory.display()))
}
