//! The schemas that no one type has: a document of each kind, a page of each sort of item, and a stream of events.

use meshwright_spec::{API_VERSION, DocumentKind};
use utoipa::openapi::{ArrayBuilder, ObjectBuilder, OneOfBuilder, Ref, RefOr, Schema, Type};

/// What is listed, besides documents.
const LISTED: [&str; 11] = [
    "Account",
    "AuditRecord",
    "Delivery",
    "Entity",
    "Environment",
    "Job",
    "Resource",
    "Secret",
    "Step",
    "Token",
    "Webhook",
];

/// Each with its name.
pub fn schemas() -> impl Iterator<Item = (String, RefOr<Schema>)> {
    let documents = DocumentKind::ALL.into_iter().map(|kind| (kind.to_string(), document(kind)));
    let pages = listed().map(|item| (page_name(item), page(item)));
    documents.chain(pages).chain([("Documents".to_owned(), any_documents()), ("JobEvents".to_owned(), job_events())])
}

/// The names of the schemas that come in pages.
pub fn listed() -> impl Iterator<Item = &'static str> {
    DocumentKind::ALL.map(DocumentKind::as_str).into_iter().chain(LISTED)
}

pub fn page_name(item: &str) -> String {
    format!("{item}List")
}

/// What a read gives, and what a write takes.
fn document(kind: DocumentKind) -> RefOr<Schema> {
    let constant = |value: &str, meaning: &str| {
        ObjectBuilder::new().schema_type(Type::String).enum_values(Some([value])).description(Some(meaning))
    };
    let fields: [(&str, RefOr<Schema>); 4] = [
        ("apiVersion", constant(API_VERSION, "The version of the document's format.").into()),
        ("kind", constant(kind.as_str(), "What the document describes.").into()),
        ("metadata", Ref::from_schema_name("Metadata").into()),
        ("spec", Ref::from_schema_name(format!("{kind}Spec")).into()),
    ];
    let object = ObjectBuilder::new().description(Some(format!("A {kind} document.")));
    let object = fields.into_iter().fold(object, |object, (name, schema)| object.property(name, schema).required(name));
    object.property("status", Ref::from_schema_name(kind.of_object().map_or("DefinitionStatus", |_| "Status"))).into()
}

fn any_documents() -> RefOr<Schema> {
    let any_kind = || {
        DocumentKind::ALL.iter().fold(OneOfBuilder::new(), |any, kind| any.item(Ref::from_schema_name(kind.as_str())))
    };
    let several = ArrayBuilder::new().items(RefOr::T(Schema::OneOf(any_kind().build()))).min_items(Some(1));
    any_kind().item(several).description(Some("One document, or a list of them.")).into()
}

/// What [`crate::api::page::Page`] is for one type of item.
fn page(item: &str) -> RefOr<Schema> {
    let items = ArrayBuilder::new().items(Ref::from_schema_name(item));
    let cursor = ObjectBuilder::new().schema_type(Type::String);
    ObjectBuilder::new()
        .description(Some("One page of a list."))
        .property("items", items.description(Some("As many as `limit`, at most.")))
        .required("items")
        .property("nextCursor", cursor.description(Some("Send it as `cursor` for the next page. The last has none.")))
        .into()
}

/// OpenAPI 3.1 leaves open what the schema of a stream is about, and tools differ.
fn job_events() -> RefOr<Schema> {
    let text = |meaning: &str| ObjectBuilder::new().schema_type(Type::String).description(Some(meaning));
    let fields = [
        ("id", text("Counts from 1 within the job.").pattern(Some("^[1-9][0-9]*$"))),
        ("event", text("What `data` holds.").enum_values(Some(["job", "step"]))),
        ("data", text("The `Job` or the `Step` as it then stood, in JSON.")),
    ];
    let event = ObjectBuilder::new().description(Some("One event, for a tool that splits the stream."));
    let event = fields.into_iter().fold(event, |event, (name, schema)| event.property(name, schema).required(name));
    OneOfBuilder::new().item(text("The whole stream.")).item(event).description(Some("Server-sent events.")).into()
}
