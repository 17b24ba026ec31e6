//! Nothing is written in a member before it is known that nothing there is in the way.

use meshwright_core::graph::{Graph, Key};
use meshwright_core::inventory::Inventory;
use serde::Deserialize;
use serde_json::Value;

use super::control_plane::ISTIOD;
use super::site::Site;
use crate::resources::{Claim, Claims, ConflictCheck};

/// Every need and namespace comes after it, and all else in a member after one of those.
pub const CONFLICTS: &str = "conflicts";

/// Adds the checks for what `graph` puts in the member, so it comes last.
pub fn draw(graph: &mut Graph, site: &Site) {
    let has_cni =
        ["/cni/enabled", "/pilot/cni/enabled"].iter().any(|it| site.istiod_value(it) == Some(&Value::Bool(true)));
    let applies = |claim: &Claim| match claim {
        // The mesh sets the label itself.
        Claim::Injection(namespace) => !site.member.inject_namespaces.contains(namespace),
        // With the user's own Istio CNI, the init container needs no privileges.
        Claim::Sidecars(_) => !has_cni,
        _ => true,
    };
    let prefix = site.key("");
    let (mut all, mut sidecars, mut namespaces) = (Claims::default(), Claims::default(), Vec::new());
    for (key, node) in graph.under(prefix.as_str()) {
        for claim in Claim::of(&node.kind, &node.config).into_iter().filter(applies) {
            if let Claim::Sidecars(namespace) = &claim {
                namespaces.push(site.key(&format!("namespace/{namespace}")));
                sidecars.0.entry(key.clone()).or_default().push(claim.clone());
            }
            all.0.entry(key.clone()).or_default().push(claim);
        }
    }
    graph.add(site.key(CONFLICTS), ConflictCheck { cluster: site.cluster.clone(), claims: all });

    // A policy for the whole cluster shows in a namespace only once that exists.
    if !namespaces.is_empty() {
        let check = site.key("sidecars");
        sidecars.0.keys().for_each(|key| graph.order(key, check.clone()));
        graph.add(check, ConflictCheck { cluster: site.cluster.clone(), claims: sidecars }).after_all(namespaces);
    }
}

/// Whether the mesh with this `inventory` has found nothing in its way in `member`.
pub fn has_entered(inventory: &Inventory, member: &str) -> bool {
    // A mesh can be older than the check.
    [CONFLICTS, ISTIOD].iter().any(|part| inventory.reached::<Value>(format!("{member}/{part}")).is_some())
}

/// What a mesh's `graph` needs of one member.
pub fn claims(graph: &Graph, member: &str) -> Claims {
    let check = graph.get(&Key::from(format!("{member}/{CONFLICTS}")));
    check.and_then(|check| Claims::deserialize(&check.config["claims"]).ok()).unwrap_or_default()
}
