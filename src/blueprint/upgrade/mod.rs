//! Upgrades. Their stages are the ordinary blueprint, drawn for each spec on the way from what the inventory has
//! reached to what is wanted, so no other blueprint knows of hops.
//!
//! The first stage always stays at the versions reached. It finishes a hop that an earlier job left half done and
//! carries the spec's other edits, so each hop starts from a whole and healthy object.

mod istio;
mod kubernetes;
mod pinned;
mod proxies;
mod reached;
pub mod standby;
#[cfg(test)]
mod tests;

use meshwright_core::blueprint::{Blueprint, Inputs, Stage, StageBudget, UPGRADE_STAGE};
use meshwright_istio::blueprint::values;
use meshwright_spec::{Spec, ValidationError};
pub use reached::{istio_version, kubernetes_floor, kubernetes_version};

use crate::blueprint::upgrade::standby::{Awaited, Standby};

const STANDBY: &str = "standby";

/// A spec on the way.
struct Stop<'a> {
    name: String,
    /// Made when it is drawn, as a copy for each stop would be large.
    spec: Box<dyn FnOnce() -> Spec + 'a>,
    /// What must happen elsewhere before it is safe to move on from here.
    awaits: Option<Awaited>,
}

/// The stops before the wanted spec. There are none unless a version is to change.
#[derive(Default)]
struct Route<'a> {
    stops: Vec<Stop<'a>>,
    warnings: Vec<String>,
}

/// `draw_one` draws a spec as if it could be reached in one go.
pub fn draw(
    spec: &Spec,
    inputs: &Inputs,
    draw_one: impl Fn(&Spec) -> Result<Blueprint, Vec<ValidationError>>,
) -> Result<Blueprint, Vec<ValidationError>> {
    let draw_one = |spec: &Spec| {
        let mut blueprint = draw_one(spec)?;
        if let Spec::Mesh(mesh) = spec {
            proxies::watch(mesh, inputs, &mut blueprint);
        }
        Ok::<_, Vec<ValidationError>>(blueprint)
    };
    let mut blueprint = draw_one(spec)?;
    let route = match spec {
        Spec::Cluster(cluster) => kubernetes::route(cluster, inputs)?,
        Spec::Mesh(mesh) => istio::route(mesh, inputs)?,
    };
    let mut cost = route.stops.len() * UPGRADE_STAGE;
    let mut with_values_rolled = |stages: Vec<Stage>| {
        let Spec::Mesh(mesh) = spec else { return Ok(stages) };
        let (before, left) = (stages.len(), StageBudget(inputs.stage_budget.0.saturating_sub(cost)));
        values::roll(mesh, &inputs.inventory, stages, left).inspect(|rolled| cost += rolled.len() - before)
    };
    if route.stops.is_empty() {
        blueprint.stages = with_values_rolled(blueprint.stages)?;
        blueprint.stage_cost = cost;
        return Ok(blueprint);
    }

    let mut stages: Vec<Stage> = Vec::new();
    for stop in route.stops {
        let mut drawn = draw_one(&(stop.spec)())?.stages;
        if stages.is_empty() {
            drawn = with_values_rolled(drawn)?;
        }
        let Some(Stage { mut graph, .. }) = drawn.pop() else { continue };
        for other in [stages.last(), blueprint.stages.last()].into_iter().flatten() {
            graph.share_with(&other.graph);
        }
        // A blueprint's own earlier stages, such as a member's leaving, are behind it after the first stop.
        if stages.is_empty() {
            stages = drawn;
        }
        stages.push(Stage { name: stop.name.clone(), graph: graph.clone() });
        if let Some(awaits) = stop.awaits {
            blueprint.warnings.push(awaits.to_string());
            let turn = inputs.inventory.current(&STANDBY.into()).map_or(0, |entry| entry.serial);
            graph.add(STANDBY, Standby { awaits, turn });
            stages.push(Stage { name: stop.name, graph });
        }
    }
    stages.extend(blueprint.stages.pop());
    blueprint.stages = stages;
    blueprint.stage_cost = cost;
    blueprint.warnings.extend(route.warnings);
    Ok(blueprint)
}

/// Whether all that `stage` adds to the one before it is a wait for another object.
pub fn stands_by(stage: &Stage) -> bool {
    stage.graph.get(&STANDBY.into()).is_some()
}
