//! What a writer expects to find, so that it does not overwrite what it has not seen.

use serde_json::json;
use uuid::Uuid;

use super::{Refusal, Result};
use crate::crypto;
use crate::object::Object;
use crate::spec::Kind;

/// Changes with everything that a write can change, and not with the status.
pub fn revision(object: &Object) -> String {
    let written = json!([object.uid, object.generation, object.labels, object.annotations]);
    crypto::digest(written.to_string())[..32].to_owned()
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
    pub(super) fn check(&self, kind: Kind, name: &str, found: Option<&Object>) -> Result<()> {
        match (self, found) {
            (Self::None, _) | (Self::Absent, None) | (Self::Exists, Some(_)) => Ok(()),
            (Self::Revision(known), Some(object)) if known.contains(&revision(object)) => Ok(()),
            (Self::Absent, Some(_)) => Err(Refusal::AlreadyExists(kind, name.to_owned())),
            (Self::Exists | Self::Revision(_), _) => Err(Refusal::OtherRevision(kind, name.to_owned())),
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
    pub(super) fn check(self, kind: Kind, name: &str, found: Option<&Object>) -> Result<()> {
        let same_uid = self.uid.is_none() || self.uid == found.map(|object| object.uid.0);
        let same_generation = self.generation.is_none() || self.generation == found.map(|object| object.generation);
        if same_uid && same_generation { Ok(()) } else { Err(Refusal::Stale(kind, name.to_owned())) }
    }
}
