//! What becomes of the volumes that a deleted cluster's workloads made, in any cloud.

use crate::{Context, Health, Observed};

/// The claim that a volume was made for, as every CSI driver records it.
pub const CLAIM_NAMESPACE: &str = "kubernetes.io/created-for/pvc/namespace";
pub const CLAIM_NAME: &str = "kubernetes.io/created-for/pvc/name";

pub struct Volume {
    /// What the cloud's delete call takes.
    pub id: String,
    pub size_gb: i64,
    /// Its namespace and name.
    pub claim: Option<(String, String)>,
    /// The machine that it is attached to. The cluster's own are gone by now.
    pub user: Option<String>,
    /// Whether it is being detached or deleted.
    pub is_changing: bool,
}

impl Volume {
    fn description(&self) -> String {
        let claim = self.claim.as_ref().map(|(namespace, name)| format!(", claim {namespace}/{name}"));
        let user = self.user.as_ref().map(|user| format!(", attached to {user}"));
        format!("{} ({} GiB{}{})", self.id, self.size_gb, claim.unwrap_or_default(), user.unwrap_or_default())
    }
}

/// The next volume to delete, if the request asked for that. Those that stay are listed in the step's note.
pub fn next_to_delete(cx: &Context, volumes: &[Volume]) -> Observed<()> {
    let deletes = cx.options().delete_volumes;
    if let Some(free) = volumes.iter().find(|volume| deletes && volume.user.is_none() && !volume.is_changing) {
        return Observed::ready(&free.id, ());
    }
    if let Some(changing) = volumes.iter().find(|volume| deletes && volume.is_changing) {
        return Observed::found(
            &changing.id,
            Health::Busy(format!("waiting for volume {} to be detached or deleted", changing.id)),
        );
    }
    if !volumes.is_empty() {
        let listed: Vec<_> = volumes.iter().map(Volume::description).collect();
        cx.note(format!("these volumes were kept, and are billed until you delete them: {}", listed.join(", ")));
    }
    Observed::Absent
}
