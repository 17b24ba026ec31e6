//! Runs checks side by side, and sorts what they find into faults and warnings.

use std::collections::BTreeSet;

use futures::future::{BoxFuture, FutureExt, join_all};
use meshwright_spec::ValidationError;

use super::Asked;
use crate::{Class, ProviderError, Result};

/// How the clouds say that they do not know the caller, as opposed to not allowing one call.
const NOT_SIGNED_IN: [&str; 8] = [
    "AuthFailure",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "NoCredentials",
    "SignatureDoesNotMatch",
    "UNAUTHENTICATED",
    "UnknownAccount",
    "UnrecognizedClientException",
];

#[derive(Debug, Default)]
pub struct Findings {
    /// What would fail the job.
    pub faults: Vec<ValidationError>,
    /// What could not be checked, or only may go wrong. The job goes ahead.
    pub warnings: Vec<ValidationError>,
}

impl From<Vec<ValidationError>> for Findings {
    fn from(faults: Vec<ValidationError>) -> Self {
        Self { faults, warnings: Vec::new() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Required,
    Optional,
    Advisory,
}

enum Verdict {
    Faults(Vec<ValidationError>),
    Warnings(Vec<ValidationError>),
    /// A required look-up was refused.
    Refused(ValidationError),
    /// An optional look-up failed.
    Skipped(ValidationError),
}

#[derive(Default)]
pub struct Checks<'a>(Vec<BoxFuture<'a, Result<Verdict>>>);

impl<'a> Checks<'a> {
    /// A look-up that is refused for good becomes a fault at `path`.
    pub fn add(&mut self, path: &str, check: impl Future<Output = Result<Vec<ValidationError>>> + Send + 'a) {
        self.push(Need::Required, path, check);
    }

    /// For a look-up that the service may not be allowed to make, or to reach. Its failure is a warning at `path`.
    pub fn add_optional(&mut self, path: &str, check: impl Future<Output = Result<Vec<ValidationError>>> + Send + 'a) {
        self.push(Need::Optional, path, check);
    }

    /// Like [`Self::add_optional`], and what the check finds is only a warning too.
    pub fn add_advisory(&mut self, path: &str, check: impl Future<Output = Result<Vec<ValidationError>>> + Send + 'a) {
        self.push(Need::Advisory, path, check);
    }

    pub fn append<'b: 'a>(&mut self, other: Checks<'b>) {
        let other: Vec<BoxFuture<'a, Result<Verdict>>> = other.0;
        self.0.extend(other);
    }

    /// One check for many things, which a refusal reports at the first of them.
    pub fn add_if_asked<T, F>(&mut self, asked: Asked<T>, check: impl FnOnce(Asked<T>) -> F)
    where
        F: Future<Output = Result<Vec<ValidationError>>> + Send + 'a,
    {
        if let Some(path) = asked.first().map(|(path, _)| path.clone()) {
            self.add(&path, check(asked));
        }
    }

    pub fn add_optional_if_asked<T, F>(&mut self, asked: Asked<T>, check: impl FnOnce(Asked<T>) -> F)
    where
        F: Future<Output = Result<Vec<ValidationError>>> + Send + 'a,
    {
        if let Some(path) = asked.first().map(|(path, _)| path.clone()) {
            self.add_optional(&path, check(asked));
        }
    }

    fn push(&mut self, need: Need, path: &str, check: impl Future<Output = Result<Vec<ValidationError>>> + Send + 'a) {
        let path = path.to_owned();
        let verdict = check.map(move |outcome| match outcome {
            Ok(found) if need == Need::Advisory => Ok(Verdict::Warnings(found)),
            Ok(found) => Ok(Verdict::Faults(found)),
            Err(failure) => failed(need, path, failure),
        });
        self.0.push(verdict.boxed());
    }

