//! When a cluster lived. Its controllers mark what they make with its name alone, so only the time tells
//! that from what an earlier or a later cluster of the same name made.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Context, Observed, Resource, Result};
use crate::graph::{Role, Traits, outputs};
use crate::store::inventory;

/// Records when the cluster that it follows was first ready.
#[derive(Debug, Serialize, Deserialize)]
pub struct FirstReady {}

outputs! {
    pub struct FirstReadyOutputs {
        at: DateTime<Utc>,
    }
}

impl FirstReady {
    pub const KEY: &str = "cleanup/first-ready";
}

impl Resource for FirstReady {
    const TRAITS: Traits = Traits::new("cluster/first-ready", Role::Lookup);
    type Outputs = FirstReadyOutputs;

    async fn observe(&self, cx: &Context) -> Result<Observed<FirstReadyOutputs>> {
        let outputs = cx.last_outputs().unwrap_or(FirstReadyOutputs { at: cx.now() });
        Ok(Observed::ready(outputs.at.to_rfc3339(), outputs))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Lifetime {
    from: DateTime<Utc>,
    until: Option<DateTime<Utc>>,
}

impl Lifetime {
    /// `None` for a cluster that was never ready. What cleans up after a cluster comes before it in the graph,
    /// and so cannot take the time by reference.
    pub async fn of_cluster(cx: &Context) -> Result<Option<Self>> {
        let entries = inventory::load_keys(cx.services.store.pool(), cx.owner(), &[FirstReady::KEY]).await?;
        let times = entries.all().filter_map(|entry| FirstReadyOutputs::deserialize(entry.outputs.as_ref()?).ok());
        Ok(times.map(|outputs| outputs.at).min().map(|from| Self { from, until: None }))
    }

    /// `namesake` is when the cluster that holds the name now was created.
    pub fn ended_by(self, namesake: Option<DateTime<Utc>>) -> Self {
        Self { until: namesake, ..self }
    }

    pub fn covers(self, time: DateTime<Utc>) -> bool {
        self.from <= time && self.until.is_none_or(|until| time < until)
    }
}
