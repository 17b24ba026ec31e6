//! Checks, before any spec exists, whether the service can work in a cloud account. It only reads.

mod helm;

use futures::future::OptionFuture;
use meshwright_core::doctor::{Check, Report, Status};
use meshwright_provider::Services;
use meshwright_provider::doctor::Section;
use meshwright_spec::Cloud;

/// Where AWS is asked when the request names no place at all.
const FALLBACK_REGION: &str = "us-east-1";

/// What to check. With neither a region nor a project, each of the account's clouds is tried.
pub struct Target {
    pub account: String,
    /// The clouds that the account serves.
    pub clouds: Vec<Cloud>,
    pub region: Option<String>,
    pub project: Option<String>,
    pub location: Option<String>,
}

pub async fn examine(services: &Services, target: &Target) -> Report {
    let Target { account, clouds, region, project, location } = target;
    let is_open_ended = region.is_none() && project.is_none();
    let tries = |cloud| is_open_ended && clouds.contains(&cloud);
    let region = region.as_deref().or(tries(Cloud::Aws).then_some(FALLBACK_REGION));
    let in_aws = region.map(|region| Box::pin(meshwright_aws::doctor::examine(services, account, region)));
    let in_google = (project.is_some() || tries(Cloud::Google))
        .then(|| Box::pin(meshwright_gcp::doctor::examine(services, account, project.as_deref(), location.as_deref())));
    let (in_aws, in_google, of_helm) =
        tokio::join!(OptionFuture::from(in_aws), OptionFuture::from(in_google), Box::pin(helm::examine(services)));

    let [aws_identity, google_identity] = [&in_aws, &in_google].map(|it| it.as_ref()?.identity.clone());
    let mut checks = of_clouds(in_aws.into_iter().chain(in_google).collect(), is_open_ended);
    checks.extend(of_helm);
    Report { account: account.clone(), status: Status::worst(&checks), aws_identity, google_identity, checks }
}

/// Many installations use one cloud. Unless the other was asked about, lacking its credentials is no failure.
fn of_clouds(mut sections: Vec<Section>, is_open_ended: bool) -> Vec<Check> {
    if is_open_ended && sections.iter().any(|section| section.identity.is_some()) {
        for section in sections.iter_mut().filter(|section| section.identity.is_none()) {
            section.checks.iter_mut().for_each(|check| check.status = Status::Warning);
        }
    }
    sections.into_iter().flat_map(|section| section.checks).collect()
}

#[cfg(test)]
mod tests {
    use meshwright_provider::ProviderError;

    use super::*;

    fn section(signs_in: bool) -> Section {
        if signs_in {
            Section { identity: Some("me".to_owned()), checks: vec![Check::new("identity", Status::Ok, "me")] }
        } else {
            Section::not_signed_in("identity", &ProviderError::blocked("NoCredentials", "none"), "get some")
        }
    }

    #[test]
    fn a_cloud_without_credentials_passes_only_if_it_was_not_named_and_the_other_works() {
        for (sign_ins, is_open_ended, status) in [
            ([true, true], true, Status::Ok),
            ([true, false], true, Status::Warning),
            ([true, false], false, Status::Failed),
            ([false, false], true, Status::Failed),
        ] {
            assert_eq!(Status::worst(&of_clouds(sign_ins.map(section).into(), is_open_ended)), status);
        }
    }
}
