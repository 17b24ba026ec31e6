//! What every kind of resource implements, and what it is given to work with. The kinds are in the platforms' crates.

pub mod account;
pub mod adoption;
pub mod budget;
mod catalog;
mod context;
pub mod doctor;
mod error;
pub mod impacts;
pub mod lifetime;
pub mod marks;
pub mod milestone;
mod monitor;
mod platforms;
pub mod preflight;
pub mod recent;
mod records;
mod resource;
pub mod secrets;
mod services;
mod shared_tag;
mod tagged;
pub mod volumes;

pub use catalog::{Catalog, Driver};
pub use context::{Context, Purpose, SecretHandle};
pub use error::{Class, ProviderError, Result};
pub use marks::Marks;
pub use monitor::{Lease, Monitor, MonitorStatus, NextCheck};
pub use platforms::Platforms;
pub use records::{MeshRecords, Records};
pub use resource::{Found, Health, Observed, Resource};
pub use services::Services;
pub use shared_tag::SharedTag;
pub use tagged::Tagged;
