use super::Catalog;
use crate::settings::Settings;

pub fn register(_catalog: &mut Catalog) {}

pub struct Clients;

impl Clients {
    pub fn new(_settings: &Settings) -> Self {
        Self
    }
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Scope {
    pub account: String,
    pub region: String,
}

impl Clients {
    pub async fn cluster_token(&self, _scope: &Scope, _name: &str) -> super::Result<secrecy::SecretString> {
        Err(super::Failure::internal("this release has no AWS provider"))
    }

    pub async fn cluster_exists(&self, _scope: &Scope, _name: &str, _endpoint: &str) -> super::Result<bool> {
        Err(super::Failure::internal("this release has no AWS provider"))
    }
}
