//! Where the client's token comes from.

use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use meshwright_core::config_file::issuers::is_loopback;
use meshwright_core::secret_file::{ADMIN_TOKEN, Secret};
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use crate::args::Connection;

pub struct Bearer {
    header: Mutex<HeaderValue>,
    /// Prints a fresh token. An issuer's tokens last minutes, and a job can take an hour.
    command: Option<String>,
}

impl Bearer {
    pub fn new(connection: &Connection) -> Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|text: &String| !text.trim().is_empty());
        let (token, command) = match (&connection.token_file, variable("MESHWRIGHT_TOKEN")) {
            (Some(file), _) => (Secret::read(file)?.value, None),
            (None, Some(token)) => (token.into(), None),
            (None, None) => match variable("MESHWRIGHT_TOKEN_COMMAND") {
                Some(command) => (printed_by(&command)?, Some(command)),
                None => (local_admin_token(connection)?, None),
            },
        };
        Ok(Self { header: Mutex::new(header(&token)?), command })
    }

    pub fn header(&self) -> HeaderValue {
        self.header.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Another header in place of one that was refused, if there is a way to one.
    pub fn renew(&self, refused: &HeaderValue) -> Result<Option<HeaderValue>> {
        let Some(command) = &self.command else { return Ok(None) };
        let mut current = self.header.lock().unwrap_or_else(PoisonError::into_inner);
        if *current == *refused {
            *current = header(&printed_by(command)?)?;
        }
        Ok(Some(current.clone()))
    }
}

fn header(token: &SecretString) -> Result<HeaderValue> {
    let text = format!("Bearer {}", token.expose_secret().trim());
    let mut header =
        HeaderValue::try_from(text).context("the token contains invalid characters, such as a line break")?;
    header.set_sensitive(true);
    Ok(header)
}

fn printed_by(command: &str) -> Result<SecretString> {
    let done = Command::new("sh").args(["-c", command]).stderr(Stdio::inherit()).output();
    let done = done.context("cannot run MESHWRIGHT_TOKEN_COMMAND")?;
    ensure!(done.status.success(), "MESHWRIGHT_TOKEN_COMMAND failed ({})", done.status);
    Ok(String::from_utf8_lossy(&done.stdout).into_owned().into())
}

fn local_admin_token(connection: &Connection) -> Result<SecretString> {
    let missing = "no token is given; set MESHWRIGHT_TOKEN or --token-file";
    ensure!(is_loopback(&connection.url), missing);
    let data_dir =
        std::env::var_os("MESHWRIGHT_DATA_DIR").map_or_else(meshwright_core::settings::default_data_dir, Into::into);
    let local = Secret::read(&data_dir.join(ADMIN_TOKEN.file_name));
    Ok(local.with_context(|| format!("{missing}, or start a local service with `meshwright serve`"))?.value)
}
