//! Checks, before any spec exists, whether the service can work in a cloud account. It only reads.

mod helm;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, join_all};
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

impl Target {
    fn is_open_ended(&self) -> bool {
        self.region.is_none() && self.project.is_none()
    }
}

pub async fn examine(services: &Services, target: &Target) -> Report {
    let in_clouds = join_all(Cloud::ALL.map(|cloud| OptionFuture::from(examine_cloud(services, target, cloud))));
    let (sections, of_helm) = tokio::join!(in_clouds, Box::pin(helm::examine(services)));
    let (mut aws_identity, mut google_identity) = (None, None);
    for (cloud, section) in Cloud::ALL.into_iter().zip(&sections) {
        let identity = section.as_ref().and_then(|it| it.identity.clone());
        match cloud {
            Cloud::Aws => aws_identity = identity,
            Cloud::Google => google_identity = identity,
        }
    }
    let mut checks = of_clouds(sections.into_iter().flatten().collect(), target.is_open_ended());
    checks.extend(of_helm);
    Report { account: target.account.clone(), status: Status::worst(&checks), aws_identity, google_identity, checks }
}

/// `None` if the target leaves that cloud out.
fn examine_cloud<'a>(services: &'a Services, target: &'a Target, cloud: Cloud) -> Option<BoxFuture<'a, Section>> {
    let Target { account, clouds, region, project, location } = target;
    let is_tried = target.is_open_ended() && clouds.contains(&cloud);
    match cloud {
        Cloud::Aws => {
            let region = region.as_deref().or(is_tried.then_some(FALLBACK_REGION))?;
            Some(meshwright_aws::doctor::examine(services, account, region).boxed())
        }
        Cloud::Google => (project.is_some() || is_tried).then(|| {
            meshwright_gcp::doctor::examine(services, account, project.as_deref(), location.as_deref()).boxed()
        }),
    }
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
