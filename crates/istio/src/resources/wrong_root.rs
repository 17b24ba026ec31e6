//! What is left to repair once `cacerts` is sound again, if istiod started without it or with another root.
//!
//! A running istiod reloads the Secret only if it started with one, and only if the old roots are among the new or the
//! new among the old (`handleEvent` in Istio's pilot/pkg/bootstrap/istio_ca.go).

use meshwright_core::crypto::digest;
use meshwright_core::inventory::Difference;
use meshwright_kube::ObjectRef;
use meshwright_kube::connection::Connection;
use meshwright_kube::object::Fields;
use meshwright_provider::Result;
use serde_json::Value;

use super::istiod::Istiod;
use super::trust::{published, roots_in, roots_of};

const SELF_SIGNED: &str = "istio-ca-secret";

pub enum Remedy {
    Restart {
        istiod: Istiod,
        occasion: String,
    },
    /// The root that istiod made for itself, and would take up again.
    Delete(Value),
}

impl Remedy {
    /// Those that are due, in the order in which to apply them.
    pub async fn due(api: &Connection, cacerts: &Value) -> Result<Vec<Self>> {
        let namespace = cacerts.text("/metadata/namespace");
        let Some(istiod) = Istiod::find(api, namespace).await? else { return Ok(Vec::new()) };
        let created_at = |object: &Value| object.text("/metadata/creationTimestamp").to_owned();
        // An older one is from an Istio that was here before, and its key is not ours to destroy.
        let own = api.get(&ObjectRef::new("v1", "Secret", namespace, SELF_SIGNED)).await?;
        let own = own.filter(|own| !own.is_terminating() && created_at(own) >= created_at(&istiod.deployment));

        let wanted = roots_in(&cacerts.decoded("root-cert.pem").unwrap_or_default());
        let stuck = api.get(&roots_of(namespace)).await?.filter(|live| !can_reload(&published(live), &wanted));
        // The new istiod needs a while to publish its roots, and must not be restarted again meanwhile.
        let versions = stuck.map(|live| [cacerts, &live].map(|it| it.text("/metadata/resourceVersion")).join("/"));
        let occasion = versions.map(digest).filter(|occasion| !istiod.was_restarted_for(occasion));
        let restart = occasion.map(|occasion| Self::Restart { istiod, occasion });
        Ok(restart.into_iter().chain(own.map(Self::Delete)).collect())
    }

    pub fn difference(&self) -> Option<Difference> {
        match self {
            Self::Restart { .. } => Difference::between("istiod", "signs under the mesh's root", "signs under another"),
            Self::Delete(_) => Difference::between(format!("Secret/{SELF_SIGNED}"), "absent", "present"),
        }
    }

    pub async fn apply(&self, api: &Connection) -> Result<()> {
        match self {
            Self::Restart { istiod, occasion } => istiod.restart(api, occasion).await,
            Self::Delete(secret) => api.delete(secret).await,
        }
    }
}

fn can_reload<T: PartialEq>(running: &[T], wanted: &[T]) -> bool {
    let within = |some: &[T], all: &[T]| some.iter().all(|root| all.contains(root));
    within(running, wanted) || within(wanted, running)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_phase_of_a_rotation_needs_a_restart() {
        let phases: [&[&str]; 4] = [&["old"], &["old", "new"], &["old", "new", "new"], &["new"]];
        assert!(phases.windows(2).all(|pair| can_reload(pair[0], pair[1])));
        assert!(phases.iter().all(|wanted| !can_reload(&["wrong"], wanted)));
        assert!(!can_reload(&["old", "wrong"], &["old", "new"]));
    }
}
