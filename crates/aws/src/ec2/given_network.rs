//! Looks at a VPC that is not ours, and refuses one that a cluster cannot use.

use std::collections::BTreeSet;

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::Subnet;
use meshwright_core::graph::{ResourceKind, Role, Traits};
use meshwright_core::outputs;
use meshwright_provider::{Context, Observed, ProviderError, Purpose, Resource, Result};
use meshwright_spec::eks::ExistingVpc;
use serde::{Deserialize, Serialize};

use super::zones::REFUSED_BY_EKS;
use super::{EgressRoute, egress_routes, filter, vpc};
use crate::clients::ScopeClients;
use crate::error::Answer;
use crate::paging::all;
use crate::{Scope, owned};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GivenNetwork {
    pub scope: Scope,
    pub vpc: GivenVpc,
    /// Further subnets that node groups and Fargate profiles name.
    pub other_subnets: BTreeSet<String>,
    /// Whether the API has a private address, whose name the VPC must resolve.
    pub needs_dns: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GivenVpc {
    Existing(ExistingVpc),
    Default { zones: usize },
}

outputs! {
    pub struct GivenNetworkOutputs {
        vpc: String,
        /// Those of the control plane.
        subnets: Vec<String>,
        /// The addresses of the NAT gateways that nodes go through, as ranges.
        egress: Vec<String>,
    }
}

impl ResourceKind for GivenNetwork {
    const TRAITS: Traits = Traits::new("aws/given-network", Role::Lookup).volatile(&["egress"]);
    type Outputs = GivenNetworkOutputs;
}

impl Resource for GivenNetwork {
    async fn observe(&self, cx: &Context) -> Result<Observed<GivenNetworkOutputs>> {
        let last = cx.last_outputs::<GivenNetworkOutputs>();
        if let Some(last) = last.clone().filter(|_| cx.purpose != Purpose::Converge) {
            return Ok(Observed::ready(last.vpc.clone(), last));
        }
        let ec2 = self.scope.ec2(cx).await?;
        let given = match &self.vpc {
            GivenVpc::Existing(given) => given.clone(),
            GivenVpc::Default { zones } => self.default_vpc(&ec2, *zones, last).await?,
        };
        let for_nodes: Vec<_> = given.node_subnets().iter().chain(&self.other_subnets).cloned().collect();
        let named = [for_nodes.as_slice(), &given.control_plane_subnets, &given.public_subnets].concat();
        let found = egress_routes(&ec2, &named).await?;
        self.validate(&ec2, &given, &named, &found).await?;

        let nats = found.iter().filter_map(|(subnet, way)| match way {
            EgressRoute::Nat(id) if for_nodes.contains(&owned(subnet.subnet_id())) => Some(id.clone()),
            _ => None,
        });
        let egress = addresses(&ec2, nats.collect()).await?;
        let outputs = GivenNetworkOutputs { vpc: given.vpc_id.clone(), subnets: given.control_plane_subnets, egress };
        Ok(Observed::ready(given.vpc_id, outputs))
    }
}

impl GivenNetwork {
    async fn default_vpc(&self, ec2: &Client, zones: usize, last: Option<GivenNetworkOutputs>) -> Result<ExistingVpc> {
        let vpcs = ec2.describe_vpcs().filters(filter("is-default", "true")).send().await.classified()?.vpcs;
        let vpc_id = vpcs.into_iter().flatten().find_map(|vpc| vpc.vpc_id).ok_or_else(|| {
            ProviderError::blocked(
                "NoDefaultVpc",
                format!(
                    "the account has no default VPC in {}; create one with `aws ec2 create-default-vpc`, or choose \
                     another spec.eks.network",
                    self.scope.region
                ),
            )
        })?;
        let call = ec2.describe_subnets().filters(filter("vpc-id", &vpc_id));
        let mut subnets = all!(call).await.classified()?;
        subnets.retain(|subnet| subnet.default_for_az() == Some(true) && !is_refused(subnet) && !is_local(subnet));
        // The cluster is in the subnets chosen earlier, so those stay in front.
        let chosen = last.map(|last| last.subnets).unwrap_or_default();
        let rank = |subnet: &Subnet| chosen.iter().position(|id| Some(id) == subnet.subnet_id.as_ref());
        subnets.sort_by_key(|subnet| (rank(subnet).unwrap_or(usize::MAX), subnet.availability_zone.clone()));
        let control_plane_subnets = subnets.into_iter().take(zones).filter_map(|subnet| subnet.subnet_id).collect();
        Ok(ExistingVpc { vpc_id, control_plane_subnets, node_subnets: Vec::new(), public_subnets: Vec::new() })
    }

    async fn validate(
        &self,
        ec2: &Client,
        given: &ExistingVpc,
        named: &[String],
        found: &[(Subnet, EgressRoute)],
    ) -> Result<()> {
        let vpc = &given.vpc_id;
        let subnet = |id: &String| {
            let mut subnets = found.iter().map(|(subnet, _)| subnet);
            subnets.find(|subnet| subnet.subnet_id.as_ref() == Some(id) && subnet.vpc_id.as_ref() == Some(vpc))
        };
        let strangers: BTreeSet<_> = named.iter().filter(|id| subnet(id).is_none()).collect();
        let mut findings: Vec<_> = strangers.iter().map(|id| format!("{id} is not a subnet of {vpc}")).collect();

        let control_plane: Vec<_> = given.control_plane_subnets.iter().filter_map(subnet).collect();
        let refused = control_plane.iter().filter(|subnet| is_refused(subnet));
        findings.extend(refused.map(|it| format!("{} is in a zone that EKS does not serve", owned(it.subnet_id()))));
        if strangers.is_empty() {
            if control_plane.iter().map(|subnet| subnet.availability_zone()).collect::<BTreeSet<_>>().len() < 2 {
                findings.push("the control plane needs subnets in two zones".to_owned());
            }
            if self.needs_dns && !vpc::dns_differences(ec2, vpc).await?.is_empty() {
                findings.push(format!("{vpc} needs DNS support and DNS host names for the API's private address"));
            }
        }
        if findings.is_empty() { Ok(()) } else { Err(ProviderError::blocked("UnusableNetwork", findings.join("; "))) }
    }
}

fn is_refused(subnet: &Subnet) -> bool {
    subnet.availability_zone_id().is_some_and(|id| REFUSED_BY_EKS.contains(&id))
}

/// The id of a Local Zone, such as `usw2-lax1-az1`, has one part more than that of an ordinary zone.
fn is_local(subnet: &Subnet) -> bool {
    subnet.availability_zone_id().is_some_and(|id| id.matches('-').count() > 1)
}

async fn addresses(ec2: &Client, nat_gateways: BTreeSet<String>) -> Result<Vec<String>> {
    if nat_gateways.is_empty() {
        return Ok(Vec::new());
    }
    let call = ec2.describe_nat_gateways().set_nat_gateway_ids(Some(nat_gateways.into_iter().collect()));
    let gateways = all!(call).await.classified()?;
    let addresses = gateways.iter().flat_map(|gateway| gateway.nat_gateway_addresses()).filter_map(|it| it.public_ip());
    Ok(addresses.map(|address| format!("{address}/32")).collect::<BTreeSet<_>>().into_iter().collect())
}
