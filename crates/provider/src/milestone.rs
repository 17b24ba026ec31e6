//! A record of when all that comes before it was first done.

use chrono::{DateTime, Utc};
use meshwright_core::graph::{ResourceKind, Role, Traits};
use meshwright_core::outputs;
use serde::{Deserialize, Serialize};

use crate::{Context, Observed, Resource, Result};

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

impl ResourceKind for Milestone {
    const TRAITS: Traits = Traits::new("milestone", Role::Check);
    type Outputs = MilestoneOutputs;
}

impl Resource for Milestone {
    async fn observe(&self, cx: &Context) -> Result<Observed<MilestoneOutputs>> {
        cx.note(&self.meaning);
        let first = cx.last_outputs().unwrap_or_else(|| MilestoneOutputs { reached_at: cx.now() });
        Ok(Observed::ready(cx.fingerprint(), first))
    }
}
