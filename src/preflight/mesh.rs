//! Whether a mesh fits its members as they really are.

use super::{Asked, Checks, Subject, gke, newly};
use crate::provider::{Result, Services, aws, gcp};
use crate::spec::{ClusterSpec, Fault, IstioVersion, KubernetesVersion, MeshSpec, Spec};

pub(super) async fn findings(services: &Services, subject: &Subject, spec: &MeshSpec) -> Result<Vec<Fault>> {
    let running = match &subject.running {
        Some(Spec::Mesh(running)) => Some(&**running),
        _ => None,
    };
    let mut checks = Checks::default();
    for (path, (name, istio)) in newly(spec, running, versions) {
        if let Some(cluster) = subject.inputs.members.get(name) {
            checks.add(&path, supported(services, subject, path.clone(), (name, cluster), istio));
        }
    }
    checks.run().await
}

fn versions(mesh: &MeshSpec) -> Asked<(&str, IstioVersion)> {
    let members = mesh.members.iter();
    members.map(|(name, member)| (format!("spec.members.{name}"), (name.as_str(), mesh.version_of(member)))).collect()
}

/// A spec's version is only a floor, which validation has judged. This is about one that the cloud has moved past.
async fn supported(
    services: &Services,
    subject: &Subject,
    path: String,
    (name, cluster): (&str, &ClusterSpec),
    istio: IstioVersion,
) -> Result<Vec<Fault>> {
    if let Some(fault) = services.settings.account_fault(&subject.team, cluster) {
        return Ok(vec![Fault::new(path, fault.message)]);
    }
    let Some(supported) = istio.supported_kubernetes() else { return Ok(Vec::new()) };
    let runs = running_version(services, subject, name, cluster).await?.filter(|runs| Some(*runs) > cluster.version);
    let (oldest, newest) = (supported.start(), supported.end());
    let message = |runs| format!("Istio {istio} supports Kubernetes {oldest} to {newest}, but the cluster runs {runs}");
    Ok(Vec::from_iter(runs.filter(|runs| !supported.contains(runs)).map(|runs| Fault::new(path, message(runs)))))
}

/// `None` for a cluster that is not there yet, or that has findings of its own.
async fn running_version(
    services: &Services,
    subject: &Subject,
    name: &str,
    cluster: &ClusterSpec,
) -> Result<Option<KubernetesVersion>> {
    let name = cluster.cloud_name(name);
    Ok(match (&cluster.eks, &cluster.gke, &cluster.external) {
        (Some(eks), ..) => {
            let scope = aws::Scope { account: cluster.account.clone(), region: eks.region.clone() };
            aws::Survey { services, scope }.cluster(name).await?.and_then(|found| found.version)
        }
        (_, Some(gke), _) => {
            let survey = gcp::Survey { services, scope: gke::scope(cluster, gke) };
            survey.cluster(name).await?.and_then(|found| found.version)
        }
        (.., Some(external)) => super::external::version(services, subject, external).await?.ok(),
        _ => None,
    })
}
