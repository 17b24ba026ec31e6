//! Logging in to nodes.

use serde::{Deserialize, Serialize};
use ssh_key::{Algorithm, PublicKey};
use utoipa::ToSchema;

use super::ids;
use crate::Cidr;
use crate::check::Check;
use crate::syntax::Syntax;

static KEY_NAME: Syntax = Syntax::new("[ -~]+", 255, "the name of an EC2 key pair");

/// SSH to a group's nodes, with exactly one of `keyName`, `publicKey` and `generateKey`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Ssh {
    /// An EC2 key pair of yours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_name: Option<String>,
    /// An RSA or Ed25519 public key, as a line of `authorized_keys`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_key: Option<String>,
    /// Whether to use the cluster's generated key, which `meshwright ssh-key` prints. Default: false.
    pub generate_key: bool,
    /// Addresses that may reach port 22. Default: none.
    #[schema(max_items = 20)]
    pub allow_cidrs: Vec<Cidr>,
    /// Security groups whose members may reach port 22. Default: none.
    #[schema(max_items = 20)]
    pub allow_security_groups: Vec<String>,
}

impl Ssh {
    pub(super) fn check(&self, check: &Check<'_>) {
        if check.has_intact(&["keyName", "publicKey", "generateKey"]) {
            let given = [self.key_name.is_some(), self.public_key.is_some(), self.generate_key];
            let count = given.into_iter().filter(|given| *given).count();
            check.require(count == 1, "must have exactly one of keyName, publicKey and generateKey");
        }
        check.at("keyName").text(self.key_name.as_deref(), &KEY_NAME);
        if let Some(key) = &self.public_key {
            let algorithm = PublicKey::from_openssh(key.trim()).map(|key| key.algorithm());
            check.at("publicKey").require(
                matches!(algorithm, Ok(Algorithm::Ed25519 | Algorithm::Rsa { .. })),
                "must be a public key that starts with ssh-ed25519 or ssh-rsa",
            );
        }
        check.at("allowCidrs").distinct(&self.allow_cidrs);
        ids::check_list(&self.allow_security_groups, &ids::SECURITY_GROUP, &check.at("allowSecurityGroups"));
    }
}
