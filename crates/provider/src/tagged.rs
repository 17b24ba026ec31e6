//! A resource that a search of a whole cloud account found by our tags.

use meshwright_core::id::ObjectUid;

pub struct Tagged {
    /// In the cloud's own terms, such as `ec2:vpc`.
    pub kind: String,
    pub id: String,
    pub owner: ObjectUid,
    /// That of the inventory entry that made it. A pool that was made with its GKE cluster has none.
    pub fingerprint: Option<String>,
}

impl Tagged {
    /// `None` for what is not ours.
    pub fn new(kind: &str, id: &str, owner: Option<&str>, fingerprint: Option<&str>) -> Option<Self> {
        let (owner, fingerprint) = (owner?.parse().ok()?, fingerprint.map(str::to_owned));
        Some(Self { kind: kind.to_owned(), id: id.to_owned(), owner, fingerprint })
    }
}
