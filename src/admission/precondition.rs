//! What a writer expects to find, so that it does not overwrite what it has not seen.

use std::collections::BTreeMap;

use meshwright_core::object::Object;
use meshwright_core::plan::Preview;
use meshwright_core::{crypto, plan};
use meshwright_spec::DocumentKind;
use meshwright_store::definitions::Stored;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{AdmissionError, Result};

/// A stored document of any kind.
pub trait Written {
    /// Its uid and generation.
    fn version(&self) -> (Uuid, i64);
    /// Its labels and annotations.
    fn notes(&self) -> [&BTreeMap<String, String>; 2];
    /// Its team and its spec.
    fn content(&self) -> (&str, &Value);
}

impl Written for Object {
    fn version(&self) -> (Uuid, i64) {
        (self.uid.0, self.generation)
    }

    fn notes(&self) -> [&BTreeMap<String, String>; 2] {
        [&self.labels, &self.annotations]
    }

    fn content(&self) -> (&str, &Value) {
        (&self.team, &self.spec)
    }
}

impl Written for Stored {
    fn version(&self) -> (Uuid, i64) {
        (self.uid.0, self.generation)
    }

    fn notes(&self) -> [&BTreeMap<String, String>; 2] {
        [&self.labels, &self.annotations]
    }

    fn content(&self) -> (&str, &Value) {
        (&self.team, &self.spec)
    }
}

/// Changes with everything that a write can change, and not with the status.
pub fn revision(document: &impl Written) -> String {
    crypto::digest(json!([document.version(), document.notes()]).to_string())[..32].to_owned()
}

/// Gives `plan` the document's own diff, and a digest that holds only for a write from `before` to `after` in `state`.
pub(super) fn bind<W: Written>(plan: &mut Preview, (before, after): (Option<&W>, &W), state: &Value) {
    let tree = |document: &W| {
        let ((team, spec), notes) = (document.content(), document.notes());
        let [labels, annotations] = notes.map(|map| Some(map).filter(|map| !map.is_empty()));
        json!({ "metadata": { "team": team, "labels": labels, "annotations": annotations }, "spec": spec })
    };
    // A diff takes null and absent to be alike, which in Helm values they are not. So all of the new document counts.
    let new = tree(after);
    plan.cover(&(before.map(revision), &new, state));
    plan.document = plan::diff(&before.map(tree).unwrap_or_default(), &new);
}

#[derive(Clone, Debug, Default)]
pub enum Precondition {
    #[default]
    None,
    Absent,
    Exists,
    /// The object's [`revision`] is one of these.
    Revision(Vec<String>),
}

impl Precondition {
    pub(super) fn check(&self, kind: impl Into<DocumentKind>, name: &str, found: Option<&impl Written>) -> Result<()> {
        match (self, found) {
            (Self::None, _) | (Self::Absent, None) | (Self::Exists, Some(_)) => Ok(()),
            (Self::Revision(known), Some(object)) if known.contains(&revision(object)) => Ok(()),
            (Self::Absent, Some(_)) => Err(AdmissionError::AlreadyExists(kind.into(), name.to_owned())),
            (Self::Exists | Self::Revision(_), _) => Err(AdmissionError::OtherRevision(kind.into(), name.to_owned())),
        }
    }
}

/// The `uid` and `generation` that a writer has sent back.
#[derive(Clone, Copy, Debug, Default)]
pub struct Identity {
    pub uid: Option<Uuid>,
    pub generation: Option<i64>,
}

impl Identity {
    pub(super) fn check(self, kind: impl Into<DocumentKind>, name: &str, found: Option<&impl Written>) -> Result<()> {
        let (uid, generation) = found.map(Written::version).unzip();
        let same_uid = self.uid.is_none() || self.uid == uid;
        let same_generation = self.generation.is_none() || self.generation == generation;
        if same_uid && same_generation { Ok(()) } else { Err(AdmissionError::Stale(kind.into(), name.to_owned())) }
    }
}
