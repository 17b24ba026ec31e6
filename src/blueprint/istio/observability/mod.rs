//! The add-ons for metrics and traces.

use std::collections::{BTreeMap, BTreeSet};

use super::site::{Installed, Site};
use crate::blueprint::{Blueprint, Need};
use crate::graph::Graph;
use crate::spec::{Fault, MeshSpec, Values};

/// Values for a member's `istiod` chart, over the mesh's own and under the user's.
pub fn istiod_values(_site: &Site) -> Values {
    Values::new()
}

/// What the add-ons need from a member's cluster.
pub fn needs(_mesh: &MeshSpec, _member: &str) -> BTreeSet<Need> {
    BTreeSet::new()
}

pub fn draw(
    _graph: &mut Graph,
    _blueprint: &mut Blueprint,
    _members: &BTreeMap<&str, Installed>,
) -> Result<(), Vec<Fault>> {
    Ok(())
}
