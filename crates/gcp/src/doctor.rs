//! The service's identity, APIs, permissions and quotas in one Google Cloud project.

use meshwright_core::doctor::{Check, Status};
use meshwright_provider::doctor::{Section, in_time, quota_check, skipped};
use meshwright_provider::{Class, Result, Services};

use crate::{Quota, Scope, Survey};

const SIGN_IN: &str = "Give the service Application Default Credentials. \
                       It must be allowed to impersonate a named account's service account: see docs/accounts.md.";
const MAY_LOOK: &str = "Check the project's id, and enable and grant what docs/permissions/google.md lists.";

pub async fn examine(services: &Services, account: &str, project: Option<&str>, location: Option<&str>) -> Section {
    let owned = |text: Option<&str>| text.unwrap_or_default().to_owned();
    let scope = Scope { account: account.to_owned(), project: owned(project), location: owned(location) };
    let google = Survey { services, scope };
    let principal = match in_time(google.principal()).await {
        Ok(principal) => principal,
        Err(failure) => return Section::not_signed_in("google/identity", &failure, SIGN_IN),
    };
    let mut checks = vec![Check::new("google/identity", Status::Ok, &principal)];
    if project.is_some() {
        let (place, apis, permissions, quotas) =
            tokio::join!(place(&google), apis(&google), permissions(&google), quotas(&google));
        checks.push(place);
        checks.extend([apis, permissions, quotas].into_iter().flatten());
    } else {
        let message = "APIs, permissions and quotas were not checked, as no project was named";
        checks.push(Check::new("google/project", Status::Warning, message));
    }
    Section { identity: Some(principal), checks }
}

/// The look-up that every new cluster begins with. Without it, a mistyped project would give only warnings.
async fn place(google: &Survey<'_>) -> Check {
    const NAME: &str = "google/project";
    let Scope { project, location, .. } = &google.scope;
    match in_time(google.zones()).await {
        Ok(zones) if zones.is_empty() && !location.is_empty() => {
            Check::new(NAME, Status::Failed, format!("{project} has no region or zone {location}"))
        }
        Ok(_) => Check::new(NAME, Status::Ok, project),
        Err(failure) if failure.class == Class::Wait => skipped(NAME, &failure, MAY_LOOK),
        Err(failure) => {
            Check::new(NAME, Status::Failed, format!("cannot read {project}: {failure}")).with_remedy(MAY_LOOK)
        }
    }
}

async fn apis(google: &Survey<'_>) -> Vec<Check> {
    let apis = match in_time(google.apis()).await {
        Ok(apis) => apis,
        Err(failure) => return vec![skipped("google/apis", &failure, MAY_LOOK)],
    };
    let checks = apis.into_iter().map(|api| {
        let name = format!("google/apis/{}", api.name);
        match api.disabled {
            None => Check::new(name, Status::Ok, "enabled"),
            Some(remedy) => Check::new(name, Status::lacking(api.required), "not enabled").with_remedy(remedy),
        }
    });
    checks.collect()
}

async fn permissions(google: &Survey<'_>) -> Vec<Check> {
    const NAME: &str = "google/permissions";
    let missing = match in_time(google.missing_grants()).await {
        Ok(missing) => missing,
        Err(failure) => return vec![skipped(NAME, &failure, MAY_LOOK)],
    };
    if missing.is_empty() {
        return vec![Check::new(
            NAME,
            Status::Ok,
            format!("the service has all the permissions that it needs on {}", google.scope.project),
        )];
    }
    let checks = missing.into_iter().map(|grant| {
        let message = format!("missing from {}: {}", grant.role, grant.permissions.join(", "));
        Check::new(NAME, Status::lacking(grant.required), message).with_remedy(grant.remedy)
    });
    checks.collect()
}

async fn quotas(google: &Survey<'_>) -> Vec<Check> {
    let Scope { project, location, .. } = &google.scope;
    let in_region = async {
        if location.is_empty() {
            let message = "a region's quotas were not checked, as no location was named";
            return vec![Check::new("google/quotas/region", Status::Warning, message)];
        }
        let region = google.scope.region().to_string();
        quota_checks(project, &region, in_time(google.region_quotas()).await)
    };
    let (of_project, in_region) = tokio::join!(in_time(google.project_quotas()), in_region);
    quota_checks(project, "global", of_project).into_iter().chain(in_region).collect()
}

fn quota_checks(project: &str, place: &str, found: Result<Vec<Quota>>) -> Vec<Check> {
    let quotas = match found {
        Ok(quotas) => quotas,
        Err(failure) => return vec![skipped(format!("google/quotas/{place}"), &failure, MAY_LOOK)],
    };
    let checks = quotas.into_iter().filter(Quota::is_basic).map(|Quota { metric, limit, usage, .. }| {
        let remedy = format!("Ask for more at https://console.cloud.google.com/iam-admin/quotas?project={project}");
        quota_check(format!("google/quotas/{place}/{metric}"), &metric, usage, limit, remedy)
    });
    checks.collect()
}
