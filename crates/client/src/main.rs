use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use meshwright_client::{Command, exit_with, run};

/// Talks to a Meshwright service
#[derive(Parser)]
#[command(name = "meshwright-client", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    exit_with(|| run(Cli::parse().command, Cli::command()))
}
