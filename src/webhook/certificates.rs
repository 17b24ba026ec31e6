//! The events about a mesh's certificates.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Event, EventType};
use crate::object::{Object, Published};
use crate::spec::Spec;
use crate::store::{Result, Store, objects, outbox, schedule};

/// A root is rotated by people, in phases of a day each.
const ROOT_NOTICE: Duration = Duration::from_hours(30 * 24);
const REMINDER: Duration = Duration::from_hours(24);

/// A mesh's `status.outputs.certificateExpiry`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expiries {
    root: DateTime<Utc>,
    /// By member.
    intermediates: BTreeMap<String, DateTime<Utc>>,
}

impl Expiries {
    pub fn of(published: &Published) -> Option<Self> {
        Self::deserialize(published.outputs.get("certificateExpiry")?).ok()
    }

    /// An intermediate renews with a third of its lifetime left, so one with only a sixth left has failed to.
    pub fn alarm_at(&self, spec: &Spec) -> Option<DateTime<Utc>> {
        let Spec::Mesh(mesh) = spec else { return None };
        let overdue = mesh.certificates.intermediate_lifetime.0 / 6;
        // One that ends with its root cannot be renewed, and the root's alarm speaks for it.
        let renewable = self.intermediates.values().filter(|end| **end < self.root);
        renewable.map(|end| *end - overdue).chain([self.root - ROOT_NOTICE]).min()
    }

    /// `None` unless a member has another intermediate than `before`.
    pub fn renewal(&self, before: &Self, mesh: &Object) -> Option<Event> {
        let is_renewed =
            |name: &&String| before.intermediates.get(*name).is_some_and(|old| *old != self.intermediates[*name]);
        let members: Vec<_> = self.intermediates.keys().filter(is_renewed).collect();
        let details = json!({ "members": members, "certificateExpiry": self });
        (!members.is_empty()).then(|| Event::about(mesh, EventType::CertificateRenewed, details))
    }
}

/// Tells of certificates that are about to end, and again each day until they have been replaced.
pub async fn raise_alarms(store: &Store) -> Result<()> {
    let mut tx = store.pool().begin().await?;
    for uid in schedule::take_due_certificate_alarms(&mut tx, REMINDER).await? {
        let mesh = objects::get(&mut *tx, uid).await?;
        let details = json!({ "certificateExpiry": mesh.published.announced.certificates });
        outbox::add(&mut tx, &Event::about(&mesh, EventType::CertificateExpiring, details)).await?;
    }
    Ok(tx.commit().await?)
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;
    use crate::spec::Kind;

    #[test]
    fn the_alarm_is_for_the_root_or_for_an_overdue_renewal() {
        let spec = json!({ "version": "1.31.4", "members": {}, "certificates": { "intermediateLifetime": "360d" } });
        let spec = Spec::from_stored(Kind::Mesh, &spec).unwrap();
        let day = |number| DateTime::UNIX_EPOCH + TimeDelta::days(number);
        let alarm = |root, intermediate| {
            Expiries { root: day(root), intermediates: [("a".to_owned(), day(intermediate))].into() }.alarm_at(&spec)
        };
        assert_eq!(alarm(3650, 360), Some(day(300)));
        assert_eq!(alarm(200, 200), Some(day(170)));
    }
}
