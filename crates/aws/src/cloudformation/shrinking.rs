//! Which edits of a self-managed group's scaling may take nodes away.

use meshwright_core::graph::rule::Edit;
use serde_json::Value;

pub(super) fn is_set(edit: &Edit) -> bool {
    !edit.after.is_null()
}

/// Whether a schedule holds the group below its maximum, and lower than it did before.
pub(super) fn schedules_fewer(edit: &Edit) -> bool {
    let most = edit.settings["size"]["max"].as_u64().unwrap_or(u64::MAX);
    let ceiling =
        |schedule: &Value| ["max", "desired"].iter().filter_map(|it| schedule[it].as_u64()).fold(most, u64::min);
    edit.after.as_object().into_iter().flatten().any(|(name, schedule)| ceiling(schedule) < ceiling(&edit.before[name]))
}

/// New bounds take the place of those that a schedule has set, which may be higher.
pub(super) fn undoes_schedule(edit: &Edit) -> bool {
    let schedules = edit.settings["schedules"].as_object().into_iter().flatten();
    let highest = schedules.filter_map(|(_, schedule)| schedule["max"].as_u64()).max();
    ["min", "max"].iter().any(|bound| edit.before[bound] != edit.after[bound]) && highest > edit.after["max"].as_u64()
}
