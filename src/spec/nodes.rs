//! Settings of a group of nodes that mean the same in every cloud.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How many nodes a group has. The live count between the bounds is left to autoscalers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Size {
    /// The fewest nodes.
    #[schema(maximum = 10000)]
    pub min: u32,
    /// The most nodes.
    #[schema(minimum = 1, maximum = 10000)]
    pub max: u32,
    /// The count when the group is created. Default: `min`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(maximum = 10000)]
    pub initial: Option<u32>,
}

impl Size {
    pub fn initial(&self) -> u32 {
        self.initial.unwrap_or(self.min)
    }
}

/// How machines are bought. Spot machines cost less, and the cloud may take them back at any time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Capacity {
    #[default]
    OnDemand,
    Spot,
}

/// Keeps pods off a node unless they tolerate it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Taint {
    /// The key, in the syntax of a label's key.
    #[schema(examples("dedicated"))]
    pub key: String,
    /// The value, in the syntax of a label's value. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// What happens to pods that do not tolerate the taint.
    pub effect: TaintEffect,
}

/// What a taint does to pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}
