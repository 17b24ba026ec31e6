//! What to do when the cloud no longer matches a spec.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Whether drift is only listed in `status.drift`, or also repaired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum DriftPolicy {
    #[default]
    Report,
    Repair,
}
