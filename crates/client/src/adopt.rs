//! `meshwright adopt`

use anyhow::Result;
use meshwright_spec::ValidationError;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::answers::{JobLink, State};
use crate::args::Adopt;
use crate::client::Client;
use crate::output;

#[derive(Deserialize)]
struct Adoption {
    document: Value,
    job: Option<JobLink>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(default)]
    preflight: Vec<ValidationError>,
}

/// Only the document goes to standard output, so the job is waited for without showing its steps.
pub async fn adopt(client: &Client, args: Adopt) -> Result<()> {
    let eks = args.region.map(|region| json!({ "region": region }));
    let gke = args.project.map(|project| json!({ "project": project, "location": args.location }));
    let request = client.request(Method::POST, &["clusters", &args.name, "adopt"])?.query(&[("dryRun", args.dry_run)]);
    let adoption: Adoption =
        client.json(request.json(&json!({ "cloudName": args.cloud_name, "eks": eks, "gke": gke }))).await?;
    output::text(&serde_saphyr::to_string(&adoption.document)?)?;
    adoption.warnings.iter().for_each(|warning| output::warning(warning));
    let obstacles: Vec<_> = adoption.preflight.iter().map(ValidationError::to_string).collect();
    anyhow::ensure!(obstacles.is_empty(), "preflight failed: {}", obstacles.join("; "));

    let Some(mut job) = adoption.job else { return Ok(()) };
    let id = job.id;
    while !job.state.has_ended() {
        job = client.json(client.request(Method::GET, &["jobs", &id.to_string()])?.query(&[("wait", "10s")])).await?;
    }
    anyhow::ensure!(
        job.state == State::Succeeded,
        "the adoption ended in the state {}; `meshwright job {id}` says why",
        job.state
    );
    Ok(())
}
