//! The JSON Schema of documents, derived from their types.

use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::{API_VERSION, ClusterFields, DocumentKind, HookSpec, MeshSpec, Metadata, TeamSpec, TemplateSpec};

/// Fields of `metadata` that answers carry and that a write may send back, to no effect.
const TIMESTAMPS: [&str; 3] = ["createdAt", "updatedAt", "deletedAt"];

/// A self-contained JSON Schema for one document of any kind, for editors.
pub fn json_schema() -> Value {
    let mut definitions = Map::new();
    let metadata = define::<Metadata>(&mut definitions);
    for field in TIMESTAMPS {
        definitions["Metadata"]["properties"][field] = set_by_server();
    }
    let documents = DocumentKind::ALL.map(|kind| {
        let spec = match kind {
            DocumentKind::Cluster => define::<ClusterFields>(&mut definitions),
            DocumentKind::Mesh => define::<MeshSpec>(&mut definitions),
            DocumentKind::Team => define::<TeamSpec>(&mut definitions),
            DocumentKind::Template => define::<TemplateSpec>(&mut definitions),
            DocumentKind::Hook => define::<HookSpec>(&mut definitions),
        };
        json!({
            "title": kind,
            "type": "object",
            "required": ["apiVersion", "kind", "metadata", "spec"],
            "additionalProperties": false,
            "properties": {
                "apiVersion": {"type": "string", "enum": [API_VERSION]},
                "kind": {"type": "string", "enum": [kind]},
                "metadata": metadata,
                "spec": spec,
                "status": set_by_server(),
            },
        })
    });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Meshwright document",
        "oneOf": documents,
        "$defs": definitions,
    })
}

fn set_by_server() -> Value {
    json!({"description": "Set by the server, and ignored in a write.", "readOnly": true})
}

/// Adds `T` and the types that it uses to `definitions`, and gives a reference to it.
fn define<T: ToSchema>(definitions: &mut Map<String, Value>) -> Value {
    let mut schemas = vec![(T::name().into_owned(), T::schema())];
    T::schemas(&mut schemas);
    for (name, schema) in schemas {
        let mut schema = json!(schema);
        point_to_definitions(&mut schema);
        definitions.insert(name, schema);
    }
    json!({"$ref": format!("#/$defs/{}", T::name())})
}

/// utoipa's references point into an OpenAPI document.
fn point_to_definitions(schema: &mut Value) {
    match schema {
        Value::String(text) => {
            if let Some(name) = text.strip_prefix("#/components/schemas/") {
                *text = format!("#/$defs/{name}");
            }
        }
        Value::Array(items) => items.iter_mut().for_each(point_to_definitions),
        Value::Object(fields) => fields.values_mut().for_each(point_to_definitions),
        _ => {}
    }
}
