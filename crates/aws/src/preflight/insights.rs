//! Whether EKS would hold up an upgrade.

use meshwright_provider::Result;
use meshwright_provider::preflight::{Checks, listed};
use meshwright_spec::ValidationError;

use super::Write;

const FIELD: &str = "spec.version";

impl<'a> Write<'a> {
    /// A warning, because EKS does not always enforce its insights, and they can be a day old.
    pub(super) fn check_insights(&'a self, checks: &mut Checks<'a>) {
        if self.subject.cluster_version().is_some_and(|running| running < self.version) {
            checks.add_advisory(FIELD, self.insights());
        }
    }

    async fn insights(&self) -> Result<Vec<ValidationError>> {
        let blockers = self.aws.upgrade_blockers(self.spec.cloud_name(&self.subject.inputs.name)).await?;
        if blockers.is_empty() {
            return Ok(Vec::new());
        }
        let outcome = if self.eks.force_upgrade {
            "spec.eks.forceUpgrade overrides them"
        } else {
            "EKS may refuse the upgrade until you fix them or set spec.eks.forceUpgrade"
        };
        Ok(vec![ValidationError::new(
            FIELD,
            format!("EKS's upgrade insights report errors: {}; {outcome}", listed(blockers)),
        )])
    }
}
