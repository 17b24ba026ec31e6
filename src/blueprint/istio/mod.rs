use std::collections::BTreeSet;

use super::{Blueprint, Inputs, Need};
use crate::settings::Settings;
use crate::spec::{Fault, MeshSpec};

pub fn draw(_mesh: &MeshSpec, _inputs: &Inputs, _settings: &Settings) -> Result<Blueprint, Vec<Fault>> {
    Ok(Blueprint::default())
}

/// The needs that follow from the spec alone, so that a new cluster can meet them in its first job.
pub fn needs(_mesh: &MeshSpec, _member: &str) -> BTreeSet<Need> {
    BTreeSet::new()
}
