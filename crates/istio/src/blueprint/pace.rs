//! Warns of certificates that change faster than workloads follow.

use std::time::Duration;

use meshwright_spec::MeshSpec;

/// How long Istio's workload certificates last by default.
const WORKLOAD_LIFETIME: Duration = Duration::from_hours(24);

pub fn warnings(spec: &MeshSpec) -> Vec<String> {
    let (pace, mut warnings) = (spec.certificates, Vec::new());
    if pace.intermediate_lifetime.0 / 3 < WORKLOAD_LIFETIME {
        let warning = "with certificates.intermediateLifetime under 3d, an intermediate can expire before the \
                       workloads that it signed for have renewed";
        warnings.push(warning.to_owned());
    }
    if pace.rotation_wait.0 < WORKLOAD_LIFETIME {
        let warning = "with certificates.rotationWait under 24h, a root rotation can cut off workloads that have not \
                       renewed their certificates";
        warnings.push(warning.to_owned());
    }
    warnings
}
