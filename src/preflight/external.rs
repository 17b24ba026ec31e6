//! Whether a cluster that someone else runs can be reached.

use meshwright_kube::ExternalCluster;
use meshwright_provider::account::is_mismatch;
use meshwright_provider::preflight::{Findings, Subject};
use meshwright_provider::{Class, Result, Services};
use meshwright_spec::{ClusterSpec, ExternalSpec, KubernetesVersion, ValidationError};

pub(super) async fn findings(
    services: &Services,
    subject: &Subject,
    spec: &ClusterSpec,
    external: &ExternalSpec,
) -> Result<Findings> {
    let asked = |spec: &ClusterSpec| (spec.version, spec.external().map(|it| it.secret_ref.clone()));
    if subject.running_cluster().map(asked) == Some(asked(spec)) {
        let mismatch = ExternalCluster::require_unchanged(services, subject.uid).await.err().filter(is_mismatch);
        return Ok(
            Vec::from_iter(mismatch.map(|it| ValidationError::new("spec.external.secretRef", it.message))).into()
        );
    }
    let faults = match (version(services, subject, external).await?, spec.version) {
        (Err(problem), _) => vec![ValidationError::new("spec.external.secretRef", problem)],
        (Ok(runs), Some(lowest)) if runs < lowest => {
            vec![ValidationError::new(
                "spec.version",
                format!("is {lowest}, but the cluster runs {runs}; its owner must upgrade it"),
            )]
        }
        (Ok(_), _) => Vec::new(),
    };
    Ok(faults.into())
}

/// The version that it runs, or why it cannot be asked. Here silence is the very thing to find out.
pub(super) async fn version(
    services: &Services,
    subject: &Subject,
    external: &ExternalSpec,
) -> Result<Result<KubernetesVersion, String>> {
    let may_pass = |code: &str| matches!(code, "TooManyRequests" | "ServiceUnavailable" | "ServerError");
    match ExternalCluster::probe(services, &subject.team, subject.uid, &external.secret_ref).await {
        Err(failure) if failure.class == Class::Interrupted || may_pass(&failure.code) => Err(failure),
        answer => Ok(answer.map(|(_, found)| found.version).map_err(|failure| failure.message)),
    }
}
