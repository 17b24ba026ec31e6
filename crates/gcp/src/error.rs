//! Sorts Google's errors into what the engine should do about them.

use std::fmt::Display;

pub(super) use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::{Code, StatusDetails};
use meshwright_provider::{Class, ProviderError, Result};

const NOT_FOUND: &str = "NOT_FOUND";
pub(super) const SERVICE_DISABLED: &str = "SERVICE_DISABLED";

const THROTTLED: [&str; 3] = ["RATE_LIMIT_EXCEEDED", "rateLimitExceeded", "userRateLimitExceeded"];

/// Other refusals that pass by themselves. Compute Engine spells each one way in an answer and another in an operation.
const TRANSIENT_REASONS: [&str; 5] = [
    "CLUSTER_ALREADY_HAS_OPERATION",
    "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE",
    "RESOURCE_NOT_READY",
    "resourceInUseByAnotherResource",
    "resourceNotReady",
];

/// How another operation is said to be in the way, often without a reason. The first three are all that GKE's page
/// "Troubleshoot concurrent operations" lists, and the last is Compute Engine's for a network's peerings and routes.
const BUSY_WORDS: [&str; 4] = [
    "incompatible operation",
    "currently being created, deleted, updated or repaired",
    "try again once it is done",
    "operation in progress",
];

/// Other refusals of GKE's that pass. A stale fingerprint is replaced by the next read.
const TRANSIENT_WORDS: [&str; 3] = ["fingerprint", "resource version", "is not ready"];

pub(super) fn classify(error: &Error, mutating: bool) -> ProviderError {
    let unanswered = if mutating { Class::Unanswered } else { Class::Transient };
    if error.is_authentication() {
        let failure = no_credentials(error);
        return if error.is_transient_and_before_rpc() || has_expired(error) {
            ProviderError { class: Class::Transient, ..failure }.in_outage()
        } else {
            failure
        };
    }
    if error.is_binding() || error.is_serialization() {
        return ProviderError::internal(format!("cannot build a request to Google Cloud: {error}"));
    }
    let Some(http) = error.http_status_code() else {
        let class = if error.is_connect() { Class::Transient } else { unanswered };
        return ProviderError::new(class, "NoAnswer", format!("no answer from Google Cloud: {error}")).in_outage();
    };
    let is_outage = matches!(http, 401 | 408 | 499 | 500..);
    let Some(status) = error.status() else {
        // Not the API's own answer but a proxy's, so even a 404 says nothing about the resource.
        let class = if http == 429 { Class::Wait } else { unanswered };
        let message = format!("unexpected answer from Google Cloud or a proxy: {error}");
        return ProviderError { is_outage, ..ProviderError::new(class, format!("Http{http}"), message) };
    };

    if let Some(failure) = status.details.iter().find_map(|detail| api_disabled(detail, &status.message)) {
        return failure;
    }

    if http == 404 && is_about_the_project(&status.message) {
        let advice =
            "restore the project and retry or, if it is gone for good, delete its clusters with orphan=true (--orphan)";
        return ProviderError::blocked(
            "ProjectNotFound",
            format!("{}; {advice}", status.message.trim_end_matches('.')),
        );
    }

    let (mut reason, mut request_id) = (None, None);
    for detail in &status.details {
        match detail {
            StatusDetails::ErrorInfo(info) => reason = reason.or(Some(info.reason.as_str())),
            StatusDetails::RequestInfo(info) => request_id = Some(info.request_id.as_str()),
            _ => {}
        }
    }
    let class = match http {
        500.. | 408 | 499 => unanswered,
        // The token has expired, and the next session gets a new one.
        401 => Class::Transient,
        // A 409 is a stale version or a name that is taken. The next look tells whose it is.
        409 | 412 | 429 => Class::Wait,
        _ if reason.is_some_and(is_transient) => Class::Wait,
        400 if says(&status.message, &BUSY_WORDS) || says(&status.message, &TRANSIENT_WORDS) => Class::Wait,
        400 if status.code != Code::FailedPrecondition => Class::Fatal,
        _ => Class::Blocked,
    };
    let code = match (http, status.code, reason) {
        (404, ..) => NOT_FOUND,
        (_, Code::Unknown, Some(reason)) => reason,
        _ => status.code.name(),
    };
    ProviderError { is_outage, ..ProviderError::new(class, code, &status.message) }.with_request_id(request_id)
}

