//! Compute Engine's quotas. They are never remembered, as every cluster changes them.

use meshwright_provider::{ProviderError, Result};
use serde_json::Value;

use super::Survey;
use crate::rest::{list, text};

/// Those that a cluster with default settings draws on.
const BASIC: [&str; 9] = [
    "CPUS",
    "CPUS_ALL_REGIONS",
    "FIREWALLS",
    "INSTANCES",
    "NETWORKS",
    "ROUTERS",
    "SSD_TOTAL_GB",
    "STATIC_ADDRESSES",
    "SUBNETWORKS",
];

#[derive(Clone, Debug)]
pub struct Quota {
    pub metric: String,
    pub limit: u64,
    pub usage: u64,
}

impl Quota {
    pub fn free(&self) -> u64 {
        self.limit.saturating_sub(self.usage)
    }

    pub fn is_basic(&self) -> bool {
        BASIC.contains(&self.metric.as_str())
    }

    /// Leaves out those without a limit, which Google gives as -1.
    fn all_of(holder: &Value) -> Vec<Self> {
        let quota = |quota: &Value| {
            let limit = quota["limit"].as_f64().filter(|limit| *limit >= 0.0)?;
            let usage = quota["usage"].as_f64().unwrap_or_default();
            Some(Self { metric: text(quota, "metric").to_owned(), limit: limit as u64, usage: usage as u64 })
        };
        list(holder, "quotas").iter().filter_map(quota).collect()
    }
}

impl Survey<'_> {
    /// The quotas that count in all regions together.
    pub async fn project_quotas(&self) -> Result<Vec<Quota>> {
        // Those of global addresses share their names with the regional ones, and no cluster draws on them.
        let quotas = self.quotas(&format!("projects/{}", self.scope.project)).await?;
        Ok(quotas.into_iter().filter(|quota| !quota.metric.ends_with("_ADDRESSES")).collect())
    }

    pub async fn region_quotas(&self) -> Result<Vec<Quota>> {
        self.quotas(&format!("projects/{}/regions/{}", self.scope.project, self.scope.region())).await
    }

    async fn quotas(&self, path: &str) -> Result<Vec<Quota>> {
        let holder = self.fresh(path, async { self.rest().await?.get(path).await }).await?;
        let quotas = Quota::all_of(&holder.unwrap_or_default());
        // Compute Engine answers without them when it cannot read them itself.
        if quotas.is_empty() {
            return Err(ProviderError::blocked(
                "NoQuotas",
                format!("Compute Engine did not report the quotas of {path}"),
            ));
        }
        Ok(quotas)
    }
}
