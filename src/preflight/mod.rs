//! Asks the clouds, without changing anything, whether a spec can be carried out.
//!
//! It asks only about what the write adds to the spec that is running. A cloud withdraws versions and machines
//! that clusters go on using, and those clusters must stay editable.

mod eks;
mod external;
mod gke;
mod mesh;

use std::collections::BTreeSet;

use futures::future::{BoxFuture, FutureExt, join_all};

use crate::blueprint::{CLUSTER_KEY, Inputs};
use crate::id::ObjectUid;
use crate::provider::{Class, Result, Services};
use crate::spec::{ClusterSpec, Fault, KubernetesVersion, Spec};

/// How the clouds say that they do not know the caller, as opposed to not allowing one call.
const NOT_SIGNED_IN: [&str; 8] = [
    "AuthFailure",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "NoCredentials",
    "SignatureDoesNotMatch",
    "UNAUTHENTICATED",
    "UnknownAccount",
    "UnrecognizedClientException",
];

/// An object as a write leaves it.
#[derive(Debug)]
pub struct Subject {
    pub uid: ObjectUid,
    pub team: String,
    pub spec: Spec,
    /// The last spec that was carried out in full.
    pub running: Option<Spec>,
    pub inputs: Inputs,
}

/// All that stands in the way. An error means that a cloud could not be asked just now.
pub async fn findings(services: &Services, subject: &Subject) -> Result<Vec<Fault>> {
    if let Spec::Cluster(spec) = &subject.spec
        && let Some(fault) = services.settings.account_fault(&subject.team, spec)
    {
        return Ok(vec![fault]);
    }
    match &subject.spec {
        Spec::Mesh(spec) => mesh::findings(services, subject, spec).await,
        // Adopting asks nothing new of a cloud.
        Spec::Cluster(spec) if spec.is_adopted() && subject.running.is_none() => Ok(Vec::new()),
        Spec::Cluster(spec) => match (&spec.eks, &spec.gke, &spec.external, spec.version) {
            (Some(eks), _, _, Some(version)) => eks::findings(services, subject, spec, eks, version).await,
            (_, Some(gke), _, Some(version)) => gke::findings(services, subject, spec, gke, version).await,
            (_, _, Some(external), _) => external::findings(services, subject, spec, external).await,
            _ => Ok(Vec::new()),
        },
    }
}

impl Subject {
    fn running_cluster(&self) -> Option<&ClusterSpec> {
        match &self.running {
            Some(Spec::Cluster(spec)) => Some(spec),
            _ => None,
        }
    }

    /// An output of an earlier job, even one that did not finish.
    fn output<T: serde::de::DeserializeOwned>(&self, key: &str, pointer: &str) -> Option<T> {
        T::deserialize(self.inputs.inventory.output(&key.into(), pointer)?).ok()
    }

    /// `None` until the control plane has been made.
    fn cluster_version(&self) -> Option<KubernetesVersion> {
        self.output(CLUSTER_KEY, "/version")
    }
}

/// Things that a spec asks for, each with its path.
type Asked<T> = Vec<(String, T)>;

/// What `list` finds in the wanted spec, and nowhere in the running one.
fn newly<'s, S, T: PartialEq>(wanted: &'s S, running: Option<&'s S>, list: impl Fn(&'s S) -> Asked<T>) -> Asked<T> {
    let had = running.map(&list).unwrap_or_default();
    list(wanted).into_iter().filter(|(_, item)| !had.iter().any(|(_, old)| old == item)).collect()
}

fn items<'s>(path: &str, list: &'s [String]) -> Asked<&'s str> {
    list.iter().enumerate().map(|(index, item)| (format!("{path}[{index}]"), item.as_str())).collect()
}

fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Checks that run side by side.
#[derive(Default)]
struct Checks<'a>(Vec<BoxFuture<'a, Result<Vec<Fault>>>>);

impl<'a> Checks<'a> {
    /// A look-up that is refused for good becomes a finding at `path`.
    fn add(&mut self, path: &str, check: impl Future<Output = Result<Vec<Fault>>> + Send + 'a) {
        let path = path.to_owned();
        let judged = check.map(move |outcome| match outcome {
            Err(failure) if NOT_SIGNED_IN.contains(&failure.code.as_str()) => {
                Ok(vec![Fault::new("spec.account", format!("the cloud does not accept its credentials: {failure}"))])
            }
            Err(failure) if matches!(failure.class, Class::Blocked | Class::Fatal) => {
                Ok(vec![Fault::new(path, format!("the cloud refused to look it up: {failure}"))])
            }
            outcome => outcome,
        });
        self.0.push(judged.boxed());
    }

    /// One check for many things, which a refusal reports at the first of them.
    fn add_if_asked<T, F>(&mut self, asked: Asked<T>, check: impl FnOnce(Asked<T>) -> F)
    where
        F: Future<Output = Result<Vec<Fault>>> + Send + 'a,
    {
        if let Some(path) = asked.first().map(|(path, _)| path.clone()) {
            self.add(&path, check(asked));
        }
    }

    /// Gives one finding for each path, as one cause can fail several look-ups.
    async fn run(self) -> Result<Vec<Fault>> {
        let found = join_all(self.0).await.into_iter().collect::<Result<Vec<_>>>()?;
        let mut paths = BTreeSet::new();
        Ok(found.into_iter().flatten().filter(|fault| paths.insert(fault.path.clone())).collect())
    }
}

fn name_taken(spec: &ClusterSpec, holder: &str) -> Fault {
    let path = if spec.cloud_name.is_some() { "spec.cloudName" } else { "metadata.name" };
    Fault::new(path, format!("{holder} exists and is not this object's; set spec.cloudName to a free name"))
}
