//! Clusters and meshes as entities of Backstage's software catalog.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use meshwright_core::access::{Exports, Identity};
use meshwright_core::caller::Caller;
use meshwright_core::object::Object;
use meshwright_spec::{Kind, Platform, Spec};
use meshwright_store::listing;
use meshwright_store::paging::Rows;
use serde::Serialize;
use utoipa::ToSchema;

use super::extract::Both;
use super::page::{ByLabel, Page, Window};
use super::problem::Result;
use super::{App, page};

/// A mesh often has the name of one of its clusters, and both are of the kind `Resource`.
const MESH_NAMESPACE: &str = "meshes";
const LONGEST_DNS_LABEL: usize = 63;

/// A `Resource` entity of Backstage's catalog.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entity {
    /// The version of Backstage's format.
    #[schema(examples("backstage.io/v1alpha1"))]
    api_version: String,
    /// Always `Resource`.
    #[schema(examples("Resource"))]
    kind: String,
    metadata: EntityMetadata,
    spec: EntitySpec,
}

/// What identifies an entity in the catalog.
#[derive(Serialize, ToSchema)]
struct EntityMetadata {
    /// The object's name.
    name: String,
    /// `default` for a cluster, and `meshes` for a mesh.
    namespace: String,
    /// One line on what and where it is.
    description: String,
    /// The object's labels that are valid in Backstage.
    labels: BTreeMap<String, String>,
    /// The object's uid, phase and expiry, and for a cluster how to reach it.
    annotations: BTreeMap<String, String>,
}

/// An entity's type and relations.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct EntitySpec {
    /// `kubernetes-cluster` or `service-mesh`.
    r#type: String,
    /// The group with the team's name.
    #[schema(examples("group:default/shop"))]
    owner: String,
    /// A mesh's members.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    depends_on: Vec<String>,
}

/// List entities for Backstage's catalog
///
/// One `Resource` for each cluster and mesh. A cluster that has been ready has the annotations by which Backstage's
/// Kubernetes plugin finds it. They hold no secret.
#[utoipa::path(
    get, path = "/v1/backstage/catalog", operation_id = "listBackstageEntities", tag = "Documents",
    params(ByLabel, Window),
    responses((status = 200, description = "One page: clusters, then meshes.", body = ref("#/components/schemas/EntityList"))),
)]
pub async fn list_entities(
    State(app): State<App>,
    caller: Caller,
    Both(asked, window): Both<ByLabel, Window>,
) -> Result<Json<Page<Entity>>> {
    let selection = page::selection(&caller, asked.label, window.limit);
    let (namespace, after) = window.after_name().split_once('/').unwrap_or_default();
    let (mut objects, after_mesh) = match namespace {
        MESH_NAMESPACE => (Rows::from(Vec::new()), after),
        _ => (listing::objects(app.pool(), Kind::Cluster, after, &selection).await?, ""),
    };
    if objects.items.len() < usize::from(selection.limit) && !objects.is_cut {
        let meshes = listing::objects(app.pool(), Kind::Mesh, after_mesh, &selection).await?;
        objects.items.extend(meshes.items);
        objects.is_cut = meshes.is_cut;
    }
    let entities = Rows { items: objects.items.iter().map(entity).collect::<Result<_>>()?, is_cut: objects.is_cut };
    Ok(Json(Page::cut(entities, window.limit, |it: &Entity| format!("{}/{}", it.metadata.namespace, it.metadata.name))))
}

fn entity(object: &Object) -> Result<Entity> {
    let (namespace, r#type, description, depends_on) = match object.typed_spec()? {
        Spec::Cluster(spec) => {
            let description = match &spec.platform {
                Platform::Eks(eks) => format!("EKS cluster in {}", eks.region),
                Platform::Gke(gke) => format!("GKE cluster in {}, {}", gke.project, gke.location),
                Platform::External(_) => "External Kubernetes cluster".to_owned(),
            };
            ("default", "kubernetes-cluster", description, Vec::new())
        }
        Spec::Mesh(spec) => {
            let members = spec.members.keys().map(|name| format!("resource:default/{name}")).collect();
            (MESH_NAMESPACE, "service-mesh", format!("Istio {} mesh", spec.version), members)
        }
    };
    // One label that Backstage does not take would cost the whole entity.
    let is_taken = |key: &str| key.split(['.', '/']).all(|part| part.len() <= LONGEST_DNS_LABEL);
    let labels = object.labels.clone().into_iter().filter(|(key, _)| is_taken(key)).collect();
    Ok(Entity {
        api_version: "backstage.io/v1alpha1".to_owned(),
        kind: "Resource".to_owned(),
        metadata: EntityMetadata {
            name: object.name.clone(),
            namespace: namespace.to_owned(),
            description,
            labels,
            annotations: annotations(object).into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
        },
        spec: EntitySpec { r#type: r#type.to_owned(), owner: format!("group:default/{}", object.team), depends_on },
    })
}

/// The object's own annotations are left out: they could tell the portal where to send its credentials.
fn annotations(object: &Object) -> Vec<(&'static str, String)> {
    let mut all =
        vec![("meshwright/uid", object.uid.to_string()), ("meshwright/phase", format!("{:?}", object.phase()))];
    all.extend(object.expires_at.map(|time| ("meshwright/expires-at", time.to_rfc3339())));
    let Some(access) = Exports::of(object).and_then(|exports| exports.access.get().ok().cloned()) else { return all };
    all.push(("kubernetes.io/api-server", access.endpoint));
    all.push(("kubernetes.io/api-server-certificate-authority", access.certificate_authority));
    match access.identity {
        Identity::Eks { name, .. } => {
            all.extend([("kubernetes.io/auth-provider", "aws".to_owned()), ("kubernetes.io/x-k8s-aws-id", name)]);
        }
        Identity::Gke { .. } => all.push(("kubernetes.io/auth-provider", "google".to_owned())),
        // A team chooses this server, so it is for the portal's owner to say which credentials may go there.
        Identity::External { .. } => {}
    }
    all
}
