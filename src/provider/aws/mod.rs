use super::Catalog;
use crate::settings::Settings;

pub fn register(_catalog: &mut Catalog) {}

pub struct Clients;

impl Clients {
    pub fn new(_settings: &Settings) -> Self {
        Self
    }
}
