//! The OpenAPI document: what the handlers declare, completed with what holds for all of them.

mod envelopes;
mod examples;
mod kinds;

use std::collections::BTreeMap;

pub use kinds::fill_in_kind;
use meshwright_core::audit::Record;
use meshwright_core::job::Step;
use meshwright_spec::{ClusterFields, HookSpec, MeshSpec, Metadata, TeamSpec, TemplateSpec};
use utoipa::OpenApi as _;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Header, ObjectBuilder, OpenApi, Ref, RefOr, Required, Response, Type};

use super::accounts::Account;
use super::backstage::Entity;
use super::hooks::EnvironmentView;
use super::identity::{AS_TEAM, ON_BEHALF_OF};
use super::policy::Rule;
use super::problem;
use super::problem::Problem;
use super::view::{DefinitionStatus, ResourceView, Status};
use super::webhooks::Webhook;

const SECURITY_SCHEME: &str = "token";

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Meshwright",
        description = "Turns specs into Kubernetes clusters and Istio meshes. A write answers with a job, which can \
                       be followed step by step. Enums in answers may gain values.",
    ),
    tags(
        (name = "Documents", description = "Documents of any kind."),
        (name = "Clusters", description = "Kubernetes clusters, with all that they need in their cloud."),
        (name = "Meshes", description = "Istio meshes over one cluster or several."),
        (name = "Teams", description = "Teams and their guardrails."),
        (name = "Templates", description = "Clusters and meshes with parameters."),
        (name = "Hooks", description = "Receivers of pull request events, which manage preview environments."),
        (name = "Secrets", description = "What specs name with a `secretRef`. Values are write-only."),
        (name = "Jobs", description = "The work that writes and actions start. Jobs outlive their objects."),
        (name = "Webhooks", description = "The endpoints that the service sends events to, and their delivery log."),
        (name = "Access", description = "Tokens and the audit log."),
        (name = "Operations", description = "The service itself. These routes need no token."),
    ),
    components(schemas(
        ClusterFields, MeshSpec, TeamSpec, TemplateSpec, HookSpec, Metadata, Status, DefinitionStatus, ResourceView,
        EnvironmentView, Step, Record, Problem, Account, Entity, Webhook,
    )),
)]
struct Skeleton;

