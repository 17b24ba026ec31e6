//! Who may take over a running cluster. Nothing on a cluster without an owner says which team it is meant for.

use meshwright_core::caller::{Caller, Role};
use meshwright_core::object::Object;
use meshwright_core::settings::Settings;
use meshwright_spec::Spec;

use super::Result;
use crate::admission::Rights;

pub fn require_right(settings: &Settings, caller: &Caller, account: &str) -> Result<()> {
    if settings.is_only_for(account, &caller.team) {
        return Ok(());
    }
    caller.require(Role::Admin, "adopting a cluster in an account that is not the team's alone")
}

/// A document with `adopted` takes a cluster over just as the route does. Once that is done, its team edits it freely.
pub(super) fn check(settings: &Settings, caller: &Caller, object: &Object, spec: &Spec) -> Result<()> {
    let Spec::Cluster(cluster) = spec else { return Ok(()) };
    if object.is_being_adopted() { require_right(settings, caller, &cluster.account) } else { Ok(()) }
}
