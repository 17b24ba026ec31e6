//! Puts the examples of `examples.yaml` in their places.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::openapi::path::ParameterBuilder;
use utoipa::openapi::{Content, OpenApi, RefOr, Schema};

use super::{envelopes, operations};

type ByName = BTreeMap<String, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Examples {
    parameters: ByName,
    requests: ByName,
    answers: ByName,
    schemas: ByName,
}

pub fn add(document: &mut OpenApi) {
    let Examples { parameters, requests, answers, mut schemas } =
        serde_saphyr::from_str(include_str!("examples.yaml")).expect("the file is a constant");
    for item in envelopes::listed() {
        let page = json!({ "items": [schemas.get(item)] });
        schemas.insert(envelopes::page_name(item), page);
    }
    for (name, schema) in document.components.iter_mut().flat_map(|components| &mut components.schemas) {
        let examples = match schema {
            RefOr::T(Schema::Object(schema)) => &mut schema.examples,
            RefOr::T(Schema::AllOf(schema)) => &mut schema.examples,
            RefOr::T(Schema::OneOf(schema)) => &mut schema.examples,
            _ => continue,
        };
        examples.extend(schemas.get(name).cloned());
    }
    for (method, _, operation) in operations(document) {
        let id = operation.operation_id.clone().unwrap_or_default();
        let tag = operation.tags.clone().unwrap_or_default().concat();
        for parameter in operation.parameters.iter_mut().flatten() {
            if let RefOr::T(parameter) = parameter {
                let name = &parameter.name;
                let keys = [format!("{id}.{name}"), format!("{tag}.{name}"), name.clone()];
                if let Some(example) = keys.iter().find_map(|key| parameters.get(key)) {
                    *parameter = ParameterBuilder::from(parameter.clone()).example(Some(example.clone())).build();
                }
            }
        }
        if let Some(RefOr::T(body)) = &mut operation.request_body {
            illustrate(body.content.values_mut(), requests.get(&id).or(requests.get(method)));
        }
        if let Some(RefOr::T(success)) = operation.responses.responses.get_mut("200") {
            illustrate(success.content.values_mut(), answers.get(&id));
        }
    }
}

/// A body that refers to a schema has the example of that.
fn illustrate<'a>(bodies: impl Iterator<Item = &'a mut RefOr<Content>>, wanted: Option<&Value>) {
    for body in bodies {
        if let RefOr::T(Content { schema: Some(RefOr::T(_)), example, .. }) = body {
            *example = wanted.cloned();
        }
    }
}
