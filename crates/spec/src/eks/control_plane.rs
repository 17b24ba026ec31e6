//! The endpoint, encryption and logs of an EKS control plane.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ids;
use crate::check::Check;
use crate::{Cidr, Values};

/// The periods that CloudWatch Logs offers.
const RETENTION_DAYS: [u16; 22] =
    [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653];

/// Who can reach the Kubernetes API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schema(as = EksEndpoint)]
pub struct Endpoint {
    /// Whether the API has an address on the internet. Default: true.
    pub public: bool,
    /// Whether the API has an address in the VPC. Default: true.
    pub private: bool,
    /// Who may use the public address. Default: everyone, `0.0.0.0/0`.
    #[schema(min_items = 1, max_items = 40)]
    pub public_cidrs: Vec<Cidr>,
}

impl Default for Endpoint {
    fn default() -> Self {
        Self { public: true, private: true, public_cidrs: vec![Cidr::ANYWHERE] }
    }
}

impl Endpoint {
    /// Whether the API has a public address that only some may use.
    pub fn is_restricted(&self) -> bool {
        self.public && !self.public_cidrs.contains(&Cidr::ANYWHERE)
    }

    pub(super) fn check(&self, check: &Check<'_>) {
        check.require(self.public || self.private, "public and private must not both be false");
        for (check, range) in check.at("publicCidrs").items(&self.public_cidrs) {
            check.require(
                !range.is_private(),
                "must be public addresses: callers reach the public endpoint from the internet",
            );
        }
        check.at("publicCidrs").distinct(&self.public_cidrs);
    }
}

/// The KMS key for the cluster's data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = EksEncryption)]
pub enum Encryption {
    /// A key of the cluster's own, scheduled for deletion after the cluster is deleted.
    CreateKey(NewKey),
    /// The ARN of a symmetric key of yours in the cluster's region.
    KeyArn(String),
}

impl Encryption {
    pub(super) fn check(&self, region: Option<&str>, check: &Check<'_>) {
        match self {
            Self::CreateKey(key) => {
                let has_statement = key.policy.as_ref().is_none_or(|policy| policy.contains_key("Statement"));
                check.at("createKey").at("policy").require(has_statement, "must be a policy document with a Statement");
            }
            Self::KeyArn(arn) => {
                let check = check.at("keyArn");
                if check.text(arn.as_str(), &ids::KEY)
                    && let Some(region) = region
                {
                    let is_local = arn.split(':').nth(3) == Some(region);
                    check.require(is_local, format!("must be a key in the cluster's region, {region}"));
                }
            }
        }
    }
}

/// A KMS key of the cluster's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct NewKey {
    /// Whether KMS rotates the key every year. Default: true.
    pub rotate: bool,
    /// For how many days the key can be restored after the cluster is deleted. Default: 30.
    #[schema(minimum = 7, maximum = 30)]
    pub deletion_window_days: u8,
    /// The key's policy document. Default: that of KMS, which leaves access to the account's IAM policies.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub policy: Option<Values>,
}

impl Default for NewKey {
    fn default() -> Self {
        Self { rotate: true, deletion_window_days: 30, policy: None }
    }
}

/// The control plane's logs in CloudWatch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schema(as = EksLogging)]
pub struct Logging {
    /// The logs to keep; an empty list keeps none. Default: `api`, `audit` and `authenticator`.
    pub types: Vec<LogType>,
    /// For how many days to keep them: one of the periods that CloudWatch offers. Default: 90.
    #[schema(minimum = 1, maximum = 3653)]
    pub retention_days: u16,
}

impl Default for Logging {
    fn default() -> Self {
        Self { types: vec![LogType::Api, LogType::Audit, LogType::Authenticator], retention_days: 90 }
    }
}

impl Logging {
    pub(super) fn check(&self, check: &Check<'_>) {
        check.at("types").distinct(&self.types);
        let offered = RETENTION_DAYS.map(|days| days.to_string()).join(", ");
        let is_offered = RETENTION_DAYS.contains(&self.retention_days);
        check.at("retentionDays").require(is_offered, format!("must be one of: {offered}"));
    }
}

/// One of the control plane's logs, by its name in the EKS API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum LogType {
    Api,
    Audit,
    Authenticator,
    ControllerManager,
    Scheduler,
}
