//! Preflight's questions about whether a cluster can be reached and upgraded.

use std::net::Ipv4Addr;

use meshwright_provider::Result;

use crate::{Survey, ec2, eks};

impl Survey<'_> {
    /// The addresses from which the machines and NAT gateways of a VPC reach the internet.
    pub async fn public_addresses(&self, vpc: &str) -> Result<Vec<Ipv4Addr>> {
        let interfaces = ec2::interfaces(&self.session().await?.ec2, ec2::filter("vpc-id", vpc)).await?;
        Ok(interfaces.iter().filter_map(|it| it.association()?.public_ip()?.parse().ok()).collect())
    }

    pub async fn upgrade_blockers(&self, cluster: &str) -> Result<Vec<String>> {
        eks::upgrade_blockers(&self.session().await?.eks, cluster).await
    }
}
