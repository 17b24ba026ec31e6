//! Where a cluster runs. A new variant makes the compiler name every place that has to deal with it.

use std::fmt;

use super::{EksSpec, ExternalSpec, GkeSpec};

/// The one of `eks`, `gke` and `external` that a cluster's document has.
#[derive(Clone, Debug, PartialEq)]
pub enum Platform {
    Eks(Box<EksSpec>),
    Gke(Box<GkeSpec>),
    External(ExternalSpec),
}

impl Platform {
    /// Its field in the spec.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Eks(_) => "eks",
            Self::Gke(_) => "gke",
            Self::External(_) => "external",
        }
    }

    /// `None` for a cluster that someone else runs.
    pub fn cloud(&self) -> Option<Cloud> {
        match self {
            Self::Eks(_) => Some(Cloud::Aws),
            Self::Gke(_) => Some(Cloud::Google),
            Self::External(_) => None,
        }
    }
}

/// A cloud that clusters can be made in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    Aws,
    Google,
}

impl Cloud {
    pub const ALL: [Self; 2] = [Self::Aws, Self::Google];

    /// The field of a spec that asks for a cluster there.
    pub fn platform_field(self) -> &'static str {
        match self {
            Self::Aws => "eks",
            Self::Google => "gke",
        }
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Aws => "AWS",
            Self::Google => "Google Cloud",
        })
    }
}