/// The document without its routes.
pub(super) fn skeleton() -> OpenApi {
    let mut document = Skeleton::openapi();
    document.info.contact = None;
    let components = document.components.get_or_insert_default();
    components.add_security_scheme(SECURITY_SCHEME, SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.schemas.extend(envelopes::schemas());
    document
}

pub fn openapi_json() -> String {
    let mut document = super::routes().into_openapi();
    for (method, path, operation) in operations(&mut document) {
        let rule = Rule::of(method, path);
        if !matches!(rule, Rule::Public) {
            add_common_refusals(path, operation);
        }
        describe_access(operation, rule);
        describe_problems(operation);
        if let Some(RefOr::T(body)) = &mut operation.request_body {
            body.required = Some(Required::True);
        }
    }
    examples::add(&mut document);
    document.to_pretty_json().expect("the document has only text keys") + "\n"
}

/// Each with its method and path.
pub(super) fn operations(document: &mut OpenApi) -> impl Iterator<Item = (&'static str, &str, &mut Operation)> {
    document.paths.paths.iter_mut().flat_map(|(path, item)| {
        let all = [&mut item.get, &mut item.put, &mut item.post, &mut item.patch, &mut item.delete];
        let named = ["GET", "PUT", "POST", "PATCH", "DELETE"].into_iter().zip(all);
        named.filter_map(move |(method, operation)| Some((method, path.as_str(), operation.as_mut()?)))
    })
}

/// Answers by status: a receipt for each success, and a problem for any other.
pub(super) fn receipts_or_problems(answers: &[(u16, &str)]) -> BTreeMap<String, RefOr<Response>> {
    let answer = |&(status, description): &(u16, &str)| {
        let mut response = Response::new(description);
        if status < 400 {
            response.content.insert("application/json".to_owned(), content_of("Receipt"));
        }
        (status.to_string(), RefOr::T(response))
    };
    answers.iter().map(answer).collect()
}

fn content_of(schema: &str) -> RefOr<Content> {
    RefOr::T(Content::new(Some(Ref::from_schema_name(schema))))
}

fn add_common_refusals(path: &str, operation: &mut Operation) {
    let too_large = operation.request_body.is_some().then_some(("413", "The body is too large."));
    let too_slow = operation.request_body.is_some().then_some(("408", "The body took too long to arrive."));
    let nameless = path.contains('{').then_some(("404", "The name or id in the path is not valid."));
    let common = [
        ("400", "A query parameter or a header is unknown or malformed."),
        ("429", "The caller is over a rate or concurrency limit. `Retry-After` says how long to wait."),
        ("500", "An internal error. The service's log has the cause."),
        ("503", "The database, or the token's issuer, is not available just now. Send the request again."),
    ];
    for (status, description) in common.into_iter().chain(too_large).chain(too_slow).chain(nameless) {
        operation.responses.responses.entry(status.to_owned()).or_insert_with(|| Response::new(description).into());
    }
}

/// States what the gate does with a route that takes a token.
fn describe_access(operation: &mut Operation, rule: Rule) {
    let Some(role) = rule.role() else { return };
    operation.security = Some(vec![SecurityRequirement::new(SECURITY_SCHEME, Vec::<String>::new())]);
    let needs = match rule.given("dryRun=true").role().filter(|planner| *planner != role) {
        Some(planner) => format!("Forbidden. It needs the role `{role}` at least, or `{planner}` for a dry run."),
        None => format!("Forbidden. It needs the role `{role}` at least."),
    };
    for (status, description) in
        [("401", "The token is missing, unknown, expired or revoked."), ("403", needs.as_str())]
    {
        operation.responses.responses.insert(status.to_owned(), Response::new(description).into());
    }
    for (name, description) in [
        (AS_TEAM, "Act in this team, and as an operator at most."),
        (ON_BEHALF_OF, "The person that a trusted token acts for."),
    ] {
        let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Query).required(Required::False);
        let parameter =
            parameter.description(Some(description)).schema(Some(ObjectBuilder::new().schema_type(Type::String)));
        operation.parameters.get_or_insert_default().push(RefOr::T(parameter.build()));
    }
}

fn describe_problems(operation: &mut Operation) {
    for (status, response) in &mut operation.responses.responses {
        if let (true, RefOr::T(response)) = (status.starts_with(['4', '5']), response) {
            response.content.insert(problem::MEDIA_TYPE.to_owned(), content_of("Problem"));
            if ["429", "503"].contains(&status.as_str()) {
                let mut header = Header::new(RefOr::T(ObjectBuilder::new().schema_type(Type::Integer).build().into()));
                header.description = Some("How many seconds to wait.".to_owned());
                response.headers.insert("Retry-After".to_owned(), RefOr::T(header));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn the_committed_document_is_current() {
        let committed = include_str!("../../../openapi/openapi.json");
        assert!(openapi_json() == committed, "run `meshwright openapi > openapi/openapi.json` and review the change");
    }

    #[test]
    fn every_reference_has_its_schema_and_every_kind_is_filled_in() {
        let text = openapi_json();
        let document: Value = serde_json::from_str(&text).unwrap();
        let references: Vec<_> =
            text.split("\"$ref\": \"#").skip(1).filter_map(|rest| rest.split('"').next()).collect();

        assert!(references.contains(&"/components/schemas/Mesh"));
        for reference in references {
            assert!(document.pointer(reference).is_some(), "nothing is at {reference}");
        }
        for placeholder in ["{kind}", "{kinds}", "|}"] {
            assert!(!text.to_lowercase().contains(placeholder), "{placeholder} is not filled in");
        }
    }
}
