//! Whether the credentials still lead to where a cluster, or each member of a mesh, is.

use meshwright_provider::account::Expected;
use meshwright_provider::preflight::{Findings, Subject};
use meshwright_provider::{Class, Result, Services, account};
use meshwright_spec::{Kind, Spec, ValidationError};
use meshwright_store::objects;

/// Nothing keeps an object from being orphaned.
pub(super) async fn findings_of_orphaning(services: &Services, subject: &Subject) -> Findings {
    let unknown =
        |failure| vec![ValidationError::new("spec", format!("could not be checked against the cloud: {failure}"))];
    let found = faults(services, subject).await.unwrap_or_else(unknown).into_iter();
    let stay = |fault: ValidationError| {
        ValidationError::new(fault.path, format!("Meshwright's tags and labels cannot be removed: {}", fault.message))
    };
    Findings { faults: Vec::new(), warnings: found.map(stay).collect() }
}

pub(super) async fn faults(services: &Services, subject: &Subject) -> Result<Vec<ValidationError>> {
    let mut clusters = Vec::new();
    match &subject.spec {
        // An external cluster's write may name another secret, which its own check reads.
        Spec::Cluster(spec) if spec.external().is_some() => {}
        Spec::Cluster(spec) => clusters.push(("spec.account".to_owned(), subject.uid, &**spec)),
        Spec::Mesh(_) => {
            for (name, spec) in &subject.inputs.members {
                let stored = objects::find(services.store.pool(), Kind::Cluster, name).await?;
                clusters.extend(stored.map(|cluster| (format!("spec.members.{name}"), cluster.uid, spec)));
            }
        }
    }
    let mut faults = Vec::new();
    for (path, uid, spec) in clusters {
        if services.settings.account_fault(&subject.team, spec).is_some() {
            continue;
        }
        match Expected::of_cluster(services, uid, spec).await?.require(services).await {
            Ok(()) => {}
            Err(failure) if account::is_mismatch(&failure) => faults.push(ValidationError::new(path, failure.message)),
            Err(failure) if matches!(failure.class, Class::Blocked | Class::Fatal) => {
                faults
                    .push(ValidationError::new(path, format!("the cloud does not accept its credentials: {failure}")));
            }
            Err(failure) => return Err(failure),
        }
    }
    Ok(faults)
}
