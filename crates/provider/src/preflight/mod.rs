//! What the platforms' preflight checks have in common.

pub mod checks;

use meshwright_core::blueprint::{CLUSTER_KEY, Inputs};
use meshwright_core::id::ObjectUid;
use meshwright_spec::{ClusterSpec, KubernetesVersion, Spec, ValidationError};

pub use self::checks::{Checks, Findings};

/// What a write wants of its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Apply,
    Delete,
    Orphan,
}

/// An object as a write leaves it.
#[derive(Debug)]
pub struct Subject {
    pub uid: ObjectUid,
    pub team: String,
    pub intent: Intent,
    pub spec: Spec,
    /// The last spec that was carried out in full.
    pub running: Option<Spec>,
    pub inputs: Inputs,
}

impl Subject {
    pub fn running_cluster(&self) -> Option<&ClusterSpec> {
        match &self.running {
            Some(Spec::Cluster(spec)) => Some(spec),
            _ => None,
        }
    }

    /// An output of an earlier job, even one that did not finish.
    pub fn output<T: serde::de::DeserializeOwned>(&self, key: &str, pointer: &str) -> Option<T> {
        T::deserialize(self.inputs.inventory.output(&key.into(), pointer)?).ok()
    }

    /// `None` until the control plane has been made.
    pub fn cluster_version(&self) -> Option<KubernetesVersion> {
        self.output(CLUSTER_KEY, "/version")
    }
}

/// Things that a spec asks for, each with its path.
pub type Asked<T> = Vec<(String, T)>;

/// What `list` finds in the wanted spec, and nowhere in the running one.
pub fn newly<'s, S, T: PartialEq>(wanted: &'s S, running: Option<&'s S>, list: impl Fn(&'s S) -> Asked<T>) -> Asked<T> {
    let had = running.map(&list).unwrap_or_default();
    list(wanted).into_iter().filter(|(_, item)| !had.iter().any(|(_, old)| old == item)).collect()
}

pub fn items<'s>(path: &str, list: &'s [String]) -> Asked<&'s str> {
    list.iter().enumerate().map(|(index, item)| (format!("{path}[{index}]"), item.as_str())).collect()
}

pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn name_taken(spec: &ClusterSpec, holder: &str) -> ValidationError {
    let path = if spec.cloud_name.is_some() { "spec.cloudName" } else { "metadata.name" };
    ValidationError::new(path, format!("{holder} exists and is not this object's; set spec.cloudName to a free name"))
}
