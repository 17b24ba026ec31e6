//! How a spec names a secret without holding it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::check::Check;
use super::syntax;

/// The name of a secret of the object's team, written with `PUT /v1/secrets/{name}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct SecretRef(pub String);

impl SecretRef {
    pub(super) fn check(&self, check: &Check<'_>) {
        check.text(self.0.as_str(), &syntax::NAME);
    }
}
