//! Which APIs are enabled. Each is asked itself, which takes no permission and tells of the project that counts for it.

use meshwright_provider::{ProviderError, Result};

use super::Survey;
use crate::error::SERVICE_DISABLED;

#[derive(Debug)]
pub struct ApiStatus {
    pub name: &'static str,
    /// False if only preflight and `doctor` call it.
    pub required: bool,
    /// If it is disabled, a sentence that says how to enable it.
    pub disabled: Option<String>,
}

/// The words of a refusal that says that its API is disabled.
fn disabled<T>(answer: &Result<T>) -> Option<String> {
    answer.as_ref().err().filter(|failure| failure.code == SERVICE_DISABLED).map(|failure| failure.message.clone())
}

/// Any other answer from the API itself shows that it is enabled.
fn status<T>(name: &'static str, required: bool, answer: Result<T>) -> Result<ApiStatus> {
    let is_answer = |failure: &ProviderError| {
        ["PERMISSION_DENIED", "INVALID_ARGUMENT", "NOT_FOUND", "forbidden"].contains(&failure.code.as_str())
    };
    match (disabled(&answer), answer) {
        (None, Err(failure)) if !is_answer(&failure) => Err(failure),
        (disabled, _) => Ok(ApiStatus { name, required, disabled }),
    }
}

impl Survey<'_> {
    /// Leaves out an optional API that cannot be reached.
    pub async fn apis(&self) -> Result<Vec<ApiStatus>> {
        let (rest, project) = (self.rest().await?, &self.scope.project);
        let regions = format!("projects/{project}/regions");
        let nobody = self.service_account_url(project, &format!("nobody@{project}.iam.gserviceaccount.com"));
        let (compute, container, resource_manager, iam) = tokio::join!(
            rest.list(&regions, None),
            self.clusters_in("-"),
            self.lacking(&["container.clusters.get"]),
            rest.ask("iam.get", &nobody, None),
        );
        // Without a permission, a project that does not exist looks like one whose APIs are all enabled.
        if let (Err(failure), Err(_)) = (&compute, &container)
            && disabled(&compute).or(disabled(&container)).is_none()
        {
            return Err(failure.clone());
        }
        let required =
            [status("compute.googleapis.com", true, compute)?, status("container.googleapis.com", true, container)?];
        let optional = [
            status("cloudresourcemanager.googleapis.com", false, resource_manager),
            status("iam.googleapis.com", false, iam),
        ];
        Ok(required.into_iter().chain(optional.into_iter().flatten()).collect())
    }

    /// Says how to enable the Compute Engine and GKE APIs, for each that is known to be disabled.
    pub async fn disabled_apis(&self) -> Vec<String> {
        let (compute, container) = tokio::join!(self.zones(), self.server_config());
        disabled(&compute).into_iter().chain(disabled(&container)).collect()
    }
}
