//! The instance types, images and key pairs of node groups.

use std::collections::BTreeSet;

use super::network::Subnets;
use super::{Write, node_groups};
use crate::preflight::{Asked, Checks, items, listed};
use crate::provider::Result;
use crate::spec::eks::{Machines, Network};
use crate::spec::{EksSpec, Fault};

#[derive(PartialEq)]
struct Instance<'s> {
    name: &'s str,
    architecture: &'static str,
    subnets: &'s [String],
}

fn architecture(group: &Machines<'_>) -> &'static str {
    if group.ami_type().is_arm() { "arm64" } else { "x86_64" }
}

fn instances(eks: &EksSpec) -> Asked<Instance<'_>> {
    let mut instances = Vec::new();
    for (path, group) in node_groups(eks) {
        for (path, name) in items(&format!("{path}.instanceTypes"), group.instance_types) {
            instances.push((path, Instance { name, architecture: architecture(&group), subnets: group.subnets }));
        }
    }
    instances
}

/// Each with the architecture of its group.
fn images(eks: &EksSpec) -> Asked<(&str, &'static str)> {
    let images = eks.self_managed_node_groups.iter().filter_map(|(name, group)| {
        let image = (group.image_id.as_deref()?, architecture(&group.machines()));
        Some((format!("spec.eks.selfManagedNodeGroups.{name}.imageId"), image))
    });
    images.collect()
}

fn key_pairs(eks: &EksSpec) -> Asked<&str> {
    let groups = node_groups(eks).into_iter();
    groups.filter_map(|(path, group)| Some((format!("{path}.ssh.keyName"), group.ssh?.key_name.as_deref()?))).collect()
}

impl<'a> Write<'a> {
    pub(super) fn check_machines(&'a self, checks: &mut Checks<'a>) {
        checks.add_if_asked(self.newly(instances), |asked| self.instances(asked));
        checks.add_if_asked(self.newly(images), |asked| self.images(asked));
        checks.add_if_asked(self.newly(key_pairs), |asked| self.key_pairs(asked));
    }

    async fn instances(&self, asked: Asked<Instance<'_>>) -> Result<Vec<Fault>> {
        let names = asked.iter().map(|(_, instance)| instance.name).collect();
        let (architectures, offerings, (own_zones, subnets)) =
            tokio::try_join!(self.aws.architectures(&names), self.aws.offerings(&names), self.places())?;
        let fault = |(path, Instance { name, architecture, subnets: own }): (String, Instance<'_>)| {
            let of_subnets = self.node_subnets(own, &subnets).into_iter().map(|subnet| &subnet.zone);
            let zones: BTreeSet<_> = of_subnets.chain(&own_zones).collect();
            let message = match (architectures.get(name), offerings.get(name)) {
                (None, _) | (_, None) => format!("{} has no instance type {name}", self.eks.region),
                (Some(runs), _) if !runs.contains(architecture) => {
                    format!("{name} runs {} images, but the group's is for {architecture}", listed(runs))
                }
                (_, Some(offered)) if !zones.is_empty() && !zones.iter().any(|zone| offered.contains(*zone)) => {
                    format!("{name} is offered in {}, but the group is in {}", listed(offered), listed(zones))
                }
                _ => return None,
            };
            Some(Fault::new(path, message))
        };
        Ok(asked.into_iter().filter_map(fault).collect())
    }

    /// Where nodes can start: the zones of a VPC of the cluster's own, or else the subnets of the user's.
    async fn places(&self) -> Result<(Vec<String>, Subnets)> {
        Ok(match (&self.eks.network, self.subject.output("network/zones", "/names")) {
            (Network::Create(_), Some(chosen)) => (chosen, Subnets::new()),
            (Network::Create(vpc), None) => {
                (self.aws.zones().await?.iter().take(vpc.zones.into()).cloned().collect(), Subnets::new())
            }
            _ => match self.vpc().await? {
                Some(vpc) => (Vec::new(), self.aws.subnets(&vpc).await?),
                None => Default::default(),
            },
        })
    }

    async fn images(&self, asked: Asked<(&str, &str)>) -> Result<Vec<Fault>> {
        let found = self.aws.images(&asked.iter().map(|(_, (id, _))| *id).collect()).await?;
        let fault = |(path, (id, wanted)): (String, (&str, &str))| match found.get(id) {
            None => Some(Fault::new(path, format!("{} has no {id} that this account can launch", self.eks.region))),
            Some(its) if its != wanted => {
                Some(Fault::new(path, format!("{id} is for {its}, but the group is {wanted}")))
            }
            Some(_) => None,
        };
        Ok(asked.into_iter().filter_map(fault).collect())
    }

    async fn key_pairs(&self, asked: Asked<&str>) -> Result<Vec<Fault>> {
        let found = self.aws.key_pairs(&asked.iter().map(|(_, name)| *name).collect()).await?;
        let missing = asked.into_iter().filter(|(_, name)| !found.contains(*name));
        Ok(missing
            .map(|(path, name)| Fault::new(path, format!("{} has no key pair {name}", self.eks.region)))
            .collect())
    }
}
