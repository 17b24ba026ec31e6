//! What `doctor` answers.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Whether the service can work in a cloud account.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = DoctorReport)]
pub struct Report {
    /// The account's name in the service's configuration.
    pub account: String,
    pub status: Status,
    /// The ARN that the service has in AWS, if it signed in there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aws_identity: Option<String>,
    /// The e-mail address that the service has in Google Cloud, if it signed in there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub google_identity: Option<String>,
    /// Those of AWS, then of Google Cloud, then of Helm.
    pub checks: Vec<Check>,
}

/// One thing that was checked.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = DoctorCheck)]
pub struct Check {
    /// What was checked, such as `aws/permissions`.
    pub name: String,
    pub status: Status,
    /// What was found, for people.
    pub message: String,
    /// What to grant, run or install. It may have several lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

/// `failed`: jobs will fail. `warning`: some specs will, or it could not be checked. A report has its checks' worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = DoctorStatus)]
pub enum Status {
    Ok,
    Warning,
    Failed,
}

impl Status {
    pub fn worst(checks: &[Check]) -> Self {
        checks.iter().map(|check| check.status).max().unwrap_or(Self::Ok)
    }

    /// For something that is missing.
    pub fn lacking(is_required: bool) -> Self {
        if is_required { Self::Failed } else { Self::Warning }
    }
}

impl Check {
    pub fn new(name: impl Into<String>, status: Status, message: impl Into<String>) -> Self {
        Self { name: name.into(), status, message: message.into(), remedy: None }
    }

    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}
