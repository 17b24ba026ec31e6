//! Whether `helm` runs, and the repositories have the charts that the service installs by default.

use futures::future::join_all;
use meshwright_aws::blueprint as eks;
use meshwright_core::doctor::{Check, Status};
use meshwright_istio::blueprint as istio;
use meshwright_kube::charts::Upstream;
use meshwright_kube::{Chart, charts, helm_version};
use meshwright_provider::Services;
use meshwright_provider::doctor::in_time;

/// A mesh names its own version of Istio. This one is the examples'.
const ISTIOD: Upstream = Upstream { name: "istiod", version: "1.31.4", repository: charts::ISTIO };

pub(super) async fn examine(services: &Services) -> Vec<Check> {
    let version = match in_time(helm_version(services)).await {
        Ok(version) => Check::new("helm", Status::Ok, version),
        Err(failure) => Check::new("helm", Status::Failed, failure.message),
    };
    let upstreams = Vec::from_iter([ISTIOD].into_iter().chain(eks::CHARTS).chain(istio::ADDON_CHARTS));
    let mut checks = vec![version];
    checks.extend(join_all(Vec::from_iter(upstreams.iter().map(|upstream| chart(services, upstream)))).await);
    checks
}

/// Only a warning, as a spec may do without the chart, or name another version or repository.
async fn chart(services: &Services, upstream: &Upstream) -> Check {
    let repository = charts::repository(None, upstream.repository, &services.settings);
    let chart = Chart { name: upstream.name.to_owned(), version: upstream.version.to_owned(), repository };
    let name = format!("charts/{}", chart.name);
    match in_time(chart.find(services)).await {
        Ok(()) => Check::new(name, Status::Ok, format!("{} is at {}", chart.version, chart.repository)),
        Err(failure) => {
            let remedy = if failure.code == "NoSuchChart" {
                format!("Add {} {} to the repository, or name another version in the spec.", chart.name, chart.version)
            } else {
                format!("Let the service reach {}, or point MESHWRIGHT_CHART_MIRROR at a mirror.", chart.repository)
            };
            Check::new(name, Status::Warning, failure.message).with_remedy(remedy)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_of_istio_is_the_examples() {
        let example = include_str!("../../examples/eks-istio.yaml");
        assert!(example.contains(&format!("version: \"{}\"", ISTIOD.version)));
    }
}
