//! What every cluster in a cloud needs for its deletion.

use meshwright_core::blueprint::Blueprint;
use meshwright_core::graph::Key;
use meshwright_kube::Exposure;

pub(super) fn add(mut blueprint: Blueprint) -> Blueprint {
    let Some(exports) = &blueprint.exports else { return blueprint };
    for stage in &mut blueprint.stages {
        let everything: Vec<Key> = stage.graph.iter().map(|(key, _)| key.clone()).collect();
        stage.graph.add("cleanup/load-balancers", Exposure { cluster: exports.access.clone() }).after_all(everything);
    }
    blueprint
}
