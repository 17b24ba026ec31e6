//! Reading objects of any kind. See [`super::openapi::fill_in_kind`] for the words in braces.

use axum::extract::State;
use axum::http::header::ETAG;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::Deserialize;
use utoipa::IntoParams;

use super::App;
use super::extract::{Named, NoParameters, Parameters, Segment};
use super::page::{self, Labels, Limit, Page, Paging};
use super::problem::{Problem, Result};
use super::view::{ObjectView, ResourceView};
use crate::admission::{self, Caller};
use crate::inventory::Entry;
use crate::object::Object;
use crate::provider::CATALOG;
use crate::spec::Kind;
use crate::store::{inventory, listing};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListParameters {
    /// Only objects with this label. Repeat it, or use commas, to ask for several at once.
    #[serde(default)]
    #[param(value_type = Option<String>, example = "tier=gold")]
    pub(super) label: Labels,
    /// How many items a page holds at most.
    #[serde(default)]
    #[param(value_type = Option<u16>, minimum = 1, maximum = 1000, default = 100)]
    pub(super) limit: Limit,
    /// The `nextCursor` of the page before.
    pub(super) cursor: Option<String>,
}

/// List {kinds}
#[utoipa::path(
    get, path = "/", operation_id = "list{Kinds}", params(ListParameters),
    responses((status = 200, description = "One page, by name.", body = ref("#/components/schemas/{Kind}List"))),
)]
pub async fn list(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<Kind>,
    Parameters(asked): Parameters<ListParameters>,
) -> Result<Json<Page<ObjectView>>> {
    let selection = page::selection(&caller, asked.label, asked.limit);
    let found = listing::objects(app.pool(), kind, &asked.cursor.unwrap_or_default(), &selection).await?;
    Ok(Json(Page::cut(views(&app, found).await?, asked.limit, |view| view.metadata.name.clone())))
}

/// Read a {kind}
///
/// The answer can be sent back as it is, and then changes nothing.
#[utoipa::path(
    get, path = "/{name}", operation_id = "get{Kind}", params(Named),
    responses(
        (status = 200, description = "The document with its status.", body = ref("#/components/schemas/{Kind}"),
         headers(("ETag" = String, description = "For `If-Match`. It follows the document, not the status."))),
        (status = 404, description = "There is no such {kind}."),
    ),
)]
pub async fn get(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<Kind>,
    Segment(path): Segment<Named>,
    _: NoParameters,
) -> Result<impl IntoResponse> {
    let object = admission::find_object(app.pool(), &caller, kind, &path.name).await?;
    let tag = format!("\"{}\"", admission::revision(&object));
    let view = views(&app, vec![object]).await?.pop().ok_or_else(|| Problem::internal("an object has no status"))?;
    Ok(([(ETAG, tag)], Json(view)))
}

/// List what a {kind} owns
#[utoipa::path(
    get, path = "/{name}/resources", operation_id = "list{Kind}Resources", params(Named, Paging),
    responses(
        (status = 200, description = "One page, by name.", body = ref("#/components/schemas/ResourceList")),
        (status = 404, description = "There is no such {kind}."),
    ),
)]
pub async fn list_resources(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<Kind>,
    Segment(path): Segment<Named>,
    Parameters(paging): Parameters<Paging>,
) -> Result<Json<Page<ResourceView>>> {
    let object = admission::find_object(app.pool(), &caller, kind, &path.name).await?;
    let inventory = inventory::load(app.pool(), object.uid).await?;
    let is_owned = |entry: &&Entry| CATALOG.traits(&entry.kind).is_none_or(|traits| traits.role.mutates());
    let owned = inventory.live().filter(is_owned).map(ResourceView::from).collect();
    Ok(Json(paging.page(owned, |resource| format!("{}@{}", resource.name, resource.incarnation))?))
}

async fn views(app: &App, objects: Vec<Object>) -> Result<Vec<ObjectView>> {
    let surroundings = listing::surroundings(app.pool(), &objects).await?;
    Ok(objects.into_iter().zip(surroundings).map(|(object, around)| ObjectView::new(object, around)).collect())
}
