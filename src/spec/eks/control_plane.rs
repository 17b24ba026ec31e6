//! The endpoint, encryption and logs of an EKS control plane.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::spec::{Cidr, Values};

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
        Self {
            public: true,
            private: true,
            public_cidrs: vec![Cidr::ANYWHERE],
        }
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
        Self {
            rotate: true,
            deletion_window_days: 30,
            policy: None,
        }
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
    pub retention_days: u16,
}

impl Default for Logging {
    fn default() -> Self {
        Self {
            types: vec![LogType::Api, LogType::Audit, LogType::Authenticator],
            retention_days: 90,
        }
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
