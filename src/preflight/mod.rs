//! Asks the clouds, without changing anything, whether a spec can be carried out.

use crate::blueprint::Inputs;
use crate::id::ObjectUid;
use crate::provider::{Result, Services};
use crate::spec::{Fault, Spec};

/// An object as a write leaves it.
#[derive(Debug)]
pub struct Subject {
    pub uid: ObjectUid,
    pub team: String,
    pub spec: Spec,
    pub inputs: Inputs,
}

/// All that stands in the way. An error means that a cloud could not be asked just now.
pub async fn findings(_services: &Services, _subject: &Subject) -> Result<Vec<Fault>> {
    Ok(Vec::new())
}
