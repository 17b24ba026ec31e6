//! One declaration for a handler that serves several kinds of document.

use std::sync::LazyLock;

use meshwright_spec::DocumentKind;
use regex_lite::Regex;
use utoipa::openapi::{Content, OpenApi, RefOr};

use super::operations;

static CHOICE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{([^{|}]*)\|([^{|}]*)\}").expect("the pattern is a constant"));

/// Makes the declarations in `document` those of one kind.
///
/// Texts and schema names may hold `{kind}`, `{kinds}`, `{Kind}` and `{Kinds}`. `{this|that}` reads "this" for a kind
/// that has jobs, and "that" for any other. A parameter or an answer whose text comes out empty is left out.
pub fn fill_in_kind(document: &mut OpenApi, kind: DocumentKind) {
    let title = kind.plural()[..1].to_uppercase() + &kind.plural()[1..];
    let chosen = if kind.of_object().is_some() { "$1" } else { "$2" };
    let fill = |text: &mut String| {
        *text = text.replace("{kind}", &kind.as_str().to_lowercase()).replace("{kinds}", kind.plural());
        *text = text.replace("{Kind}", kind.as_str()).replace("{Kinds}", &title);
        *text = CHOICE.replace_all(text, chosen).into_owned();
    };
    let fill_content = |content: &mut RefOr<Content>| {
        if let RefOr::T(Content { schema: Some(RefOr::Ref(schema)), .. }) = content {
            fill(&mut schema.ref_location);
        }
    };
    for (_, _, operation) in operations(document) {
        operation.tags = Some(vec![title.clone()]);
        let texts = [&mut operation.operation_id, &mut operation.summary, &mut operation.description];
        texts.into_iter().flatten().for_each(fill);
        if let Some(parameters) = &mut operation.parameters {
            parameters.retain_mut(|parameter| {
                let RefOr::T(parameter) = parameter else { return true };
                parameter.description.iter_mut().for_each(fill);
                parameter.description.as_deref() != Some("")
            });
        }
        if let Some(RefOr::T(body)) = &mut operation.request_body {
            body.content.values_mut().for_each(fill_content);
        }
        operation.responses.responses.retain(|_, response| {
            let RefOr::T(response) = response else { return true };
            fill(&mut response.description);
            response.content.values_mut().for_each(fill_content);
            !response.description.is_empty()
        });
    }
}
