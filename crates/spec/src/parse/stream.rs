//! Finds the documents in an input.

use super::builder::Builder;
use super::node::{Content, Node};
use super::{encoding, json, yaml};
use crate::{ValidationError, limits};

pub const NEWLINE_ADVICE: &str = "curl -d @FILE strips newlines, and curl --data-binary @FILE keeps them";

/// The top-level values of an input, at least one, each as a tree or as the reason why it cannot be read.
pub fn values(bytes: &[u8]) -> Result<Vec<Result<Node, ValidationError>>, ValidationError> {
    let text = encoding::decode(bytes)?;
    let mut builder = Builder::default();
    let mut values = Vec::new();
    if json::is_json(&text) {
        json::read(&text, 1, &mut builder)?;
        values.extend(builder.finish().into_iter().map(Ok));
    } else {
        for section in yaml::sections(&text) {
            let outcome = match section.between_markers() {
                (text, first_line) if json::is_json(text) => json::read(text, first_line, &mut builder),
                _ => yaml::read(&section, &mut builder),
            };
            let roots = builder.finish();
            match outcome {
                Ok(()) => values.extend(roots.into_iter().filter(|root| !root.is_null()).map(Ok)),
                Err(fault) if builder.is_exhausted() => return Err(fault),
                Err(fault) => values.push(Err(fault)),
            }
            within_limit(values.len())?;
        }
    }
    // A file that starts with a comment becomes one long comment, so nothing at all may have been read.
    let is_flattened =
        !text.trim_end().contains('\n') && !text.trim_start().starts_with(['{', '[']) && text.matches(':').count() > 1;
    if is_flattened && values.iter().all(Result::is_err) {
        return Err(ValidationError::new("", format!("the input is YAML on a single line: {NEWLINE_ADVICE}")));
    }
    within_limit(values.len())?;
    not_empty(values)
}

/// Like [`values`], with each list of documents, bare or as the API answers with it, replaced by its items.
pub fn documents(bytes: &[u8]) -> Result<Vec<Result<Node, ValidationError>>, ValidationError> {
    let mut documents = Vec::new();
    for value in values(bytes)? {
        match value.as_ref().ok().and_then(items) {
            Some(items) => documents.extend(items.iter().cloned().map(Ok)),
            None => documents.push(value),
        }
    }
    within_limit(documents.len())?;
    not_empty(documents)
}

fn items(value: &Node) -> Option<&[Node]> {
    let list = match value.entries() {
        Some(entries) if entries.iter().filter(|(key, _)| &**key != "nextCursor").count() == 1 => value.get("items")?,
        _ => value,
    };
    if let Content::List(items) = &list.content { Some(items) } else { None }
}

fn within_limit(documents: usize) -> Result<(), ValidationError> {
    if documents > limits::DOCUMENTS {
        return Err(ValidationError::new("", format!("the input has more than {} documents", limits::DOCUMENTS)));
    }
    Ok(())
}

fn not_empty<T>(documents: Vec<T>) -> Result<Vec<T>, ValidationError> {
    if documents.is_empty() { Err(ValidationError::new("", "the input has no document")) } else { Ok(documents) }
}
