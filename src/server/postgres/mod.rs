//! The private PostgreSQL that `serve` runs when it is given no database.
//!
//! It opens no TCP port. It trusts whoever reaches its Unix socket, in a directory that only its owner can enter.

mod home;
mod programs;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use home::Home;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tempfile::TempDir;
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::time::{Instant, sleep, timeout};

const USER: &str = "meshwright";
/// With no TCP listener, the port only names the socket.
const PORT: u16 = 5432;
/// A socket's whole path must fit in 104 bytes on macOS.
const LONGEST_SOCKET_DIRECTORY: usize = 85;
const UNFINISHED_PREFIX: &str = "initdb-";
const POLL: Duration = Duration::from_millis(50);
/// How long a predecessor's processes may stand in the way of a new server.
const TAKEOVER_TIME: Duration = Duration::from_secs(5);
const STOP_TIME: Duration = Duration::from_secs(60);
/// PostgreSQL's "fast shutdown". SIGTERM would wait for every client to leave.
const STOP_SIGNAL: Signal = Signal::SIGINT;

pub struct PrivatePostgres {
    server: Server,
    socket_directory: PathBuf,
    log: PathBuf,
    _short_socket_directory: Option<TempDir>,
    /// The kernel releases it when this process ends, however it ends.
    _lock: File,
}

impl PrivatePostgres {
    pub async fn start(data_dir: &Path) -> Result<Self> {
        let lock = lock(data_dir)?;
        let home = Home::open(data_dir)?;
        let programs = programs::find(&home).await?;
        remove_unfinished(&home)?;
        if !home.data().exists() {
            initialise(&home, &programs).await?;
        }
        let too_long = home.path.as_os_str().len() > LONGEST_SOCKET_DIRECTORY;
        let short = too_long.then(|| home.temporary_directory(Path::new("/tmp"), "meshwright-")).transpose()?;
        let socket_directory = short.as_ref().map_or(home.path.as_path(), TempDir::path).to_owned();
        let log = data_dir.join("postgres.log");

        let server = take_over(&home, || Server::spawn(&home, &programs, &socket_directory, &log)).await?;
        let server = server.with_context(|| format!("the private PostgreSQL does not start:\n{}", tail(&log)))?;
        let (data, socket) = (home.data(), socket_directory.display());
        tracing::info!(data = %data.display(), %socket, programs = %programs.display(), "running a private PostgreSQL");
        Ok(Self { server, socket_directory, log, _short_socket_directory: short, _lock: lock })
    }

    pub fn connect_options(&self) -> PgConnectOptions {
        let options = PgConnectOptions::new_without_pgpass().socket(&self.socket_directory).port(PORT);
        options.username(USER).database("postgres").ssl_mode(PgSslMode::Disable)
    }

    /// Resolves if the server ends by itself.
    pub async fn failure(&mut self) -> anyhow::Error {
        match self.server.0.wait().await {
            Ok(status) => anyhow!("the private PostgreSQL ended ({status}):\n{}", tail(&self.log)),
            Err(error) => error.into(),
        }
    }

    pub async fn stop(mut self) -> Result<()> {
        self.server.ask_to_stop();
        timeout(STOP_TIME, self.server.0.wait()).await.context("the private PostgreSQL does not stop")??;
        Ok(())
    }
}

/// Asks the process to stop when dropped.
struct Server(Child);

impl Server {
    fn spawn(home: &Home, programs: &Path, socket_directory: &Path, log: &Path) -> Result<Self> {
        let log = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        // The setting is a list, so a comma in the path needs the quotes.
        let quoted = socket_directory.to_string_lossy().replace('"', "\"\"");
        let mut command = home.command(&programs.join("postgres"));
        command.arg("-D").arg(home.data()).arg(format!("--port={PORT}"));
        command.args(["--listen_addresses=", "--unix_socket_permissions=0700", "--log_checkpoints=off"]);
        command.arg(format!("--unix_socket_directories=\"{quoted}\""));
        Ok(Self(command.stdout(log.try_clone()?).stderr(log).spawn().context("cannot run postgres")?))
    }

    /// None if it exits first. There is no deadline, since recovery takes as long as it takes.
    async fn once_ready(mut self, home: &Home) -> Result<Option<Self>> {
        while self.0.try_wait()?.is_none() {
            if PidFile::read(home).is_some_and(|file| Some(file.pid) == self.pid() && file.is_ready) {
                return Ok(Some(self));
            }
            sleep(POLL).await;
        }
        Ok(None)
    }

    fn pid(&self) -> Option<Pid> {
        Some(Pid::from_raw(self.0.id()?.try_into().ok()?))
    }

