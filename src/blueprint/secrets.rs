//! Says in the graph which value of each secret is meant, so that a plan shows a new one as a change.

use meshwright_core::blueprint::{Blueprint, Inputs};
use meshwright_provider::secrets::{SecretVersion, substitute};
use meshwright_spec::secret_name;
use serde_json::{Value, json};

/// An object that was stored before values could name secrets has no copies, and its values stay as they are.
pub(super) fn pin(mut blueprint: Blueprint, inputs: &Inputs) -> Blueprint {
    if inputs.secrets.is_empty() {
        return blueprint;
    }
    let version = |part: &Value| {
        let (name, written_at) = inputs.secrets.get_key_value(secret_name(part)?)?;
        Some(json!(SecretVersion { secret_ref: name.clone(), written_at: *written_at }))
    };
    for (_, node) in blueprint.stages.iter_mut().flat_map(|stage| stage.graph.iter_mut()) {
        node.config = substitute(&node.config, &version);
    }
    blueprint
}
