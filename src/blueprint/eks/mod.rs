use super::{Blueprint, Inputs};
use crate::settings::Settings;
use crate::spec::{ClusterSpec, Fault};

pub fn draw(_cluster: &ClusterSpec, _inputs: &Inputs, _settings: &Settings) -> Result<Blueprint, Vec<Fault>> {
    Ok(Blueprint::default())
}