    /// One cause can fail several look-ups, so a refusal is reported only at a path that has no other fault.
    pub async fn run(self) -> Result<Findings> {
        let (mut found, mut refusals) = (Findings::default(), Vec::new());
        for verdict in join_all(self.0).await {
            match verdict? {
                Verdict::Faults(faults) => found.faults.extend(faults),
                Verdict::Warnings(warnings) => found.warnings.extend(warnings),
                Verdict::Refused(fault) => refusals.push(fault),
                Verdict::Skipped(warning) => found.warnings.push(warning),
            }
        }
        let mut paths: BTreeSet<_> = found.faults.iter().map(|fault| fault.path.clone()).collect();
        found.faults.extend(refusals.into_iter().filter(|fault| paths.insert(fault.path.clone())));
        for list in [&mut found.faults, &mut found.warnings] {
            let mut seen = BTreeSet::new();
            list.retain(|fault| seen.insert(fault.to_string()));
        }
        Ok(found)
    }
}

pub fn sign_in_fault(failure: &ProviderError) -> Option<ValidationError> {
    let fault =
        || ValidationError::new("spec.account", format!("the cloud does not accept its credentials: {failure}"));
    NOT_SIGNED_IN.contains(&failure.code.as_str()).then(fault)
}

fn failed(need: Need, path: String, failure: ProviderError) -> Result<Verdict> {
    if let Some(fault) = sign_in_fault(&failure) {
        return if failure.is_outage { Err(failure) } else { Ok(Verdict::Refused(fault)) };
    }
    match (need, failure.class) {
        (Need::Required, Class::Blocked | Class::Fatal) => {
            Ok(Verdict::Refused(ValidationError::new(path, format!("the cloud refused to look it up: {failure}"))))
        }
        (Need::Required, _) | (_, Class::Wait | Class::Deferred | Class::Interrupted) => Err(failure),
        _ => {
            Ok(Verdict::Skipped(ValidationError::new(path, format!("was not checked, as a look-up failed: {failure}"))))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    fn refusal(class: Class, code: &str) -> impl Future<Output = Result<Vec<ValidationError>>> + use<> {
        ready(Err(ProviderError::new(class, code, "no")))
    }

    fn finding(path: &str, message: &str) -> impl Future<Output = Result<Vec<ValidationError>>> + use<> {
        ready(Ok(vec![ValidationError::new(path, message)]))
    }

    fn paths(faults: &[ValidationError]) -> Vec<&str> {
        faults.iter().map(|fault| fault.path.as_str()).collect()
    }

    #[tokio::test]
    async fn only_required_look_ups_and_real_findings_stop_a_job() {
        let mut checks = Checks::default();
        checks.add("required", refusal(Class::Blocked, "AccessDenied"));
        checks.add_optional("denied", refusal(Class::Blocked, "AccessDenied"));
        checks.add_optional("unreachable", refusal(Class::Transient, "ConnectionFailed"));
        checks.add_optional("found", finding("found", "is over the quota"));
        checks.add_advisory("advice", finding("advice", "may be over the quota"));
        let found = checks.run().await.unwrap();
        assert_eq!(paths(&found.faults), ["found", "required"]);
        assert_eq!(paths(&found.warnings), ["denied", "unreachable", "advice"]);
    }

    #[tokio::test]
    async fn a_path_keeps_each_distinct_fault_but_one_refusal_at_most() {
        let mut checks = Checks::default();
        for message in ["no VPC is left", "no address is left", "no VPC is left"] {
            checks.add("network", finding("network", message));
        }
        checks.add("network", refusal(Class::Blocked, "AccessDenied"));
        checks.add("version", refusal(Class::Blocked, "AuthFailure"));
        checks.add_optional("quota", refusal(Class::Blocked, "InvalidClientTokenId"));
        assert_eq!(paths(&checks.run().await.unwrap().faults), ["network", "network", "spec.account"]);
    }

    #[tokio::test]
    async fn a_throttled_optional_look_up_is_tried_again() {
        let mut checks = Checks::default();
        checks.add_optional("quota", refusal(Class::Wait, "Throttling"));
        assert_eq!(checks.run().await.unwrap_err().class, Class::Wait);
    }
}
