//! A record of when all that comes before it was first done.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Context, Observed, Resource, Result};
use crate::graph::{Role, Traits, outputs};

#[derive(Debug, Serialize, Deserialize)]
pub struct Milestone {
    /// What is true once it is reached.
    pub meaning: String,
}

outputs! {
    pub struct MilestoneOutputs {
        reached_at: DateTime<Utc>,
    }
}

impl Resource for Milestone {
    const TRAITS: Traits = Traits::new("milestone", Role::Check);
    type Outputs = MilestoneOutputs;

    async fn observe(&self, cx: &Context) -> Result<Observed<MilestoneOutputs>> {
        cx.note(&self.meaning);
        let first = cx.last_outputs().unwrap_or_else(|| MilestoneOutputs { reached_at: cx.now() });
        Ok(Observed::ready(cx.fingerprint(), first))
    }
}
