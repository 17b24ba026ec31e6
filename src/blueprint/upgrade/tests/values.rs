use meshwright_core::plan::Preview;
use serde_json::json;

use super::world::{MESH, World};
use crate::reconcile::kinds;

/// `z` is a primary that sorts after its remote.
fn world() -> World {
    World::with(&["a>z", "b", "z"], 35, Some("1.30.2"))
}

fn want(world: &mut World, note: &str) {
    world.want(MESH, json!({ "values": { "istiod": { "note": note } } }));
}

/// Each change of the plan, after its stage.
fn plan(world: &World) -> Vec<String> {
    let changes = Preview::of(&world.draw(MESH).unwrap(), &world.inventories[MESH], &kinds).unwrap().changes;
    changes.iter().map(|change| format!("{}: {}", change.stage, change.resource)).collect()
}

#[test]
fn members_take_values_one_by_one_wherever_the_job_is_cut_off() {
    let mut start = world();
    want(&mut start, "new");
    assert_eq!(plan(&start), ["values in b: b/istiod", "values in z: z/istiod", "values in a: a/istiod"]);
    for cut in 0..12 {
        let mut world = start.clone();
        world.step(MESH, true);
        world.finish();
        assert_eq!(world.log, ["b/istiod new", "z/istiod new", "a/istiod new"], "cut off in step {cut}");
        start.step(MESH, false);
    }
}

#[test]
fn a_member_that_fails_stops_the_rest_and_is_the_first_to_be_corrected() {
    let mut world = world();
    world.broken = Some("z/istiod bad".into());
    want(&mut world, "bad");
    assert_eq!(world.run(), ["z/istiod bad"]);
    assert_eq!(plan(&world), ["values in z: z/istiod", "values in a: a/istiod"]);
    assert_eq!(std::mem::take(&mut world.log), ["b/istiod bad", "z/istiod bad"]);

    want(&mut world, "good");
    world.finish();
    assert_eq!(world.log, ["z/istiod good", "b/istiod good", "a/istiod good"]);
}

#[test]
fn a_member_that_its_own_values_broke_goes_first() {
    let mut world = world();
    let own = |note| json!({ "members": { "z": { "values": { "istiod": { "note": note } } } } });
    world.broken = Some("z/istiod bad".into());
    world.want(MESH, own(Some("bad")));
    assert_eq!(plan(&world), [": z/istiod"]);
    assert_eq!(world.run(), ["z/istiod bad"]);

    world.want(MESH, own(None));
    want(&mut world, "new");
    world.finish();
    assert_eq!(world.log, ["z/istiod bad", "z/istiod new", "b/istiod new", "a/istiod new"]);
}

#[test]
fn all_members_have_the_values_before_any_takes_another_minor() {
    let mut world = world();
    want(&mut world, "new");
    world.want_istio("1.31.4");
    world.finish();
    assert_eq!(world.log[..4], ["b/istiod new", "z/istiod new", "a/istiod new", "b/base 1.31.4"]);
}
