//! Reading documents of any kind. See [`super::openapi::fill_in_kind`] for the words in braces.

use axum::extract::State;
use axum::http::header::ETAG;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use meshwright_core::caller::Caller;
use meshwright_core::inventory::Entry;
use meshwright_core::object::Object;
use meshwright_spec::{DocumentKind, Kind};
use meshwright_store as store;
use meshwright_store::paging::Rows;
use meshwright_store::{inventory, listing};

use super::extract::{Both, Named, NoParameters, Parameters, Segment};
use super::page::{ByLabel, Page, Paging, Window};
use super::problem::{Problem, Result};
use super::view::{DocumentView, ResourceView};
use super::{App, page};
use crate::admission;
use crate::admission::definitions;
use crate::platform::CATALOG;

/// List {kinds}
///
/// Those {of the caller's team, each with its status|that the caller's team can see}. An admin sees all.
#[utoipa::path(
    get, path = "/", operation_id = "list{Kinds}", params(ByLabel, Window),
    responses((status = 200, description = "One page, by name.", body = ref("#/components/schemas/{Kind}List"))),
)]
pub async fn list(
    State(app): State<App>,
    caller: Caller,
    Extension(kind): Extension<DocumentKind>,
    Both(asked, window): Both<ByLabel, Window>,
) -> Result<Json<Page<DocumentView>>> {
    let selection = page::selection(&caller, asked.label, window.limit);
    let found = match kind.of_object() {
        Some(kind) => {
            let Rows { items, is_cut } = listing::objects(app.pool(), kind, window.after_name(), &selection).await?;
            Rows { items: views(&app, items).await?, is_cut }
        }
        None => {
            let Rows { items, is_cut } =
                store::definitions::list(app.pool(), kind, window.after_name(), &selection).await?;
            Rows { items: items.into_iter().map(DocumentView::of_definition).collect(), is_cut }
        }
    };
    Ok(Json(Page::cut(found, window.limit, |view: &DocumentView| view.metadata.name.clone())))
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
    Extension(kind): Extension<DocumentKind>,
    Segment(path): Segment<Named>,
    _: NoParameters,
) -> Result<impl IntoResponse> {
    let (revision, view) = match kind.of_object() {
        Some(kind) => {
            let object = admission::find_object(app.pool(), &caller, kind, &path.name).await?;
            (admission::revision(&object), views(&app, vec![object]).await?.pop())
        }
        None => {
            let found = definitions::find(app.pool(), &caller, kind, &path.name).await?;
            (admission::revision(&found), Some(DocumentView::of_definition(found)))
        }
    };
    let view = view.ok_or_else(|| Problem::internal("an object has no status"))?;
    Ok(([(ETAG, format!("\"{revision}\""))], Json(view)))
}

/// List what a {kind} owns
///
/// Each resource that was made for it, or is being made, with its id in the cloud.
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
    let inventory = inventory::load_outline(app.pool(), object.uid).await?;
    let is_owned = |entry: &&Entry| CATALOG.traits(&entry.kind).role.mutates();
    let owned = inventory.live().filter(is_owned).map(ResourceView::from).collect();
    Ok(Json(paging.page(owned, |resource| format!("{}@{}", resource.name, resource.incarnation))?))
}

async fn views(app: &App, objects: Vec<Object>) -> Result<Vec<DocumentView>> {
    let surroundings = listing::surroundings(app.pool(), &objects).await?;
    Ok(objects.into_iter().zip(surroundings).map(|(object, around)| DocumentView::of_object(object, around)).collect())
}
