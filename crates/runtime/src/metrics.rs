//! What this process counts as it works. `api/metrics.rs` serves it, with the figures from the database.
//!
//! Every label's values come from a fixed set in the code, never from a user or a cloud.

use std::sync::LazyLock;
use std::time::Duration;

use meshwright_core::job::{StepAction, StepState};
use meshwright_spec::Cloud;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Registry, Unit};

pub type Labels = Vec<(&'static str, String)>;

const STEP_BUCKETS: [f64; 11] = [0.1, 1.0, 5.0, 15.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0];
const REQUEST_BUCKETS: [f64; 8] = [0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];

static STEPS: LazyLock<Family<Labels, Histogram>> =
    LazyLock::new(|| Family::new_with_constructor(|| Histogram::new(STEP_BUCKETS)));
static REQUESTS: LazyLock<Family<Labels, Histogram>> =
    LazyLock::new(|| Family::new_with_constructor(|| Histogram::new(REQUEST_BUCKETS)));
static CLOUD_CALLS: LazyLock<Family<Labels, Counter>> = LazyLock::new(Family::default);

#[derive(Clone, Copy, Debug)]
pub enum CallResult {
    Ok,
    /// Any other 4xx. Looking for what is not there yet is one, so some are usual.
    Refused,
    Throttled,
    /// A 5xx, or no answer.
    Failed,
}

impl CallResult {
    pub fn of(status: Option<u16>, is_throttled: bool) -> Self {
        match status {
            _ if is_throttled => Self::Throttled,
            Some(200..300) => Self::Ok,
            Some(400..500) => Self::Refused,
            _ => Self::Failed,
        }
    }
}

/// The label for a variant whose name is one word.
pub fn word(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

pub fn cloud_called(cloud: Cloud, operation: String, result: CallResult) {
    CLOUD_CALLS.get_or_create(&vec![("cloud", word(cloud)), ("operation", operation), ("result", word(result))]).inc();
}

/// `resource` is the kind that the step worked on, if it had one.
pub fn step_ended(action: StepAction, resource: Option<&'static str>, state: StepState, took: Duration) {
    let resource = resource.unwrap_or_default().to_owned();
    let labels = vec![("action", word(action)), ("resource", resource), ("state", word(state))];
    STEPS.get_or_create(&labels).observe(took.as_secs_f64());
}

pub fn request_answered(method: &str, route: &str, status: u16, took: Duration) {
    let labels = vec![("method", method.to_owned()), ("route", route.to_owned()), ("status", status.to_string())];
    REQUESTS.get_or_create(&labels).observe(took.as_secs_f64());
}

pub fn register(registry: &mut Registry) {
    let help = "Duration of the steps that this replica finished, from their first start, waits included";
    registry.register_with_unit("step_duration", help, Unit::Seconds, STEPS.clone());
    let help = "How long this replica took to start its responses";
    registry.register_with_unit("http_request_duration", help, Unit::Seconds, REQUESTS.clone());
    registry.register("cloud_calls", "Calls that this replica sent to AWS and Google Cloud", CLOUD_CALLS.clone());
}
