//! A mesh's add-ons for metrics and traces.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::MeshSpec;
use super::check::Check;

/// Add-ons that show what goes on in the mesh.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Observability {
    /// The member that runs them.
    pub member: String,
}

impl Observability {
    pub(super) fn check(&self, mesh: &MeshSpec, check: &Check<'_>) {
        check.at("member").require(mesh.members.contains_key(&self.member), "must be a member of the mesh");
    }
}
