//! What each zone offers.

use std::sync::Arc;

use meshwright_provider::Result;
use serde_json::Value;

use super::Survey;
use crate::rest::{list, text};

#[derive(Clone, Debug, Default)]
pub struct MachineType {
    /// How many it takes of a CPU quota.
    pub cpus: u64,
    /// The GPUs that come with it: their type and count.
    pub accelerators: Vec<(String, u64)>,
}

impl MachineType {
    fn of(found: &Value) -> Self {
        let count = |holder: &Value, field: &str| holder[field].as_u64().unwrap_or_default();
        let gpu = |it: &Value| (text(it, "guestAcceleratorType").to_owned(), count(it, "guestAcceleratorCount"));
        Self {
            // A shared core shows its guest more CPUs than it has.
            cpus: if found["isSharedCpu"] == true { 1 } else { count(found, "guestCpus") },
            accelerators: list(found, "accelerators").iter().map(gpu).collect(),
        }
    }
}

impl Survey<'_> {
    async fn in_zone(&self, zone: &str, below: &str) -> Result<Arc<Option<Value>>> {
        let path = format!("projects/{}/zones/{zone}{below}", self.scope.project);
        self.shared(&path, async { self.rest().await?.get(&path).await }).await
    }

    pub async fn machine_type(&self, zone: &str, name: &str) -> Result<Option<MachineType>> {
        Ok(Option::as_ref(&*self.in_zone(zone, &format!("/machineTypes/{name}")).await?).map(MachineType::of))
    }

    /// How many accelerators of a type one machine may have: 0 if the zone has none.
    pub async fn most_accelerators(&self, zone: &str, name: &str) -> Result<u64> {
        let found = self.in_zone(zone, &format!("/acceleratorTypes/{name}")).await?;
        Ok(Option::as_ref(&*found).map_or(0, |it| it["maximumCardsPerInstance"].as_u64().unwrap_or(u64::MAX)))
    }

    pub async fn has_disk_type(&self, zone: &str, name: &str) -> Result<bool> {
        Ok(self.in_zone(zone, &format!("/diskTypes/{name}")).await?.is_some())
    }

    pub async fn has_cpu_platform(&self, zone: &str, name: &str) -> Result<bool> {
        let found = self.in_zone(zone, "").await?;
        let mut platforms = found.iter().flat_map(|zone| list(zone, "availableCpuPlatforms")).filter_map(Value::as_str);
        Ok(platforms.any(|platform| platform.eq_ignore_ascii_case(name)))
    }
}
