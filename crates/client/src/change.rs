//! The commands that start, stop or preview work.

use anyhow::{Context, Result, ensure};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};

use crate::answers::{Applied, Object, Problem, Receipt, State};
use crate::args::{Action, Apply, Consent, Delete, Job, JobVerb, PlannedAction, Source, Waiting};
use crate::client::Client;
use crate::files::Bundle;
use crate::follow::follow;
use crate::{inspect, output, render};

impl Consent {
    pub fn add_to(&self, request: RequestBuilder) -> RequestBuilder {
        request.query(&[("expectPlan", &self.expect_plan)]).query(&[("allowDestructive", self.allow_destructive)])
    }
}

pub async fn apply(client: &Client, args: Apply) -> Result<()> {
    let request = args.consent.add_to(client.request(Method::POST, &["apply"])?);
    see_through(client, &submit(client, request, &args.source).await?, &args.waiting).await
}

pub async fn see_through(client: &Client, applied: &Applied, waiting: &Waiting) -> Result<()> {
    applied.items.iter().try_for_each(announce)?;
    wait(client, &applied.items, waiting).await
}

pub async fn plan(client: &Client, source: Source) -> Result<()> {
    let request = client.request(Method::POST, &["apply"])?.query(&[("dryRun", true)]);
    show_plan(&submit(client, request, &source).await?)
}

pub fn show_plan(planned: &Applied) -> Result<()> {
    output::lines(render::plan(planned))?;
    let plans = planned.items.iter().filter_map(|receipt| receipt.plan.as_ref());
    match plans.flat_map(|plan| &plan.preflight).next() {
        Some(first) => Err(anyhow::anyhow!("preflight failed: {}", render::clean(first.to_string()))),
        None => Ok(()),
    }
}

fn show_only_plan(receipt: Receipt) -> Result<()> {
    let digest = receipt.plan.as_ref().and_then(|plan| plan.digest.clone());
    show_plan(&Applied { items: vec![receipt], digest })
}

async fn submit(client: &Client, request: RequestBuilder, source: &Source) -> Result<Applied> {
    let bundle = Bundle::read(&source.input.files)?;
    let request = request.query(&[("set", &source.set)]).query(&[("prune", source.prune)]);
    let request = request.header(CONTENT_TYPE, "application/yaml").body(bundle.text.clone());
    client.json(request).await.map_err(|error| bundle.explain(error))
}

pub async fn delete(client: &Client, args: Delete) -> Result<()> {
    let from_files = !args.files.is_empty();
    let mut targets = Vec::from_iter(args.kind.zip(args.name));
    if from_files {
        let documents = Bundle::read(&args.files)?.parse()?;
        targets.extend(documents.iter().map(|document| (document.kind(), document.metadata().name.clone())));
    }
    targets.sort_by_key(|(kind, _)| kind.deletion_order());

    let mut receipts = Vec::new();
    for (kind, name) in targets {
        let mut request = client.request(Method::DELETE, &[kind.plural(), &name])?;
        if kind.of_object().is_some() {
            request = request.query(&[("orphan", args.orphan), ("deleteVolumes", args.delete_volumes)]);
        }
        match client.json(request.query(&[("dryRun", args.dry_run)]).query(&[("expectPlan", &args.expect_plan)])).await
        {
            Ok(receipt) if args.dry_run => show_only_plan(receipt)?,
            Ok(receipt) => {
                announce(&receipt)?;
                receipts.push(receipt);
            }
            Err(error) if from_files && is_absent(&error) => {
                output::line(format_args!("{} does not exist", render::object(kind.as_str(), &name)))?;
            }
            Err(error) => return Err(error),
        }
    }
    wait(client, &receipts, &args.waiting).await
}

/// A proxy's 404 has no code, and says nothing about the object.
fn is_absent(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|problem: &Problem| problem.status == 404 && problem.code.is_some())
}

pub async fn act(client: &Client, route: &str, args: &PlannedAction) -> Result<()> {
    let Action { target, waiting } = &args.action;
    let request = args.consent.add_to(client.request(Method::POST, &[target.kind.plural(), &target.name, route])?);
    let receipt = client.json(request.query(&[("dryRun", args.dry_run)])).await?;
    if args.dry_run {
        return show_only_plan(receipt);
    }
    see_through(client, &Applied { items: vec![receipt], digest: None }, waiting).await
}

pub async fn check_drift(client: &Client, args: Action) -> Result<()> {
    let request = client.request(Method::POST, &[args.target.kind.plural(), &args.target.name, "drift-check"])?;
    see_through(client, &Applied { items: vec![client.json(request).await?], digest: None }, &args.waiting).await?;
    if args.waiting.no_wait {
        return Ok(());
    }
    let object: Object = client.get(&[args.target.kind.plural(), &args.target.name]).await?;
    output::lines(render::drift(&object.status.drift))
}

pub async fn job(client: &Client, args: Job) -> Result<()> {
    let (id, verb) = match args.verb {
        Some(JobVerb::Cancel { id }) => (id, "cancel"),
        Some(JobVerb::Retry { id }) => (id, "retry"),
        None => {
            let id = args.id.context("no job is named")?;
            return if args.follow { follow(client, &[id]).await } else { inspect::job(client, id).await };
        }
    };
    ensure!(args.id.is_none(), "name the job once, after `{verb}`");
    let receipt = client.json(client.request(Method::POST, &["jobs", &id.to_string(), verb])?).await?;
    announce(&receipt)?;
    wait(client, &[receipt], &Waiting { no_wait: !args.follow }).await
}

pub fn announce(receipt: &Receipt) -> Result<()> {
    output::line(render::receipt(receipt))?;
    receipt.warnings.iter().for_each(|warning| output::warning(warning));
    Ok(())
}

pub async fn wait(client: &Client, receipts: &[Receipt], waiting: &Waiting) -> Result<()> {
    let jobs = receipts.iter().filter_map(|receipt| receipt.job.as_ref());
    let open: Vec<_> = jobs.filter(|job| job.state != State::Succeeded).map(|job| job.id).collect();
    if waiting.no_wait || open.is_empty() { Ok(()) } else { follow(client, &open).await }
}
