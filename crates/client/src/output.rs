//! Writing to the user. Unlike `println!`, nothing here minds a reader that has gone, as `head` does.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use console::style;

use crate::render::clean;

pub fn text(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

pub fn line(line: impl Display) -> Result<()> {
    text(&format!("{line}\n"))
}

pub fn lines(lines: impl IntoIterator<Item = String>) -> Result<()> {
    text(&lines.into_iter().map(|line| line + "\n").collect::<String>())
}

/// A remark for people, kept apart from the output for programs.
pub fn note(note: impl Display) {
    // With standard error gone too, nobody is left to tell.
    writeln!(io::stderr(), "{note}").ok();
}

pub fn warning(warning: &str) {
    note(format_args!("{} {}", style("warning:").for_stderr().yellow().bold(), clean(warning)));
}

pub fn error(error: &anyhow::Error) {
    let lines: Vec<String> = format!("{error:#}").lines().map(clean).collect();
    note(format_args!("{} {}", style("error:").for_stderr().red().bold(), lines.join("\n")));
}
