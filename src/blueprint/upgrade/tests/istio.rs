use serde_json::json;

use super::world::{MESH, World};

/// `z` is a primary that sorts after its remote.
const MEMBERS: [&str; 3] = ["a>z", "b", "z"];

fn hops(hops: &[(&str, &str)]) -> Vec<String> {
    let releases =
        |(name, version): &(&str, &str)| ["base", "istiod", "gateway"].map(|it| format!("{name}/{it} {version}"));
    hops.iter().flat_map(releases).collect()
}

fn all_members(versions: &[&str]) -> Vec<String> {
    versions.iter().flat_map(|version| hops(&["b", "z", "a"].map(|name| (name, *version)))).collect()
}

fn refusal(world: &World) -> String {
    world.draw(MESH).unwrap_err()[0].to_string()
}

#[test]
fn members_move_one_by_one_and_minor_by_minor_wherever_the_job_is_cut_off() {
    let ways: [(&str, &[&str]); 5] = [
        ("1.30.2", &["1.30.5"]),
        ("1.30.2", &["1.31.1"]),
        ("1.30.2", &["1.31.4", "1.32.1"]),
        ("1.31.4", &["1.32.0", "1.33.2"]),
        ("1.32.1", &["1.31.3"]),
    ];
    for (from, way) in ways {
        let mut start = World::with(&MEMBERS, 35, Some(from));
        start.want_istio(way.last().unwrap());
        for cut in 0..17 * way.len() {
            start.step(MESH, false);
            let mut world = start.clone();
            world.step(MESH, true);
            world.finish();
            assert_eq!(world.log, all_members(way), "cut off in step {cut}");
        }
    }
}

#[test]
fn the_plan_names_the_patch_that_it_passes_through() {
    let mut world = World::with(&["a"], 35, Some("1.30.2"));
    world.want_istio("1.32.1");
    let blueprint = world.draw(MESH).unwrap();
    let names: Vec<_> = blueprint.stages.iter().map(|stage| stage.name.as_str()).collect();
    assert_eq!(names, ["before the upgrade", "Istio 1.31.4 in a", ""]);
    assert!(blueprint.warnings[0].contains("passes through Istio 1.31.4"), "{:?}", blueprint.warnings);
}

#[test]
fn a_pinned_member_stays_and_lends_its_patch_to_the_others() {
    let mut world = World::with(&["a", "b"], 35, Some("1.30.2"));
    world.want(MESH, json!({ "version": "1.32.1", "members": { "b": { "version": "1.31.7" } } }));
    world.finish();
    assert_eq!(world.log, hops(&[("a", "1.31.7"), ("b", "1.31.7"), ("a", "1.32.1")]));
}

#[test]
fn an_unhealthy_member_stops_the_rest_until_a_patch_or_a_step_back_mends_it() {
    for (wanted, egress_route) in
        [("1.30.2", hops(&[("b", "1.30.2")])[..2].to_vec()), ("1.31.5", all_members(&["1.31.5"]))]
    {
        let mut world = World::with(&MEMBERS, 35, Some("1.30.2"));
        world.broken = Some("b/istiod 1.31.4".into());
        for attempt in ["1.31.4", "1.32.1"] {
            world.want_istio(attempt);
            assert_eq!(world.run(), ["b/istiod 1.31.4"]);
        }
        assert_eq!(std::mem::take(&mut world.log), ["b/base 1.31.4", "b/istiod 1.31.4"]);
        world.want_istio(wanted);
        world.finish();
        assert_eq!(world.log, egress_route);
    }
}

#[test]
fn two_steps_back_are_refused_by_the_field_that_asks_for_them() {
    let mut world = World::with(&["a"], 35, Some("1.32.1"));
    world.want_istio("1.30.9");
    assert!(refusal(&world).starts_with("spec.version: cannot go back from 1.32.1 to 1.30.9"));
    world.want(MESH, json!({ "version": "1.32.1", "members": { "a": { "version": "1.30.9" } } }));
    assert!(refusal(&world).starts_with("spec.members.a.version: cannot go back"));
}

#[test]
fn a_raise_that_never_began_can_be_taken_back_whole() {
    let mut world = World::with(&["a"], 35, Some("1.30.2"));
    world.want_istio("1.32.1");
    world.want_istio("1.30.2");
    world.finish();
    assert_eq!(world.log, [""; 0]);
}

#[test]
fn a_remote_that_joins_meanwhile_never_leads_its_primary() {
    let mut world = World::with(&["z"], 35, Some("1.30.2"));
    world.want_kubernetes("a", 35);
    world.finish();
    world.log.clear();
    world.want(MESH, json!({ "version": "1.31.4", "members": { "a": { "controlPlane": "z" } } }));
    world.finish();
    assert_eq!(world.log, hops(&[("a", "1.30.2"), ("z", "1.31.4"), ("a", "1.31.4")]));
}
