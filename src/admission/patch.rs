//! Merge patches of stored documents.

use meshwright_core::caller::Caller;
use meshwright_provider::Services;
use meshwright_spec as spec;
use meshwright_spec::{API_VERSION, AnyDocument, DocumentKind, Expect};
use serde_json::{Value, json};

use super::precondition::Written;
use super::review::{Decision, Options};
use super::{AdmissionError, Precondition, Result, apply_any, definitions, find_object, revision};

/// A patch starts over only when another write has won, so this many can arrive at once and all succeed.
const PATCH_ROUNDS: usize = 32;

/// Lays a JSON merge patch over a stored document, and applies the result.
pub async fn patch(
    services: &Services,
    caller: &Caller,
    (kind, name): (DocumentKind, &str),
    patch: &[u8],
    precondition: &Precondition,
    options: &Options,
) -> Result<Decision> {
    // What to lock follows from the merged document, so the merge comes first and is checked under the locks.
    for _ in 0..PATCH_ROUNDS {
        let mut being_deleted = None;
        let (current, read) = if let Some(object_kind) = kind.of_object() {
            let object = find_object(services.store.pool(), caller, object_kind, name).await?;
            being_deleted = object.deleted_at.map(|_| object_kind);
            patchable((kind, name), &object, &object.spec, precondition)?
        } else {
            let definition = definitions::find(services.store.pool(), caller, kind, name).await?;
            patchable((kind, name), &definition, &definition.spec, precondition)?
        };
        let merged = spec::merge_patch(&current, patch, Expect { kind: Some(kind), name: Some(name.to_owned()) })?;
        // Whoever only labels an object does not mean to take back its delete.
        if let (Some(kind), AnyDocument::Object(document)) = (being_deleted, &merged)
            && document.raw_spec == current["spec"]
        {
            return Err(AdmissionError::Deleting(kind, name.to_owned()));
        }
        match apply_any(services, caller, vec![merged], &read, options).await {
            Err(AdmissionError::OtherRevision(..)) => {}
            decided => return decided,
        }
    }
    Err(AdmissionError::Contended(kind, name.to_owned()))
}

/// The document that a patch is laid over, and the precondition that it is still the stored one.
fn patchable(
    (kind, name): (DocumentKind, &str),
    stored: &impl Written,
    spec: &Value,
    precondition: &Precondition,
) -> Result<(Value, Precondition)> {
    precondition.check(kind, name, Some(stored))?;
    let [labels, annotations] = stored.notes();
    let metadata = json!({ "name": name, "labels": labels, "annotations": annotations });
    let document = json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec });
    Ok((document, Precondition::Revision(vec![revision(stored)])))
}
