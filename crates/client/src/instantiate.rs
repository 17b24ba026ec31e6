//! `meshwright instantiate`

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::{Map, Value, json};

use crate::answers::Applied;
use crate::args::{Consent, Waiting};
use crate::change;
use crate::client::Client;

#[derive(clap::Args)]
pub struct Instantiate {
    /// The template
    template: String,
    /// The instance's name, with which the names of its clusters and meshes begin
    name: String,
    /// A parameter. A list has commas between its items
    #[arg(short, long = "value", value_name = "NAME=VALUE")]
    values: Vec<String>,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(client: &Client, args: Instantiate) -> Result<()> {
    let schema: Value = client.get(&["templates", &args.template, "schema"]).await?;
    let mut values = Map::new();
    for pair in &args.values {
        let (name, text) = pair.split_once('=').with_context(|| format!("{pair:?} is not NAME=VALUE"))?;
        values.insert(name.to_owned(), typed(text, &schema["properties"][name]));
    }
    let request = client.request(Method::POST, &["templates", &args.template, "instantiate"])?;
    let request = args.consent.add_to(request).query(&[("dryRun", args.dry_run)]);
    let applied: Applied = client.json(request.json(&json!({"name": args.name, "values": values}))).await?;
    if args.dry_run { change::show_plan(&applied) } else { change::see_through(client, &applied, &args.waiting).await }
}

/// What does not fit its parameter is sent as text, for the service to refuse in its own words.
fn typed(text: &str, parameter: &Value) -> Value {
    match parameter["type"].as_str() {
        Some("array") => text.split(',').filter(|item| !item.is_empty()).collect(),
        Some("integer" | "number" | "boolean") => text.parse().unwrap_or_else(|_| json!(text)),
        _ => json!(text),
    }
}
