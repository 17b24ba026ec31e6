//! Kubernetes and Istio raised at once.

use meshwright_spec::IstioVersion;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::world::{MESH, World};

fn istio(minor: u32) -> IstioVersion {
    IstioVersion { major: 1, minor, patch: 4 }
}

/// Each supported pair of minors: Istio's, and Kubernetes'.
fn pairs() -> Vec<(u32, u32)> {
    let ranges = (30..).map_while(|minor| Some((minor, istio(minor).supported_kubernetes()?)));
    ranges.flat_map(|(minor, range)| (range.start().minor..=range.end().minor).map(move |it| (minor, it))).collect()
}

/// Each way up from one supported pair to another.
fn raises() -> Vec<((u32, u32), (u32, u32))> {
    let ways = pairs().into_iter().flat_map(|from| pairs().into_iter().map(move |to| (from, to)));
    ways.filter(|(from, to)| from.0 <= to.0 && from.1 <= to.1).collect()
}

fn raised(members: &[&str], (from, to): ((u32, u32), (u32, u32))) -> World {
    let mut world = World::with(members, from.1, Some(&istio(from.0).to_string()));
    world.want_istio(&istio(to.0).to_string());
    members.iter().for_each(|member| world.want_kubernetes(&member[..1], to.1));
    world
}

fn finish(mut world: World, (istio_minor, kubernetes): (u32, u32)) {
    world.finish();
    for (part, version) in &world.running {
        let is_kubernetes = part.ends_with("cluster") || part.ends_with("nodes");
        let wanted = if is_kubernetes { format!("1.{kubernetes}") } else { istio(istio_minor).to_string() };
        assert_eq!(*version, wanted, "{part}");
    }
}

/// What makes the waits free of races and deadlocks. A new row of the table must keep it.
#[test]
fn each_istio_minor_shares_a_kubernetes_with_the_last_and_supports_none_older() {
    let ranges: Vec<_> = (30..).map_while(|minor| istio(minor).supported_kubernetes()).collect();
    for (old, new) in ranges.iter().zip(&ranges[1..]) {
        assert!(old.contains(new.start()) && old.end() <= new.end(), "{old:?} and {new:?}");
    }
}

#[test]
fn every_raise_ends_whichever_side_runs_ahead() {
    for raise in raises() {
        for eager in ["a", MESH] {
            let mut world = raised(&["a"], raise);
            for _ in 0..12 {
                world.step(eager, false);
            }
            finish(world, raise.1);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_order_of_steps_and_cuts_leaves_the_supported_range(
        raise in prop::sample::select(raises()),
        turns in prop::collection::vec((prop::sample::select(&["a", "b", MESH, MESH][..]), any::<bool>()), 0..80),
    ) {
        let mut world = raised(&["a>b", "b"], raise);
        for (name, is_cut_off) in turns {
            world.step(name, is_cut_off);
        }
        finish(world, raise.1);
    }
}

#[test]
fn each_side_says_what_it_waits_for() {
    let stuck = |broken: &str| {
        let mut world = raised(&["a>b", "b"], ((31, 32), (32, 37)));
        world.broken = Some(broken.to_owned());
        world.run()
    };
    let expected = [
        "a/cluster 1.33",
        "Kubernetes 1.37 waits until the mesh has upgraded this cluster's Istio to a version that supports it",
        "Istio 1.32.4 waits until cluster a has reached Kubernetes 1.33",
    ];
    assert_eq!(stuck("a/cluster 1.33"), expected);
}

#[test]
fn a_way_through_a_release_that_the_cluster_will_never_suit_is_refused() {
    let mut world = World::with(&["a"], 32, Some("1.31.4"));
    world.want_istio("1.33.0");
    let fault = world.draw(MESH).unwrap_err()[0].to_string();
    assert!(
        fault.starts_with("spec.version: cannot be reached in a: the upgrade passes through Istio 1.32.0"),
        "{fault}"
    );
}

#[test]
fn a_step_back_is_refused_once_the_cluster_is_too_new_for_it() {
    let mut world = World::with(&["a"], 37, Some("1.32.1"));
    world.want_kubernetes("a", 36);
    world.want_istio("1.31.4");
    assert!(world.draw(MESH).unwrap_err()[0].to_string().contains("the cluster runs 1.37"));
}
