//! The commands that read.

use anyhow::{Context, Result};
use chrono::Utc;
use meshwright_core::id::JobId;
use reqwest::Method;
use serde_json::{Value, json};

use crate::args::{Format, Get, Kubeconfig, Listing, Selection};
use crate::client::Client;
use crate::render::table::Column;
use crate::render::{Timeline, table};
use crate::{events, output, render};

pub async fn get(client: &Client, args: Get) -> Result<()> {
    let (answer, columns): (Value, &[Column]) = match &args.what {
        Listing::Clusters(selection) => (select(client, "clusters", selection).await?, table::CLUSTERS),
        Listing::Meshes(selection) => (select(client, "meshes", selection).await?, table::MESHES),
        Listing::Teams(selection) => (select(client, "teams", selection).await?, table::TEAMS),
        Listing::Templates(selection) => (select(client, "templates", selection).await?, table::TEMPLATES),
        Listing::Hooks(selection) => (select(client, "hooks", selection).await?, table::HOOKS),
        Listing::Environments { hook } => {
            let items: Vec<Value> = client.list(&["hooks", hook, "environments"], &[], usize::MAX).await?;
            (json!({"items": items}), table::ENVIRONMENTS)
        }
        Listing::Jobs(selection) => (select(client, "jobs", selection).await?, table::JOBS),
        Listing::Resources(target) => {
            let items: Vec<Value> =
                client.list(&[target.kind.plural(), &target.name, "resources"], &[], usize::MAX).await?;
            (json!({"items": items}), table::RESOURCES)
        }
    };
    match args.output {
        Format::Json => output::line(render::escaped(&format!("{answer:#}"))),
        Format::Yaml => output::text(&serde_saphyr::to_string(&answer)?),
        Format::Table => match answer["items"].as_array().map_or(std::slice::from_ref(&answer), Vec::as_slice) {
            [] => {
                output::note("Nothing found.");
                Ok(())
            }
            rows => output::lines(table::render(columns, rows, Utc::now())),
        },
    }
}

async fn select(client: &Client, collection: &str, selection: &Selection) -> Result<Value> {
    let labels = selection.labels.join(",");
    let filter = match selection.name.as_deref() {
        Some(name) if collection == "jobs" && name.parse::<JobId>().is_err() => Some(("name", name)),
        Some(name) => return client.get(&[collection, name]).await,
        None => (!labels.is_empty()).then_some(("label", labels.as_str())),
    };
    let limit = selection.limit.map_or(usize::MAX, usize::from);
    let items: Vec<Value> = client.list(&[collection], filter.as_slice(), limit).await?;
    Ok(json!({"items": items}))
}

pub async fn job(client: &Client, id: JobId) -> Result<()> {
    let timeline = Timeline { job: events::job(client, id).await?, steps: events::steps(client, id).await? };
    output::lines(timeline.tree(Utc::now(), usize::MAX))?;
    output::lines(render::ending(&timeline.job))
}

pub async fn kubeconfig(client: &Client, args: Kubeconfig) -> Result<()> {
    let text = match args.role {
        None => client.text(client.request(Method::GET, &["clusters", &args.name, "kubeconfig"])?).await?,
        Some(role) => {
            let mut body = json!({"role": role});
            if !args.namespaces.is_empty() {
                body["namespaces"] = json!(args.namespaces);
            }
            if let Some(ttl) = args.ttl {
                body["ttl"] = json!(ttl);
            }
            let request = client.request(Method::POST, &["clusters", &args.name, "credentials"])?;
            let issued: Value = client.json(request.json(&body)).await?;
            if let Some(expiry) = issued["expiresAt"].as_str() {
                output::note(format_args!("The token expires at {}.", render::clean(expiry)));
            }
            issued["kubeconfig"].as_str().context("the service's answer has no kubeconfig")?.to_owned()
        }
    };
    output::lines(text.lines().map(render::clean))
}

pub async fn ssh_key(client: &Client, cluster: &str) -> Result<()> {
    let text = client.text(client.request(Method::GET, &["clusters", cluster, "ssh-key"])?).await?;
    output::lines(text.lines().map(render::clean))
}
