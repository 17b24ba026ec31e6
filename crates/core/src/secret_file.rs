//! The service's own secrets: each comes from a variable, a named file or the data directory.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use secrecy::{ExposeSecret, SecretString};

use crate::crypto;
use crate::crypto::{Cipher, CryptoError};

pub struct Source {
    variable: &'static str,
    /// Its name in the data directory.
    pub file_name: &'static str,
    generate: fn() -> Result<SecretString, CryptoError>,
}

pub const ADMIN_TOKEN: Source =
    Source { variable: "MESHWRIGHT_ADMIN_TOKEN", file_name: "admin-token", generate: crypto::generate_token };

pub const ENCRYPTION_KEY: Source =
    Source { variable: "MESHWRIGHT_ENCRYPTION_KEY", file_name: "encryption-key", generate: Cipher::generate_key };

pub struct Secret {
    pub value: SecretString,
    /// The variable or file that it came from.
    pub origin: String,
}

impl Source {
    pub fn load(&self, named_file: Option<&Path>, data_dir: &Path) -> Result<Secret> {
        match (std::env::var_os(self.variable), named_file) {
            (Some(_), Some(file)) => bail!("both {} and {} are given; keep one", self.variable, file.display()),
            (Some(value), None) => Secret::new(&value.to_string_lossy(), self.variable.to_owned()),
            (None, Some(file)) => Secret::read(file),
            (None, None) => self.read_or_create(data_dir),
        }
    }

    /// Whether [`Self::load`] would find one, as opposed to making one.
    pub fn is_at_hand(&self, named_file: Option<&Path>, data_dir: &Path) -> bool {
        std::env::var_os(self.variable).is_some() || named_file.is_some() || data_dir.join(self.file_name).exists()
    }

    /// The file appears whole or not at all, and of replicas that start together, all use the first one's.
    fn read_or_create(&self, directory: &Path) -> Result<Secret> {
        let path = directory.join(self.file_name);
        if !path.exists() {
            write_once(directory, &path, &(self.generate)()?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Secret::read(&path)
    }
}

impl Secret {
    fn new(text: &str, origin: String) -> Result<Self> {
        ensure!(!text.trim().is_empty(), "{origin} is empty");
        Ok(Self { value: text.trim().into(), origin })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::new(&text, path.display().to_string())
    }
}

fn write_once(directory: &Path, path: &Path, secret: &SecretString) -> std::io::Result<()> {
    // A temporary file is made with mode 0600.
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    writeln!(file, "{}", secret.expose_secret())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => Err(refused.error),
        _ => File::open(directory)?.sync_all(),
    }
}

/// A directory that exists keeps its mode: it may be a mounted volume, or have other uses.
pub fn create_data_dir(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create the data directory {}; set MESHWRIGHT_DATA_DIR", path.display()))?;
    if fs::metadata(path)?.permissions().mode() & 0o002 != 0 {
        tracing::warn!("every user can write to the data directory; run chmod 700 {}", path.display());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_that_start_together_agree_on_one_private_file() {
        let parent = tempfile::tempdir().unwrap();
        let directory = parent.path().join("data");
        let start = || {
            create_data_dir(&directory).unwrap();
            ENCRYPTION_KEY.read_or_create(&directory).unwrap().value
        };
        let keys = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(start)).map(|run| run.join().unwrap()));

        assert!(keys.iter().all(|key| key.expose_secret() == keys[0].expose_secret()));
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&directory), mode(&directory.join("encryption-key"))), (0o700, 0o600));
    }
}
