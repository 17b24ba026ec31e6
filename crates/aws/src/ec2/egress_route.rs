//! How a subnet reaches the internet.

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{Filter, RouteState, RouteTable, Subnet};
use meshwright_provider::Result;

use super::{filter, route_tables};
use crate::error::Answer;
use crate::owned;
use crate::paging::all;

#[derive(Debug, PartialEq)]
pub enum EgressRoute {
    Missing,
    /// Only for machines with a public address.
    InternetGateway,
    Nat(String),
    /// Such as a transit gateway, whose far side cannot be seen from here.
    Other,
}

/// Those of the subnets that exist, each with its egress route. They are taken to be of one VPC.
pub async fn egress_routes(ec2: &Client, ids: &[String]) -> Result<Vec<(Subnet, EgressRoute)>> {
    let by_id = Filter::builder().name("subnet-id").set_values(Some(ids.to_vec())).build();
    let subnets = all!(ec2.describe_subnets().filters(by_id)).await.classified()?;
    let Some(first) = subnets.first() else { return Ok(Vec::new()) };
    let tables = route_tables(ec2, Some(vec![filter("vpc-id", &owned(first.vpc_id()))])).await?;
    Ok(subnets.iter().map(|subnet| (subnet.clone(), egress_route(&tables, subnet))).collect())
}

fn egress_route(tables: &[RouteTable], subnet: &Subnet) -> EgressRoute {
    let own = tables.iter().find(|table| table.associations().iter().any(|link| link.subnet_id == subnet.subnet_id));
    let main = || tables.iter().find(|table| table.associations().iter().any(|link| link.main() == Some(true)));
    let mut routes = own.or_else(main).map(RouteTable::routes).unwrap_or_default().iter();
    let route = routes.find(|route| route.destination_cidr_block() == Some("0.0.0.0/0"));
    match route.filter(|route| route.state() != Some(&RouteState::Blackhole)) {
        None => EgressRoute::Missing,
        Some(route) if route.gateway_id().is_some_and(|id| id.starts_with("igw-")) => EgressRoute::InternetGateway,
        Some(route) => route.nat_gateway_id.clone().map_or(EgressRoute::Other, EgressRoute::Nat),
    }
}
