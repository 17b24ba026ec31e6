//! Adopting a cluster that is already running.

use axum::Json;
use axum::extract::State;
use meshwright_aws as aws;
use meshwright_aws::AwsServices;
use meshwright_core::caller::Caller;
use meshwright_core::config_file::accounts::DEFAULT_ACCOUNT;
use meshwright_gcp as gcp;
use meshwright_gcp::GoogleServices;
use meshwright_provider::adoption::Reading;
use meshwright_provider::{Class, Services, secrets};
use meshwright_spec as spec;
use meshwright_spec::{API_VERSION, Cloud, Expect, Invalid, Kind, ValidationError};
use meshwright_store as store;
use meshwright_store::secrets::Opened;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::{IntoParams, ToSchema};

use super::App;
use super::extract::{Named, Parameters, Payload, Segment};
use super::model::{Answer, Receipt};
use super::problem::{Code, Problem, Result};
use crate::admission;
use crate::admission::{Options, Precondition};

/// Where the cluster runs. Give exactly one of `eks` and `gke`.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = AdoptionRequest)]
pub struct Whereabouts {
    /// Its name in the cloud. Default: the name in the path.
    cloud_name: Option<String>,
    /// A cloud account from the service's configuration. Default: `default`.
    account: Option<String>,
    eks: Option<InEks>,
    gke: Option<InGke>,
}

