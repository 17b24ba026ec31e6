//! Google Cloud: GKE, and the parts of Compute Engine that a cluster stands on.

mod clients;
pub mod compute;
mod error;
pub mod gke;
mod impersonation;
mod operation;
mod rest;
mod survey;

use serde::{Deserialize, Serialize};

pub use clients::Clients;
pub use survey::Survey;

use super::Catalog;

pub fn register(catalog: &mut Catalog) {
    compute::register(catalog);
    gke::register(catalog);
}

/// Where in Google Cloud a resource lives. Every kind has one, so that the inventory alone can find it again.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scope {
    /// The account's name in the service's configuration.
    pub account: String,
    pub project: String,
    /// A region or a zone.
    pub location: String,
}

impl Scope {
    pub fn region(&self) -> &str {
        match self.location.rsplit_once('-') {
            Some((region, zone)) if zone.len() == 1 => region,
            _ => &self.location,
        }
    }
}
