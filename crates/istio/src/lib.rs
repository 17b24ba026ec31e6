//! Istio meshes: their blueprint, their certificates and their checks. It knows no cloud's API.

pub mod blueprint;
pub mod expiry;
pub mod needs;
pub mod resources;

use std::sync::LazyLock;

use meshwright_provider::Catalog;
use meshwright_provider::milestone::Milestone;

/// The kinds that a mesh's inventory can hold.
static KINDS: LazyLock<Catalog> = LazyLock::new(|| {
    let mut catalog = Catalog::default();
    meshwright_kube::register(&mut catalog);
    resources::register(catalog.register::<Milestone>());
    catalog
});