enum Location<'a> {
    Eks(&'a InEks),
    Gke(&'a InGke),
}

impl Whereabouts {
    /// `None` unless it names exactly one.
    fn location(&self) -> Option<(Cloud, Location<'_>)> {
        let mut named = Cloud::ALL.into_iter().filter_map(|cloud| match cloud {
            Cloud::Aws => Some((cloud, Location::Eks(self.eks.as_ref()?))),
            Cloud::Google => Some((cloud, Location::Gke(self.gke.as_ref()?))),
        });
        named.next().filter(|_| named.next().is_none())
    }
}

/// Where an EKS cluster runs.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = EksLocation)]
struct InEks {
    /// Its AWS region.
    #[schema(examples("us-west-2"))]
    region: String,
}

/// Where a GKE cluster runs.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = GkeLocation)]
struct InGke {
    /// The id of its Google Cloud project.
    project: String,
    /// A region or a zone.
    location: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AdoptParameters {
    /// Answer with the document, and store nothing.
    #[serde(default)]
    dry_run: bool,
}

/// The answer to a write, with the document that was read from the cloud.
#[derive(Serialize, ToSchema)]
pub struct Adoption {
    #[serde(flatten)]
    receipt: Receipt,
    /// The `Cluster` document, to keep in git.
    document: Value,
    /// For a dry run: the failed preflight checks. A job would fail on these before tagging anything.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    preflight: Vec<ValidationError>,
}

/// Adopt a running cluster
///
/// Reads an EKS or GKE cluster into a spec, and starts a job that tags it as this object's and changes nothing else.
/// Its network and roles stay yours.
#[utoipa::path(
    post, path = "/v1/clusters/{name}/adopt", operation_id = "adoptCluster", tag = "Clusters",
    params(Named, AdoptParameters), request_body = Whereabouts,
    responses(
        (status = 200, description = "A dry run.", body = Adoption),
        (status = 202, description = "The document is stored, and its job has started.", body = Adoption),
        (status = 409, description = "`already-exists` or `deleting`."),
        (status = 422, description = "The cloud shows no such cluster, it has an owner, or no spec can describe it."),
        (status = 502, description = "`cluster-unavailable`: the cloud failed, or did not answer."),
    ),
)]
pub async fn adopt(
    State(app): State<App>,
    caller: Caller,
    Segment(path): Segment<Named>,
    Parameters(AdoptParameters { dry_run }): Parameters<AdoptParameters>,
    body: Payload,
) -> Result<Answer<Adoption>> {
    let place: Whereabouts = body.json(r#"{"eks": {"region": "us-west-2"}}"#)?;
    let Reading { mut spec, mut warnings } = read(&app.services, &caller, &path.name, &place).await?;
    if let Some(addons) = spec.pointer_mut("/eks/addons").and_then(Value::as_object_mut) {
        for name in name_secrets(addons, &store::secrets::open_all(&app.services.store, &caller.team).await?) {
            json_patch::merge(&mut spec, &json!({ "eks": { "addons": { &name: null } } }));
            json_patch::merge(&mut spec, &json!({ "eks": { "adopted": { "addons": { &name: null } } } }));
            warnings.push(format!(
                "the add-on {name} is not adopted: its configuration holds a secret of the team, which a spec can give \
                 only to an add-on in a system namespace"
            ));
        }
    }
    for (field, value) in [("cloudName", place.cloud_name), ("account", place.account)] {
        if let Some(value) = value {
            spec[field] = value.into();
        }
    }
    let metadata = json!({ "name": path.name });
    let mut document = json!({ "apiVersion": API_VERSION, "kind": Kind::Cluster, "metadata": metadata, "spec": spec });
    let documents = spec::parse(document.to_string().as_bytes(), Expect::default())?;
    let options = Options { dry_run, ..Options::default() };
    let decision = admission::apply(&app.services, &caller, &documents, &Precondition::Absent, &options).await?;

    let (status, Json(mut receipt)) = Receipt::of_only(decision)?;
    // The plan knows only the inventory, so it would show as creates what is merely taken over.
    let (foreseen, preflight) = receipt.plan.take().map(|plan| (plan.warnings, plan.preflight)).unwrap_or_default();
    receipt.warnings.extend(foreseen.into_iter().chain(warnings));
    document["spec"] = documents.into_iter().next().map(|parsed| parsed.raw_spec).unwrap_or_default();
    Ok((status, Json(Adoption { receipt, document, preflight })))
}

/// A cluster that was orphaned has the values of its team's secrets, which no document may show. Returns the add-ons
/// that have one, and may not name it.
fn name_secrets(addons: &mut Map<String, Value>, known: &[Opened]) -> Vec<String> {
    let reference = |part: &Value| {
        let (name, ..) = known.iter().find(|(.., value)| part == value.expose_secret())?;
        Some(json!({ "secretRef": name }))
    };
    let mut unfit = Vec::new();
    for (name, addon) in addons {
        let Some(configuration) = addon.get_mut("configuration") else { continue };
        let named = secrets::substitute(configuration, &reference);
        if named != *configuration && !spec::eks::Addon::runs_in_system_namespace(name) {
            unfit.push(name.clone());
        }
        *configuration = named;
    }
    unfit
}

async fn read(services: &Services, caller: &Caller, name: &str, place: &Whereabouts) -> Result<Reading> {
    let name = place.cloud_name.as_deref().unwrap_or(name);
    let account = place.account.clone().unwrap_or_else(|| DEFAULT_ACCOUNT.to_owned());
    let (cloud, location) =
        place.location().ok_or_else(|| fault("", "the request must have exactly one of eks and gke".to_owned()))?;
    if let Some(objection) = services.settings.objection_to_account(&caller.team, &account, cloud) {
        return Err(fault("account", objection));
    }
    admission::adoption::require_right(&services.settings, caller, &account)?;
    // These become parts of host names and paths, before the spec's own checks have seen them.
    let plain = |field, text: &str| {
        let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        is_plain.then(|| text.to_owned()).ok_or_else(|| fault(field, "must be letters, digits, - and _".to_owned()))
    };
    plain("cloudName", name)?;
    let found = match location {
        Location::Eks(eks) => {
            services.aws().read_cluster(&aws::Scope { account, region: plain("eks.region", &eks.region)? }, name).await
        }
        Location::Gke(gke) => {
            let (project, location) = (plain("gke.project", &gke.project)?, plain("gke.location", &gke.location)?);
            let scope = gcp::Scope { account, project, location };
            services.gcp().read_cluster(&scope, name, &services.settings.egress_cidrs).await
        }
    };
    match found {
        Ok(Some(reading)) => Ok(reading),
        Ok(None) => Err(fault(
            "cloudName",
            format!("there is no cluster named {name} there; check the account and the region or location"),
        )),
        Err(failure) if failure.class == Class::Fatal => {
            Err(fault("cloudName", format!("{name} cannot be adopted: {}", failure.message)))
        }
        // Google answers a mistyped project as it does a missing permission.
        Err(failure) if failure.class == Class::Blocked => {
            Err(fault("cloudName", format!("the cloud refused to look {name} up: {failure}")))
        }
        Err(failure) => Err(Problem::new(Code::ClusterUnavailable, format!("cannot read the cluster: {failure}"))),
    }
}

fn fault(path: &str, message: String) -> Problem {
    Invalid::from(ValidationError::new(path, message)).into()
}
