//! Where in Google Cloud a resource lives.

use meshwright_spec::gke::region_of;
use serde::{Deserialize, Serialize};

/// Where in Google Cloud a resource lives. Every kind has one, so that the inventory alone can find it again.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GoogleScope {
    /// The account's name in the service's configuration.
    pub account: String,
    pub project: String,
    /// A region or a zone.
    pub location: String,
}

impl GoogleScope {
    pub fn region(&self) -> &str {
        region_of(&self.location)
    }
}
