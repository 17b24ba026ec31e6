//! The `external` part of a cluster's spec.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::SecretRef;
use super::check::Check;

/// A cluster that someone else runs. It can join a mesh, and deleting the object leaves it alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExternalSpec {
    /// The secret that holds a self-contained kubeconfig with the rights of `cluster-admin`.
    pub secret_ref: SecretRef,
}

impl ExternalSpec {
    pub(super) fn check(&self, check: &Check<'_>) {
        self.secret_ref.check(&check.at("secretRef"));
    }
}
