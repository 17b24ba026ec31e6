//! Whether the service would reach the API of a cluster in the VPC that it runs in itself.
//!
//! Inside the VPC, the API's name resolves to its private address, where the list of public ranges does not count.

use meshwright_provider::Result;
use meshwright_provider::preflight::Checks;
use meshwright_spec::{Cidr, ValidationError};

use super::Write;

const FIELD: &str = "spec.eks.endpoint.publicCidrs";

impl<'a> Write<'a> {
    pub(super) fn check_endpoint(&'a self, checks: &mut Checks<'a>) {
        let (endpoint, firewall) = (&self.eks.endpoint, &self.eks.firewall.control_plane);
        let own = &self.aws.services.settings.egress_cidrs;
        let is_closed = endpoint.private
            && endpoint.is_restricted()
            && firewall.is_closed()
            && !own.iter().any(|range| Cidr(range.trunc()).is_private());
        let is_changed =
            self.running.is_none_or(|it| it.endpoint != *endpoint || it.firewall.control_plane != *firewall);
        // An adopted cluster's security group has rules that the spec does not tell.
        if is_closed && is_changed && self.eks.adopted.is_none() {
            checks.add(FIELD, self.runs_outside_the_vpc());
        }
    }

    async fn runs_outside_the_vpc(&self) -> Result<Vec<ValidationError>> {
        let Some(vpc) = self.vpc().await? else { return Ok(Vec::new()) };
        let (own, addresses) = (&self.aws.services.settings.egress_cidrs, self.aws.public_addresses(&vpc).await?);
        let address = addresses.iter().find(|address| own.iter().any(|range| range.contains(*address)));
        Ok(Vec::from_iter(address.map(|address| {
            let message = format!(
                "locks this service out: its address {address} belongs to {vpc}, where the API's name resolves to \
                 its private address. Add the service's private range to MESHWRIGHT_EGRESS_CIDRS, or to \
                 spec.eks.firewall.controlPlane.allowCidrs"
            );
            ValidationError::new(FIELD, message)
        })))
    }
}
