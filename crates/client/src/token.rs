//! `meshwright token`.

use anyhow::Result;
use chrono::Utc;
use clap::{Args, Subcommand};
use meshwright_core::caller::Role;
use meshwright_core::id::TokenId;
use reqwest::Method;
use serde_json::{Value, json};

use crate::args::parse_id;
use crate::client::Client;
use crate::output;
use crate::render::{clean, table};

#[derive(Args)]
pub struct Token {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Create a token and print it. It is not shown again
    Create {
        /// What the audit log calls its holder
        name: String,
        /// Its team [default: yours]
        #[arg(long)]
        team: Option<String>,
        /// What it may do
        #[arg(long, value_enum)]
        role: Role,
        /// How long it lasts [default: 90d]
        #[arg(long)]
        ttl: Option<String>,
        /// Let it name the person that it acts for, as a portal does
        #[arg(long)]
        trusted: bool,
    },
    /// List tokens
    List {
        /// Only those of this team
        #[arg(long)]
        team: Option<String>,
        /// Only those that wait for confirmation after a restore
        #[arg(long)]
        unconfirmed: bool,
    },
    /// Revoke a token
    Revoke {
        /// The token's id, as `token list` shows it
        #[arg(value_parser = parse_id::<TokenId>)]
        id: TokenId,
    },
    /// Accept tokens again after a restore of the database
    Confirm {
        /// The tokens to confirm
        #[arg(value_name = "ID", required_unless_present = "all", value_parser = parse_id::<TokenId>)]
        ids: Vec<TokenId>,
        /// Confirm all unconfirmed tokens. First revoke those that were revoked after the backup was taken
        #[arg(long, conflicts_with = "ids")]
        all: bool,
    },
    /// Make all tokens wait for confirmation, after a restore that the service could not notice
    Suspend,
    /// Show the team and role of the token in use
    Whoami,
}

pub async fn run(client: &Client, args: Token) -> Result<()> {
    let field = |answer: &Value, name: &str| clean(answer[name].as_str().unwrap_or_default());
    match args.action {
        Action::Create { name, team, role, ttl, trusted } => {
            let wanted = json!({ "name": name, "team": team, "role": role, "ttl": ttl, "trusted": trusted });
            let made: Value = client.json(client.request(Method::POST, &["tokens"])?.json(&wanted)).await?;
            output::note(format_args!("token {} expires at {}", field(&made, "id"), field(&made, "expiresAt")));
            output::line(field(&made, "token"))
        }
        Action::List { team, unconfirmed } => {
            let mut filter = Vec::from_iter(team.as_deref().map(|team| ("team", team)));
            filter.extend(unconfirmed.then_some(("state", "unconfirmed")));
            let tokens: Vec<Value> = client.list(&["tokens"], &filter, usize::MAX).await?;
            output::lines(table::render(table::TOKENS, &tokens, Utc::now()))
        }
        Action::Revoke { id } => {
            client.send(client.request(Method::DELETE, &["tokens", &id.to_string()])?).await?;
            output::line(format_args!("token {id} revoked"))
        }
        Action::Confirm { all: true, .. } => {
            let answer: Value = client.json(client.request(Method::POST, &["confirm-tokens"])?).await?;
            output::line(format_args!("tokens confirmed: {}", answer["count"]))
        }
        Action::Confirm { ids, .. } => {
            for id in ids {
                client.send(client.request(Method::POST, &["tokens", &id.to_string(), "confirm"])?).await?;
                output::line(format_args!("token {id} confirmed"))?;
            }
            Ok(())
        }
        Action::Suspend => {
            let answer: Value = client.json(client.request(Method::POST, &["suspend-tokens"])?).await?;
            output::line(format_args!("tokens that wait for confirmation: {}", answer["count"]))
        }
        Action::Whoami => {
            let caller: Value = client.get(&["whoami"]).await?;
            let [actor, role, team] = ["actor", "role", "team"].map(|name| field(&caller, name));
            output::line(format_args!("{actor}: {role} in team {team}"))
        }
    }
}
