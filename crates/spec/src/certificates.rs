//! The pace at which a mesh's certificates change.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::HumanDuration;
use crate::check::Check;

/// What `1y` means in a spec.
const YEAR: Duration = Duration::from_hours(365 * 24 + 6);

/// The lifetime and rotation of a mesh's certificates.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Certificates {
    /// How long a primary's intermediate lasts: `1m` to `10y`. It is renewed with a third of that left. Default: `1y`.
    pub intermediate_lifetime: HumanDuration,
    /// How long workloads get to renew their certificates after each phase of a root rotation: `90d` at most.
    /// Default: `25h`, as Istio's last for 24.
    pub rotation_wait: HumanDuration,
    /// Whether removing a primary rotates the root, so that its intermediate is no longer trusted. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotate_on_leave: Option<bool>,
}

impl Default for Certificates {
    fn default() -> Self {
        Self {
            intermediate_lifetime: HumanDuration(YEAR),
            rotation_wait: HumanDuration(Duration::from_hours(25)),
            rotate_on_leave: None,
        }
    }
}

impl Certificates {
    pub fn rotates_on_leave(&self) -> bool {
        self.rotate_on_leave.unwrap_or(true)
    }

    pub(super) fn check(&self, check: &Check<'_>) {
        let lifetimes = Duration::from_mins(1)..=YEAR * 10;
        check
            .at("intermediateLifetime")
            .require(lifetimes.contains(&self.intermediate_lifetime.0), "must be 1m to 10y");
        check.at("rotationWait").require(self.rotation_wait.0 <= Duration::from_hours(90 * 24), "must be 90d at most");
    }
}
