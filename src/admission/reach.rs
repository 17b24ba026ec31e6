//! The rules about where a spec may lead the service: into which cloud account, and to which addresses.

use url::Url;

use crate::blueprint::charts;
use crate::settings::Settings;
use crate::spec::{Fault, Spec};

/// A repository's host name is judged later, each time that it is resolved.
pub(super) fn check(settings: &Settings, team: &str, spec: &Spec) -> Vec<Fault> {
    let mut faults = Vec::new();
    if let Spec::Cluster(cluster) = spec {
        faults.extend(settings.account_fault(team, cluster));
    }
    for (path, repository) in spec.chart_repositories() {
        if !charts::is_trusted(repository, settings)
            && let Ok(url) = Url::parse(repository)
            && let Err(refusal) = settings.guard().judge_literal(&url)
        {
            faults.push(Fault::new(path, refusal.to_string()));
        }
    }
    faults
}
