//! Each stage is planned whole, so a plan costs its resources times its stages. This bounds the stages.

use meshwright_spec::limits::Limit;
use meshwright_spec::{ValidationError, limits};

/// A stage of an upgrade is drawn anew, while one of values is a copy.
pub const UPGRADE_STAGE: usize = 3;

/// How many stages of values a blueprint may have before its last stage.
#[derive(Clone, Copy, Debug)]
pub struct StageBudget(pub usize);

impl Default for StageBudget {
    /// As many hops as a job has rounds.
    fn default() -> Self {
        Self(500 * UPGRADE_STAGE)
    }
}

impl StageBudget {
    pub fn require_hops(self, hops: usize) -> Result<(), Vec<ValidationError>> {
        let most = self.0 / UPGRADE_STAGE;
        let advice = "upgrade by fewer minors, or fewer members or objects, at a time";
        require(
            hops <= most,
            "spec.version",
            &format!("the upgrade has {hops} stages, and the limit is {most}; {advice}"),
        )
    }

    pub fn require_turns(self, turns: usize) -> Result<(), Vec<ValidationError>> {
        let (most, advice) = (self.0, "change the values of fewer members at a time, and apart from an upgrade");
        require(
            turns <= most,
            "spec.values",
            &format!("the values take {turns} stages, and the limit is {most}; {advice}"),
        )
    }
}

fn require(holds: bool, path: &str, detail: &str) -> Result<(), Vec<ValidationError>> {
    let detail =
        format!("a plan's stages times its resources may be {} at most, so {detail}", limits::STAGED_RESOURCES);
    if holds { Ok(()) } else { Err(vec![Limit::Stages.fault(path, &detail)]) }
}
