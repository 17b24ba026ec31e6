//! Where in AWS a resource lives.

use serde::{Deserialize, Serialize};

/// An account and a region. Every kind has one in its settings, so that the inventory alone can find it again.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AwsScope {
    /// The account's name in the service's configuration.
    pub account: String,
    pub region: String,
}

/// A group of regions with ARNs and host names of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition {
    pub id: &'static str,
    pub dns_suffix: &'static str,
}

/// The start of its regions' names, its id and its DNS suffix.
const OTHER_PARTITIONS: [(&str, &str, &str); 7] = [
    ("cn-", "aws-cn", "amazonaws.com.cn"),
    ("us-gov-", "aws-us-gov", "amazonaws.com"),
    ("eusc-", "aws-eusc", "amazonaws.eu"),
    ("us-iso-", "aws-iso", "c2s.ic.gov"),
    ("us-isob-", "aws-iso-b", "sc2s.sgov.gov"),
    ("eu-isoe-", "aws-iso-e", "cloud.adc-e.uk"),
    ("us-isof-", "aws-iso-f", "csp.hci.ic.gov"),
];

impl AwsScope {
    pub fn partition(&self) -> Partition {
        let other = OTHER_PARTITIONS.into_iter().find(|(prefix, ..)| self.region.starts_with(prefix));
        let (_, id, dns_suffix) = other.unwrap_or(("", "aws", "amazonaws.com"));
        Partition { id, dns_suffix }
    }
}

impl Partition {
    /// The name under which EC2 assumes a role. EKS's names are the same everywhere.
    pub fn ec2_principal(self) -> String {
        let is_local = ["aws-cn", "aws-iso", "aws-iso-b"].contains(&self.id);
        format!("ec2.{}", if is_local { self.dns_suffix } else { "amazonaws.com" })
    }

    /// The ARN of a policy that AWS manages.
    pub fn managed_policy(self, name: &str) -> String {
        format!("arn:{}:iam::aws:policy/{name}", self.id)
    }
}
