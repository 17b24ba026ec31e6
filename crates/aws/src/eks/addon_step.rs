//! EKS moves vpc-cni by one minor version at a time, up or down.

use aws_sdk_eks::Client;
use meshwright_core::inventory::Difference;
use meshwright_provider::{ProviderError, Result};

use super::describe_cluster;
use crate::error::Answer;
use crate::paging::all;

const STEPWISE: &str = "vpc-cni";

/// The version that the next update of `addon` may ask for, on its way to `wanted`.
pub async fn next_version(
    eks: &Client,
    cluster: &str,
    addon: &str,
    wanted: &str,
    differences: &[Difference],
) -> Result<String> {
    let actual = differences.iter().find(|it| it.field == "version").and_then(|it| it.actual.as_str());
    let Some(minor) = actual.filter(|_| addon == STEPWISE).and_then(|actual| minor_on_the_way(actual, wanted)) else {
        return Ok(wanted.to_owned());
    };
    let kubernetes = describe_cluster(eks, cluster).await?.and_then(|cluster| cluster.version);
    let call = eks.describe_addon_versions().addon_name(addon).set_kubernetes_version(kubernetes);
    let addons = all!(call).await.classified()?;
    // EKS lists the newest first.
    let mut offered = addons.iter().flat_map(|addon| addon.addon_versions()).filter_map(|it| it.addon_version());
    offered.find(|version| minor_of(version) == Some(minor)).map(str::to_owned).ok_or_else(|| {
        let message = format!(
            "{addon} can move to {wanted} only through v1.{minor}, which EKS does not offer for this cluster; choose \
             another version"
        );
        ProviderError::blocked("NoAddonPath", message)
    })
}

/// `None` when `wanted` is within one step.
fn minor_on_the_way(actual: &str, wanted: &str) -> Option<u32> {
    let (from, to) = (minor_of(actual)?, minor_of(wanted)?);
    (from.abs_diff(to) > 1).then(|| if from < to { from + 1 } else { from - 1 })
}

fn minor_of(version: &str) -> Option<u32> {
    version.split('.').nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_gap_of_two_minors_or_more_needs_a_step_between() {
        let via = |wanted| minor_on_the_way("v1.19.2-eksbuild.1", wanted);
        assert_eq!(via("v1.19.6-eksbuild.7"), None);
        assert_eq!(via("v1.20.1-eksbuild.1"), None);
        assert_eq!(via("v1.22.1-eksbuild.1"), Some(20));
        assert_eq!(via("v1.17.1-eksbuild.1"), Some(18));
    }
}
