//! How long an object lives.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::check::Check;
use crate::{HumanDuration, Spec};

pub const LIFETIMES: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(3650 * 24);

impl Spec {
    pub fn ttl(&self) -> Option<Duration> {
        let ttl = match self {
            Self::Cluster(cluster) => cluster.ttl,
            Self::Mesh(mesh) => mesh.ttl,
        };
        ttl.map(|ttl| ttl.0)
    }
}

pub(super) fn check(ttl: Option<HumanDuration>, check: &Check<'_>) {
    check.require(ttl.is_none_or(|ttl| LIFETIMES.contains(&ttl.0)), "must be 1s to 3650d");
}
