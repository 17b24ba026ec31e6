//! Chooses availability zones.

use serde::{Deserialize, Serialize};

use super::filter;
use crate::graph::{Role, Traits, outputs};
use crate::provider::aws::{Scope, owned};
use crate::provider::{Context, Failure, Observed, Resource, Result};

/// EKS places no control plane here. Ids, unlike names, mean the same zone in every account.
pub(super) const REFUSED_BY_EKS: [&str; 3] = ["use1-az3", "usw1-az2", "cac1-az3"];

#[derive(Debug, Serialize, Deserialize)]
pub struct Zones {
    pub scope: Scope,
    pub count: usize,
}

outputs! {
    pub struct ZonesOutputs {
        names: Vec<String>,
    }
}

impl Resource for Zones {
    const TRAITS: Traits = Traits::new("aws/zones", Role::Lookup);
    type Outputs = ZonesOutputs;

    async fn observe(&self, cx: &Context) -> Result<Observed<ZonesOutputs>> {
        let mut usable = usable_zones(&self.scope.ec2(cx).await?).await?;

        // Subnets stand in the zones chosen earlier, so those stay, even one that is impaired today.
        let mut names = cx.last_outputs::<ZonesOutputs>().map(|outputs| outputs.names).unwrap_or_default();
        names.retain(|name| name.starts_with(&self.scope.region));
        usable.retain(|name| !names.contains(name));
        names.extend(usable);
        if names.len() < self.count {
            let (region, found, wanted) = (&self.scope.region, names.len(), self.count);
            let message = format!("{region} has {found} availability zones that EKS can use, not {wanted}");
            return Err(Failure::fatal("TooFewZones", message));
        }
        names.truncate(self.count);
        Ok(Observed::ready(names.join(","), ZonesOutputs { names }))
    }
}

pub async fn usable_zones(ec2: &aws_sdk_ec2::Client) -> Result<Vec<String>> {
    let call = ec2.describe_availability_zones();
    let answer = call.filters(filter("zone-type", "availability-zone")).send().await?;
    let usable = answer.availability_zones().iter().filter(|zone| {
        zone.state().is_some_and(|state| state.as_str() == "available")
            && !zone.zone_id().is_some_and(|id| REFUSED_BY_EKS.contains(&id))
    });
    let mut usable: Vec<_> = usable.map(|zone| owned(zone.zone_name())).collect();
    usable.sort();
    Ok(usable)
}
