//! What an EKS cluster asks of AWS.

mod machines;
mod network;

use super::{Asked, Checks, Subject, listed, name_taken, newly};
use crate::provider::aws::eks::names;
use crate::provider::aws::{Scope, Survey};
use crate::provider::{Result, Services};
use crate::spec::eks::{Encryption, Machines};
use crate::spec::{ClusterSpec, EksSpec, Fault, KubernetesVersion};

struct Write<'a> {
    aws: Survey<'a>,
    subject: &'a Subject,
    spec: &'a ClusterSpec,
    eks: &'a EksSpec,
    running: Option<&'a EksSpec>,
    /// The version that the cluster will run.
    version: KubernetesVersion,
}

pub(super) async fn findings(
    services: &Services,
    subject: &Subject,
    spec: &ClusterSpec,
    eks: &EksSpec,
    floor: KubernetesVersion,
) -> Result<Vec<Fault>> {
    let write = Write {
        aws: Survey { services, scope: Scope { account: spec.account.clone(), region: eks.region.clone() } },
        subject,
        spec,
        eks,
        running: subject.running_cluster().and_then(|running| running.eks.as_ref()),
        version: floor.max(subject.cluster_version().unwrap_or(floor)),
    };
    let mut checks = Checks::default();
    checks.add("spec.version", write.version());
    if subject.cluster_version().is_none() {
        checks.add("metadata.name", write.name());
    }
    for (path, (name, version)) in write.addons() {
        checks.add(&path, write.addon(path.clone(), name, version));
    }
    for (path, arn) in write.newly(keys) {
        checks.add(&path, write.key(path.clone(), arn));
    }
    write.check_network(&mut checks);
    write.check_machines(&mut checks);
    checks.run().await
}

fn node_groups(eks: &EksSpec) -> Asked<Machines<'_>> {
    let managed = eks.managed_node_groups.iter().map(|(name, it)| ("managedNodeGroups", name, it.machines()));
    let own = eks.self_managed_node_groups.iter().map(|(name, it)| ("selfManagedNodeGroups", name, it.machines()));
    managed.chain(own).map(|(field, name, machines)| (format!("spec.eks.{field}.{name}"), machines)).collect()
}

fn keys(eks: &EksSpec) -> Asked<&str> {
    let groups = node_groups(eks).into_iter();
    let mut keys: Asked<_> =
        groups.filter_map(|(path, it)| Some((format!("{path}.disk.keyArn"), it.disk.key_arn.as_deref()?))).collect();
    if let Some(Encryption::KeyArn(arn)) = &eks.encryption {
        keys.push(("spec.eks.encryption.keyArn".to_owned(), arn));
    }
    keys
}

impl<'a> Write<'a> {
    fn newly<T: PartialEq>(&self, list: impl Fn(&'a EksSpec) -> Asked<T>) -> Asked<T> {
        newly(self.eks, self.running, list)
    }

    fn moves_version(&self) -> bool {
        self.subject.cluster_version() != Some(self.version)
    }

    async fn version(&self) -> Result<Vec<Fault>> {
        if !self.moves_version() {
            return Ok(Vec::new());
        }
        let offered = self.aws.versions().await?;
        let message =
            format!("EKS does not offer {} in {}; it offers {}", self.version, self.eks.region, listed(&*offered));
        Ok(Vec::from_iter((!offered.contains(&self.version)).then(|| Fault::new("spec.version", message))))
    }

    async fn name(&self) -> Result<Vec<Fault>> {
        let (name, uid) = (self.spec.cloud_name(&self.subject.inputs.name), self.subject.uid);
        let logs = names::log_group(name);
        let (cluster, logs_are_taken) =
            tokio::try_join!(self.aws.cluster(name), self.aws.is_log_group_taken(&logs, uid))?;
        let holder = match cluster {
            Some(cluster) if cluster.owner != Some(uid.to_string()) => format!("the EKS cluster {name}"),
            _ if logs_are_taken && self.eks.adopted.is_none() => format!("the log group {logs}"),
            _ => return Ok(Vec::new()),
        };
        Ok(vec![name_taken(self.spec, &format!("{holder} in {}", self.eks.region))])
    }

    /// A new Kubernetes version makes every add-on a new question.
    fn addons(&self) -> Asked<(&'a str, Option<&'a str>)> {
        newly(self.eks, self.running.filter(|_| !self.moves_version()), |eks| {
            let addons = eks.addons.iter();
            addons
                .map(|(name, it)| (format!("spec.eks.addons.{name}"), (name.as_str(), it.version.as_deref())))
                .collect()
        })
    }

    async fn addon(&self, path: String, name: &str, wanted: Option<&str>) -> Result<Vec<Fault>> {
        let kubernetes = self.version;
        let offered = self.aws.addon_versions(name, kubernetes).await?;
        let fault = match wanted {
            // A version that is not on offer has no add-ons, and is a finding of its own.
            _ if offered.is_empty() && !self.version().await?.is_empty() => None,
            _ if offered.is_empty() => {
                Some(Fault::new(path, format!("EKS has no such add-on for Kubernetes {kubernetes}")))
            }
            Some(wanted) if !offered.iter().any(|version| version == wanted) => {
                let newest = listed(offered.iter().take(5));
                let message =
                    format!("EKS does not offer {wanted} for Kubernetes {kubernetes}; the newest are {newest}");
                Some(Fault::new(format!("{path}.version"), message))
            }
            _ => None,
        };
        Ok(Vec::from_iter(fault))
    }

    async fn key(&self, path: String, arn: &str) -> Result<Vec<Fault>> {
        let problem = self.aws.key_problem(arn).await?;
        Ok(Vec::from_iter(problem.map(|problem| Fault::new(path, format!("the key {arn} {problem}")))))
    }
}
