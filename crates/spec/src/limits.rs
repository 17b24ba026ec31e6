//! Bounds on an input. They lie well above real use, and keep a small request from costing much memory or time.

use crate::{ValidationError, Volume};

/// Documents in one input.
pub const DOCUMENTS: usize = 100;
/// Levels of maps and lists inside each other, with aliases expanded.
pub const NESTING: usize = 32;
/// Keys and values in one input, with aliases expanded.
pub const NODES: usize = 100_000;
/// Bytes of text in one input, with aliases expanded.
pub const TEXT_BYTES: usize = 4 << 20;
/// Bytes in one key.
pub const KEY_BYTES: usize = 1024;
/// Faults in one answer.
pub const FAULTS: usize = 1000;
/// Members of one mesh.
pub const MEMBERS: usize = 50;

/// The specs of one request together.
pub const SPECS: Volume = Volume { nodes: 25_000, bytes: 2 << 20, resources: 8_000, secrets: 500 };
/// Keys and values in the settings of all the resources that one request plans.
pub const PLAN_NODES: usize = 250_000;
/// Bytes in those settings.
pub const PLAN_BYTES: usize = 12 << 20;
/// Resources times the further stages in which they are planned, for one request.
pub const STAGED_RESOURCES: usize = 75_000;
/// The weight of the stored objects that one request reads. The SQL function `json_weight` defines it.
pub const STORED_WEIGHT: i64 = 32 << 20;

/// A bound on what the parts of a request come to together. docs/api.md lists them by name.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    SpecSize,
    Resources,
    SecretRefs,
    PlanSize,
    Stages,
    StoredSize,
}

impl Limit {
    pub fn fault(self, path: &str, detail: &str) -> ValidationError {
        let name = match self {
            Self::SpecSize => "spec-size",
            Self::Resources => "resources",
            Self::SecretRefs => "secret-refs",
            Self::PlanSize => "plan-size",
            Self::Stages => "stages",
            Self::StoredSize => "stored-size",
        };
        ValidationError::new(path, format!("the request is over the limit {name}: {detail}"))
    }
}