/// Whether a sign-in was refused for credentials that have run out, and that something else may yet replace.
fn has_expired(error: &(dyn std::error::Error + 'static)) -> bool {
    let mut causes = std::iter::successors(Some(error), |&error| error.source());
    causes.any(|cause| {
        let status = cause.downcast_ref::<reqwest::Error>().and_then(reqwest::Error::status);
        // The words are those of Google's token endpoint.
        status == Some(reqwest::StatusCode::UNAUTHORIZED) || says(&cause.to_string(), &["invalid_grant", "expired"])
    })
}

/// Whether the session's credentials are of no more use. Those that have failed for good stay so.
pub(super) fn needs_new_session(error: &Error) -> bool {
    (error.is_authentication() && !error.is_transient_and_before_rpc()) || error.http_status_code() == Some(401)
}

/// Compute Engine answers 404 for a project that it does not know, whatever was asked for in it. That says nothing of
/// the resource, as a project that was shut down can be restored.
fn is_about_the_project(message: &str) -> bool {
    let named = message.strip_prefix("The resource 'projects/").and_then(|rest| rest.split_once('\''));
    named.is_some_and(|(path, _)| !path.contains('/'))
}

fn says(message: &str, phrases: &[&str]) -> bool {
    let message = message.to_lowercase();
    phrases.iter().any(|phrase| message.contains(phrase))
}

/// The project that it names may be the caller's own, and not the one that the call is about.
fn api_disabled(detail: &StatusDetails, message: &str) -> Option<ProviderError> {
    let StatusDetails::ErrorInfo(info) = detail else { return None };
    if ![SERVICE_DISABLED, "accessNotConfigured"].contains(&info.reason.as_str()) {
        return None;
    }
    let project = info.metadata.get("consumer").and_then(|consumer| consumer.strip_prefix("projects/"));
    let advice = info.metadata.get("service").zip(project).map(|(api, project)| {
        format!("{api} is not enabled in the project {project}; run `gcloud services enable {api} --project {project}`")
    });
    Some(ProviderError::blocked(SERVICE_DISABLED, advice.unwrap_or_else(|| message.to_owned())))
}

pub(super) fn is_throttled(error: &Error) -> bool {
    let says_so = |detail: &StatusDetails| matches!(detail, StatusDetails::ErrorInfo(info) if THROTTLED.contains(&info.reason.as_str()));
    error.http_status_code() == Some(429) || error.status().is_some_and(|status| status.details.iter().any(says_so))
}

fn is_transient(reason: &str) -> bool {
    THROTTLED.contains(&reason) || TRANSIENT_REASONS.contains(&reason)
}

/// The failure of a call that was accepted.
pub(super) fn of_operation(name: &str, code: &str, message: &str) -> ProviderError {
    let class = if is_transient(code) || says(message, &BUSY_WORDS) { Class::Wait } else { Class::Blocked };
    ProviderError::new(class, code, message).with_request_id(Some(name))
}

pub(super) fn no_credentials(cause: impl Display) -> ProviderError {
    ProviderError::blocked("NoCredentials", format!("the service cannot sign in to Google Cloud: {cause}"))
}

/// Turns "not found", and nothing else, into `None`.
pub(super) fn optional<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(failure) if failure.code == NOT_FOUND => Ok(None),
        answer => answer.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use google_cloud_gax::error::rpc::Status;
    use serde_json::{Value, json};

    use super::*;

    fn answer(http: u16, body: Value) -> Error {
        let body = axum::body::Bytes::from(json!({ "error": body }).to_string());
        Error::service_with_http_metadata(Status::try_from(&body).unwrap(), Some(http), None)
    }

    #[test]
    fn refusals_that_pass_are_waits() {
        let gke = |message| answer(400, json!({"status": "FAILED_PRECONDITION", "message": message}));
        assert_eq!(classify(&gke("Cluster is running incompatible operation op-1."), true).class, Class::Wait);
        assert_eq!(classify(&gke("The service account was deleted."), true).class, Class::Blocked);

        let compute = |reason| classify(&answer(403, json!({"errors": [{"reason": reason}]})), true);
        assert_eq!(compute("rateLimitExceeded").class, Class::Wait);
        assert_eq!(
            (compute("quotaExceeded").class, compute("quotaExceeded").code),
            (Class::Blocked, "quotaExceeded".into())
        );
    }

    #[test]
    fn every_way_of_saying_busy_is_a_wait_in_an_answer_and_in_an_operation() {
        for message in [
            "Cluster is running incompatible operation op-1.",
            "Cluster is currently being created, deleted, updated or repaired and cannot be updated.",
            "Operation op-1 is currently upgrading cluster shop. Please wait and try again once it is done.",
            "There is a peering operation in progress on the local or peer network. Try again later.",
        ] {
            let refusal = answer(400, json!({"status": "FAILED_PRECONDITION", "message": message}));
            assert_eq!(classify(&refusal, true).class, Class::Wait, "{message}");
            assert_eq!(of_operation("op-2", "FAILED_PRECONDITION", message).class, Class::Wait, "{message}");
        }
        assert_eq!(of_operation("op-2", "INTERNAL", "The node is not ready.").class, Class::Blocked);
    }

    #[test]
    fn a_disabled_api_is_known_in_both_envelopes() {
        let info = json!({
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": "SERVICE_DISABLED",
            "metadata": {"service": "iam.googleapis.com", "consumer": "projects/42"},
        });
        let new = classify(&answer(403, json!({"status": "PERMISSION_DENIED", "details": [info]})), false);
        assert!(new.message.ends_with("`gcloud services enable iam.googleapis.com --project 42`"), "{new}");
        let old = json!({"message": "Enable it.", "errors": [{"reason": "accessNotConfigured"}]});
        assert_eq!(classify(&answer(403, old), false).to_string(), "SERVICE_DISABLED: Enable it.");
    }

    #[test]
    fn a_server_error_leaves_open_whether_a_write_took_effect() {
        let error = answer(503, json!({"status": "UNAVAILABLE"}));
        assert_eq!(
            (classify(&error, true).class, classify(&error, false).class),
            (Class::Unanswered, Class::Transient)
        );
    }

    #[test]
    fn server_errors_and_credentials_that_ran_out_are_waited_out() {
        let is_outage = |http| classify(&answer(http, json!({})), true).is_outage;
        assert_eq!(
            Vec::from_iter([400, 401, 403, 429, 500, 503].into_iter().filter(|it| is_outage(*it))),
            [401, 500, 503]
        );
        let sign_in = |words| {
            let refusal = google_cloud_auth::errors::CredentialsError::from_msg(false, words);
            classify(&Error::authentication(refusal), false).is_outage
        };
        assert!(sign_in("invalid_grant: Token has been expired or revoked."));
        assert!(!sign_in("the IAM Credentials API answered 403 Forbidden (Permission denied)"));
    }

    #[test]
    fn only_the_apis_own_404_means_absent() {
        let read = |error: Error| optional::<()>(Err(classify(&error, false)));
        assert!(matches!(read(answer(404, json!({"status": "NOT_FOUND"}))), Ok(None)));
        assert!(read(answer(403, json!({"status": "PERMISSION_DENIED"}))).is_err());
        let missing =
            |path: &str| read(answer(404, json!({"message": format!("The resource '{path}' was not found")})));
        assert!(matches!(missing("projects/shop/global/networks/main"), Ok(None)));
        assert_eq!(missing("projects/shop").unwrap_err().code, "ProjectNotFound");
        assert!(read(Error::http(404, http::HeaderMap::new(), "<html>".into())).is_err());
    }
}
