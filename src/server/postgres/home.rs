//! The directory that holds the private PostgreSQL's data and socket, and the user who owns it.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nix::unistd::{User, geteuid};
use tempfile::TempDir;
use tokio::process::Command;

/// PostgreSQL refuses to run as root, and no other user can enter root's data directory. So root's databases live
/// here, each linked from its data directory. Temporary directories would not do: systems clean them.
const HOMES_FOR_ROOT: &str = "/var/lib/meshwright-postgres";

pub struct Home {
    pub path: PathBuf,
    /// The user and group to run as, when we are root.
    owner: Option<(u32, u32)>,
}

impl Home {
    pub fn open(data_dir: &Path) -> Result<Self> {
        let link = data_dir.join("postgres");
        let is_root = geteuid().is_root();
        if link.symlink_metadata().is_err() {
            if is_root {
                create_for_root(&link).with_context(|| format!("cannot make a database in {HOMES_FOR_ROOT}"))?;
            } else {
                DirBuilder::new()
                    .mode(0o700)
                    .create(&link)
                    .with_context(|| format!("cannot make {}", link.display()))?;
            }
        }
        // Starting afresh would forget every cloud resource that the lost database knew.
        let lost = || format!("{} is a broken link; restore its target, or remove it to start empty", link.display());
        let path = link.canonicalize().with_context(lost)?;
        let metadata = path.metadata()?;
        ensure!(
            !is_root || metadata.uid() != 0,
            "{} belongs to root, and PostgreSQL does not run as root; give it to another user",
            path.display()
        );
        Ok(Self { path, owner: is_root.then(|| (metadata.uid(), metadata.gid())) })
    }

    /// Exists only once it is completely initialised.
    pub fn data(&self) -> PathBuf {
        self.path.join("data")
    }

    pub fn pid_file(&self) -> PathBuf {
        self.data().join("postmaster.pid")
    }

    /// The version of PostgreSQL that made the data, if there is any.
    pub fn major_version(&self) -> Result<Option<u32>> {
        let file = self.data().join("PG_VERSION");
        let unreadable = || format!("cannot read {}", file.display());
        match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => text.with_context(unreadable)?.trim().parse().map(Some).with_context(unreadable),
        }
    }

    /// Runs as the owner, with none of the service's variables, and out of reach of the terminal's Ctrl-C:
    /// the database must outlast the engine, which needs it to hand its steps back.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("LC_ALL", "C").current_dir("/").stdin(Stdio::null()).process_group(0);
        command.envs(["PATH", "LD_LIBRARY_PATH"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        if let Some((uid, gid)) = self.owner {
            command.uid(uid).gid(gid);
        }
        command
    }

    /// A new directory that only the owner can enter.
    pub fn temporary_directory(&self, parent: &Path, prefix: &str) -> io::Result<TempDir> {
        private_directory(parent, prefix, self.owner)
    }
}

fn create_for_root(link: &Path) -> Result<()> {
    let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten());
    let user = user.context("there is no user postgres or nobody to run PostgreSQL as")?;
    let homes = Path::new(HOMES_FOR_ROOT);
    fs::create_dir_all(homes)?;
    fs::set_permissions(homes, Permissions::from_mode(0o755))?;
    let home = private_directory(homes, "db-", Some((user.uid.as_raw(), user.gid.as_raw())))?.keep();
    File::open(homes)?.sync_all()?;
    symlink(home, link)?;
    Ok(File::open(link.with_file_name("."))?.sync_all()?)
}

fn private_directory(parent: &Path, prefix: &str, owner: Option<(u32, u32)>) -> io::Result<TempDir> {
    let directory =
        tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
    if let Some((uid, gid)) = owner {
        chown(&directory, Some(uid), Some(gid))?;
    }
    Ok(directory)
}
