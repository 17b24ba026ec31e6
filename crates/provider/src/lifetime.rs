//! When a cluster lived. Its controllers mark what they make with its name alone, so only the time tells
//! that from what an earlier or a later cluster of the same name made. All times are the cloud's own.

use chrono::{DateTime, Utc};
use meshwright_core::blueprint::CLUSTER_KEY;
use meshwright_store::inventory;
use serde::Deserialize;

use crate::{Context, Result};

/// The part of a cluster's outputs that is the same in every cloud.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Birth {
    first_created_at: DateTime<Utc>,
}

/// For a cluster's outputs: `created`, unless it stands in for one that was deleted from outside.
pub fn first_created_at(cx: &Context, created: Option<DateTime<Utc>>) -> DateTime<Utc> {
    cx.last_outputs().map(|birth: Birth| birth.first_created_at).or(created).unwrap_or_else(|| cx.now())
}

#[derive(Clone, Copy, Debug)]
pub struct Lifetime {
    from: DateTime<Utc>,
    until: Option<DateTime<Utc>>,
}

impl Lifetime {
    /// `None` for a cluster that was never ready. What cleans up after a cluster comes before it in the graph,
    /// and so cannot take the time by reference.
    pub async fn of_cluster(cx: &Context) -> Result<Option<Self>> {
        let entries = inventory::load_keys(cx.services.store.pool(), cx.owner(), &[CLUSTER_KEY]).await?;
        let births = entries.all().filter_map(|entry| Birth::deserialize(entry.outputs()?).ok());
        Ok(births.map(|birth| birth.first_created_at).min().map(Self::since))
    }

    pub fn since(from: DateTime<Utc>) -> Self {
        Self { from, until: None }
    }

    /// `namesake` is when the cluster that holds the name now was created.
    pub fn ended_by(self, namesake: Option<DateTime<Utc>>) -> Self {
        Self { until: namesake, ..self }
    }

    pub fn covers(self, time: DateTime<Utc>) -> bool {
        self.from <= time && self.until.is_none_or(|until| time < until)
    }
}
