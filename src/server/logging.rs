//! The log, on standard error.

use std::fmt;

use anyhow::{Context, Result};
use tracing::field::Field;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::{Writer, debug_fn};

use super::options::LogFormat;

/// The Kubernetes client logs each failed connection as an error, although it returns it too and a step says it better.
const DEFAULT_FILTER: &str = "warn,meshwright=info,kube_client=off";

pub fn start(format: LogFormat) -> Result<()> {
    let directives = std::env::var("RUST_LOG").ok().filter(|directives| !directives.is_empty());
    let filter = EnvFilter::try_new(directives.as_deref().unwrap_or(DEFAULT_FILTER))
        .context("RUST_LOG is not a valid filter")?;
    // Reporting that standard error is closed, on standard error, would panic.
    let logger =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
    match format {
        LogFormat::Text => {
            logger.with_ansi(console::colors_enabled_stderr()).fmt_fields(debug_fn(write_field).delimited(" ")).init();
        }
        LogFormat::Json => {
            logger.json().flatten_event(true).with_span_list(false).init();
            std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        }
    }
    Ok(())
}

/// Errors quote users' text, which must not begin a line of its own or steer a terminal.
fn write_field(line: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    let text = format!("{value:?}").replace('\n', "\\n").replace(char::is_control, " ");
    if field.name() == "message" { line.write_str(&text) } else { write!(line, "{field}={text}") }
}
