//! `meshwright secret`. A value comes from a file or a pipe, as arguments show in `ps` and in a shell's history.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use chrono::Utc;
use clap::{Args, Subcommand};
use meshwright_spec as spec;
use reqwest::Method;
use serde_json::{Value, json};

use crate::client::Client;
use crate::render::table;
use crate::{files, output};

#[derive(Args)]
pub struct Secret {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Store a file as a secret, or replace a secret's value
    Put {
        name: String,
        /// The file that holds the value, or - for standard input
        #[arg(short, long)]
        file: PathBuf,
    },
    /// List the names of your team's secrets
    List,
    /// Delete a secret that no spec refers to
    Delete { name: String },
}

pub async fn run(client: &Client, args: Secret) -> Result<()> {
    match args.action {
        Action::Put { name, file } => {
            let value = spec::decode_unicode(&files::contents(&file)?);
            let value = value.map_err(|fault| anyhow!("{}: {fault}", file.display()))?;
            client.send(client.request(Method::PUT, &["secrets", &name])?.json(&json!({ "value": value }))).await?;
            output::line(format_args!("secret/{name} stored"))
        }
        Action::List => {
            let secrets: Vec<Value> = client.list(&["secrets"], &[], usize::MAX).await?;
            output::lines(table::render(table::SECRETS, &secrets, Utc::now()))
        }
        Action::Delete { name } => {
            client.send(client.request(Method::DELETE, &["secrets", &name])?).await?;
            output::line(format_args!("secret/{name} deleted"))
        }
    }
}
