//! What EKS has found that would break in the next Kubernetes version.

use aws_sdk_eks::Client;
use aws_sdk_eks::types::{Category, InsightStatusValue, InsightSummary, InsightsFilter};
use meshwright_provider::Result;

use crate::error::Answer;
use crate::owned;
use crate::paging::all;

/// The upgrade insights in the state ERROR, each with its reason.
pub async fn upgrade_blockers(eks: &Client, cluster: &str) -> Result<Vec<String>> {
    let filter = InsightsFilter::builder().categories(Category::UpgradeReadiness).statuses(InsightStatusValue::Error);
    let call = eks.list_insights().cluster_name(cluster).filter(filter.build());
    let insights = all!(call).await.classified()?;
    let describe = |insight: &InsightSummary| {
        let reason = insight.insight_status().and_then(|status| status.reason()).unwrap_or("no details");
        format!("{} ({reason})", owned(insight.name()))
    };
    Ok(insights.iter().map(describe).collect())
}