    fn ask_to_stop(&self) {
        if let Some(Err(error)) = self.pid().map(|pid| kill(pid, STOP_SIGNAL)) {
            tracing::warn!(%error, "cannot signal the private PostgreSQL");
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.ask_to_stop();
    }
}

/// What a server says about itself in `postmaster.pid`.
struct PidFile {
    pid: Pid,
    socket: PathBuf,
    is_ready: bool,
}

impl PidFile {
    /// Ignores a file that came with a copy of another directory: it names the original's server.
    fn read(home: &Home) -> Option<Self> {
        let text = fs::read_to_string(home.pid_file()).ok()?;
        let [pid, data, _started, port, sockets, _address, _memory, status] = text.lines().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        (Path::new(data) == home.data()).then_some(Self {
            pid: Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 1)?),
            socket: Path::new(sockets).join(format!(".s.PGSQL.{port}")),
            is_ready: status.trim() == "ready",
        })
    }
}

fn lock(data_dir: &Path) -> Result<File> {
    let path = data_dir.join("postgres.lock");
    let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!(
            "another meshwright serve is already running the private PostgreSQL of {}. \
             Replicas need a shared database: set DATABASE_URL",
            data_dir.display()
        ),
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
    }
}

/// Initialises under another name, so that a kill never leaves half a database in the real place.
async fn initialise(home: &Home, programs: &Path) -> Result<()> {
    let unfinished = home.temporary_directory(&home.path, UNFINISHED_PREFIX)?;
    let mut command = home.command(&programs.join("initdb"));
    command.args(["--username", USER, "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8", "--no-locale"]);
    let output = command.arg(unfinished.path()).kill_on_drop(true).output().await.context("cannot run initdb")?;
    ensure!(output.status.success(), "initdb failed ({}):\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    fs::rename(unfinished.keep(), home.data())?;
    Ok(File::open(&home.path)?.sync_all()?)
}

fn remove_unfinished(home: &Home) -> Result<()> {
    for entry in fs::read_dir(&home.path)?.flatten() {
        // An orphaned initdb may still be writing there. Then the next start removes the rest.
        if entry.file_name().to_string_lossy().starts_with(UNFINISHED_PREFIX)
            && let Err(error) = fs::remove_dir_all(entry.path())
        {
            tracing::debug!(%error, "an unfinished database stays for now");
        }
    }
    Ok(())
}

/// Starts a server in the place of whatever an earlier run left behind.
async fn take_over(home: &Home, spawn: impl Fn() -> Result<Server>) -> Result<Option<Server>> {
    // An orphan that is itself still starting has no socket to be known by, so one try is not enough.
    let deadline = Instant::now() + TAKEOVER_TIME;
    while Instant::now() < deadline {
        stop_orphan(home).await?;
        if let Some(server) = spawn()?.once_ready(home).await? {
            return Ok(Some(server));
        }
        sleep(10 * POLL).await;
    }

    // PostgreSQL takes a zombie, or a stranger with a reused id, for a live server. It knows a file that names its
    // own parent to be stale, and even then refuses to start while a process holds the data's shared memory.
    let path = home.pid_file();
    let (Some(_), Ok(original)) = (PidFile::read(home), fs::read_to_string(&path)) else { return Ok(None) };
    let disowned = format!("{}{}", Pid::this(), original.trim_start_matches(|c: char| c.is_ascii_digit()));
    fs::write(&path, &disowned)?;
    let server = spawn()?.once_ready(home).await?;
    if fs::read_to_string(&path).is_ok_and(|text| text == disowned) {
        fs::write(&path, original)?;
    }
    Ok(server)
}

/// Stops the server that a killed service left behind.
async fn stop_orphan(home: &Home) -> Result<()> {
    let Some(PidFile { pid, socket, .. }) = PidFile::read(home) else { return Ok(()) };
    // After a reboot the id may be a stranger's, so only a server that still answers is signalled.
    if UnixStream::connect(&socket).await.is_err() {
        return Ok(());
    }
    tracing::info!(%pid, "stopping the PostgreSQL that an earlier run left behind");
    match kill(pid, STOP_SIGNAL) {
        Ok(()) | Err(nix::Error::ESRCH) => {}
        Err(error) => return Err(error).with_context(|| format!("cannot stop PostgreSQL's process {pid}")),
    }
    let deadline = Instant::now() + STOP_TIME;
    while PidFile::read(home).is_some() && kill(pid, None).is_ok() {
        ensure!(Instant::now() < deadline, "PostgreSQL's process {pid}, left by an earlier run, does not stop");
        sleep(POLL).await;
    }
    Ok(())
}

fn tail(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(10)..].join("\n")
}
