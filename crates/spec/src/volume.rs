//! How much a spec amounts to, once what a mesh repeats for each member is counted for each.

use std::collections::BTreeSet;
use std::iter::Sum;
use std::ops::Add;

use serde_json::Value;

use crate::limits::Limit;
use crate::{MeshSpec, Spec, ValidationError, limits};

/// A member's own resources, checks and add-ons, rounded up.
const RESOURCES_PER_MEMBER: usize = 25;
/// A token, a secret, the check of its login, and a place on the API's allow-list.
const RESOURCES_PER_LINK: usize = 4;
/// Where a mesh has values that go to all of its members.
const SHARED_VALUES: [&str; 2] = ["/values", "/observability/prometheus/agentValues"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    /// Keys and values.
    pub nodes: usize,
    /// Each value as JSON, with the keys that lead to it, as a plan shows it.
    pub bytes: usize,
    /// For a mesh, an estimate. A cluster's are known only once it is drawn.
    pub resources: usize,
    /// Places that name a secret.
    pub secrets: usize,
}

impl Volume {
    /// `raw` is the JSON of `spec`.
    pub fn of_spec(spec: &Spec, raw: &Value) -> Self {
        let own = Self { secrets: spec.secret_refs().len(), ..Self::of(raw) };
        let Spec::Mesh(mesh) = spec else { return own };
        let shared: Self = SHARED_VALUES.iter().filter_map(|it| raw.pointer(it)).map(Self::of).sum();
        let others = mesh.members.len().saturating_sub(1);
        own + Self {
            nodes: shared.nodes * others,
            bytes: shared.bytes * others,
            resources: resources(mesh),
            secrets: 0,
        }
    }

    pub fn of(value: &Value) -> Self {
        Self::under(0, value)
    }

    fn under(path_bytes: usize, value: &Value) -> Self {
        let one = |bytes| Self { nodes: 1, bytes, ..Self::default() };
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                let field = |(key, value): (&String, _)| one(0) + Self::under(path_bytes + json_bytes(key), value);
                one(0) + fields.iter().map(field).sum()
            }
            // A plan shows a list whole, so its path counts once.
            Value::Array(items) => one(path_bytes) + items.iter().map(Self::of).sum(),
            Value::String(text) => one(path_bytes + json_bytes(text)),
            _ => one(path_bytes + "false".len()),
        }
    }

    /// The larger of each measure.
    pub fn max(self, other: Self) -> Self {
        self.zip(other, usize::max)
    }

    pub fn fits(self, most: Self) -> bool {
        self.max(most) == most
    }

    /// A fault for each limit that it is over, if it may be as large as `most`.
    pub fn excess(self, most: Self) -> Vec<ValidationError> {
        let (Self { nodes, bytes, resources, secrets }, limit) = (self, limits::SPECS);
        let mut faults = Vec::new();
        if nodes > most.nodes || bytes > most.bytes {
            let detail = format!(
                "its specs come to {nodes} keys and values and {bytes} bytes, and the limits are {} and {}. A mesh's \
                 shared values count once for each member. Send fewer documents at a time, or smaller ones",
                limit.nodes, limit.bytes
            );
            faults.push(Limit::SpecSize.fault("", &detail));
        }
        if resources > most.resources {
            let detail = format!(
                "it plans about {resources} resources, and the limit is {}. Send fewer documents at a time, or give \
                 the mesh fewer primaries or injectNamespaces",
                limit.resources
            );
            faults.push(Limit::Resources.fault("", &detail));
        }
        if secrets > most.secrets {
            let detail = format!("it has {secrets} references to secrets, and the limit is {}", limit.secrets);
            faults.push(Limit::SecretRefs.fault("", &detail));
        }
        faults
    }

    fn zip(self, other: Self, combine: fn(usize, usize) -> usize) -> Self {
        Self {
            nodes: combine(self.nodes, other.nodes),
            bytes: combine(self.bytes, other.bytes),
            resources: combine(self.resources, other.resources),
            secrets: combine(self.secrets, other.secrets),
        }
    }
}

impl Add for Volume {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, usize::saturating_add)
    }
}

impl Sum for Volume {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}

fn json_bytes(text: &str) -> usize {
    let escaped = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        ..b' ' => 6,
        _ => 1,
    };
    2 + text.bytes().map(escaped).sum::<usize>()
}

fn resources(mesh: &MeshSpec) -> usize {
    let members = mesh.members.len();
    let primaries: BTreeSet<_> = mesh.members.iter().map(|(name, member)| member.primary(name)).collect();
    let links = primaries.len() * members.saturating_sub(1);
    let probes = if mesh.verify_traffic { members * members } else { 0 };
    let listed: usize = mesh.members.values().map(|it| 2 * it.inject_namespaces.len() + 3 * it.gateways.len()).sum();
    RESOURCES_PER_MEMBER * members + RESOURCES_PER_LINK * links + 2 * probes + listed
}
