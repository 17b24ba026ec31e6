//! The command line: the service's own commands, and all of the client's.

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use meshwright_client as client;

use crate::{api, server};

/// Provisions Kubernetes clusters and Istio meshes, and survives being killed
#[derive(Parser)]
#[command(name = "meshwright", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service: the API and the workers
    Serve(Box<server::Options>),
    #[command(flatten)]
    Client(client::Command),
    /// Print the OpenAPI document
    Openapi,
}

pub fn main() -> ExitCode {
    client::exit_with(|| match Cli::parse().command {
        Command::Serve(options) => client::block_on(server::serve(*options)),
        Command::Client(command) => client::run(command, Cli::command()),
        Command::Openapi => client::output::text(&api::openapi_json()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn delete_needs_a_whole_target_or_files_but_not_both() {
        let parses = |line: &str| Cli::try_parse_from(line.split(' ')).is_ok();
        assert!(parses("meshwright delete mesh shop"));
        assert!(parses("meshwright delete -f a.yaml b.yaml -f -"));
        assert!(!parses("meshwright delete"));
        assert!(!parses("meshwright delete cluster"));
        assert!(!parses("meshwright delete cluster shop -f a.yaml"));
    }
}
