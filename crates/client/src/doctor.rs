//! `meshwright doctor`

use anyhow::{Result, ensure};
use clap::Args;
use console::style;
use meshwright_core::doctor::{Check, Report, Status};
use reqwest::Method;

use crate::client::Client;
use crate::output;
use crate::render::{clean, count, escaped};

#[derive(Args)]
pub struct Doctor {
    /// A cloud account from the service's configuration [default: default]
    #[arg(long)]
    account: Option<String>,
    /// The AWS region to check [default: without --project, us-east-1]
    #[arg(long)]
    region: Option<String>,
    /// The Google Cloud project to check
    #[arg(long)]
    project: Option<String>,
    /// A Google Cloud region or zone whose quotas to check
    #[arg(long, requires = "project")]
    location: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(client: &Client, args: Doctor) -> Result<()> {
    let Doctor { account, region, project, location, json } = args;
    let place = [("account", account), ("region", region), ("project", project), ("location", location)];
    let report: Report = client.json(client.request(Method::GET, &["doctor"])?.query(&place)).await?;
    if json {
        output::line(escaped(&serde_json::to_string_pretty(&report)?))?;
    } else {
        output::lines(render(&report.checks))?;
    }
    let failed = report.checks.iter().filter(|check| check.status == Status::Failed).count();
    ensure!(failed == 0, "{} failed in the account {}", count(failed, "check"), clean(&report.account));
    Ok(())
}

/// A line for each check, and then each remedy once, unindented so that it can be copied.
fn render(checks: &[Check]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut remedies = Vec::<(&str, Vec<&str>)>::new();
    for check in checks {
        let status = match check.status {
            Status::Ok => style("ok     ").green(),
            Status::Warning => style("warning").yellow().bold(),
            Status::Failed => style("failed ").red().bold(),
        };
        lines.push(format!("{status}  {}: {}", clean(&check.name), clean(&check.message)));
        let Some(remedy) = check.remedy.as_deref() else { continue };
        match remedies.iter_mut().find(|(known, _)| *known == remedy) {
            Some((_, names)) => names.push(&check.name),
            None => remedies.push((remedy, vec![&check.name])),
        }
    }
    for (remedy, mut names) in remedies {
        names.dedup();
        lines.extend([String::new(), style(format!("To fix {}:", clean(names.join(", ")))).bold().to_string()]);
        lines.extend(remedy.lines().map(clean));
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_shared_remedy_is_printed_once_and_cannot_steer_the_terminal() {
        let checks = json!([
            {"name": "a", "status": "ok", "message": "fine\u{7}"},
            {"name": "b", "status": "warning", "message": "refused", "remedy": "Run:\n  grant\u{7}"},
            {"name": "c", "status": "failed", "message": "denied", "remedy": "Run:\n  grant\u{7}"},
        ]);
        let text = render(&serde_json::from_value::<Vec<Check>>(checks).unwrap()).join("\n");
        let expected = "ok       a: fine\nwarning  b: refused\nfailed   c: denied\n\nTo fix b, c:\nRun:\n  grant";
        assert_eq!(console::strip_ansi_codes(&text), expected);
    }
}
