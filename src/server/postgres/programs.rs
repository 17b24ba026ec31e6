//! Finding PostgreSQL's programs on this machine.

use std::cmp::Reverse;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::home::Home;

const OLDEST_MAJOR: u32 = 14;

/// Where Debian, Red Hat and Homebrew keep each version: a directory, and the start of the names in it.
const PACKAGE_PLACES: [(&str, &str); 5] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
    ("/home/linuxbrew/.linuxbrew/opt", "postgresql"),
];

/// The first directory of programs that the owner of `home` can run and that fit its data.
pub async fn find(home: &Home) -> Result<PathBuf> {
    let needed = home.major_version()?;
    let mut unfit = String::new();
    for directory in candidates() {
        let output = home.command(&directory.join("postgres")).arg("--version").output().await;
        let fault = match output.map(|output| major_version(&String::from_utf8_lossy(&output.stdout))) {
            Ok(Some(major)) if needed.map_or(major >= OLDEST_MAJOR, |needed| major == needed) => return Ok(directory),
            Ok(Some(major)) => format!("is version {major}"),
            Ok(None) => "does not tell its version".to_owned(),
            Err(error) => format!("cannot be run by the database's unprivileged user: {error}"),
        };
        unfit += &format!("\n  The PostgreSQL in {} {fault}", directory.display());
    }
    match needed {
        Some(major) => bail!(
            "the data in {} needs PostgreSQL {major}, which was not found. \
             Install that version (apt install postgresql-{major}, brew install postgresql@{major}), \
             or put its programs on PATH.{unfit}",
            home.data().display()
        ),
        None => bail!(
            "DATABASE_URL is not set, and no PostgreSQL {OLDEST_MAJOR} or later was found to run a private one. \
             Install it (apt install postgresql, dnf install postgresql-server, brew install postgresql@17), \
             or set DATABASE_URL.{unfit}"
        ),
    }
}

/// Those on `PATH` in its order, then packaged ones, newest first.
fn candidates() -> Vec<PathBuf> {
    let mut packaged = Vec::new();
    for (parent, prefix) in PACKAGE_PLACES {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        let versions = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
        packaged.extend(versions.map(|entry| entry.path().join("bin/initdb")));
    }
    packaged.sort_by_key(|path| Reverse(major_version(&path.to_string_lossy())));

    let mut directories = Vec::new();
    for mut path in crate::server::on_path("initdb").chain(packaged).filter_map(|path| path.canonicalize().ok()) {
        path.pop();
        if !directories.contains(&path) {
            directories.push(path);
        }
    }
    directories
}

/// The first number in `text`.
fn major_version(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_major_version_of_banners_and_paths() {
        assert_eq!(major_version("postgres (PostgreSQL) 15.14 (Debian 15.14-0+deb12u1)"), Some(15));
        assert_eq!(major_version("postgres (PostgreSQL) 18beta1"), Some(18));
        assert_eq!(major_version("/opt/homebrew/opt/postgresql@17/bin/initdb"), Some(17));
        assert_eq!(major_version(""), None);
    }
}
