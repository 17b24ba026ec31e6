//! The events that follow from what a job has found, each sent once.

use meshwright_core::crypto::digest;
use meshwright_core::inventory::{Drift, Entry};
use meshwright_core::notification::{Event, EventType};
use meshwright_core::object::{Published, ROTATION_PENDING};
use meshwright_provider::Result;
use meshwright_store::outbox;
use serde_json::{Value, json};
use sqlx::PgConnection;

use super::Round;
use crate::scheduler::certificates::Review;

impl Round<'_> {
    /// For the end of a job: writes to the outbox how things differ from what was last announced, and notes that in
    /// `published`, which the caller stores.
    pub(super) async fn announce(&self, db: &mut PgConnection, published: &mut Published) -> Result<()> {
        let object = &self.object;
        let mut events = Vec::new();

        let drift: Vec<_> = self.inputs.inventory.all().filter(|entry| entry.is_wanted()).filter_map(summary).collect();
        let drifted = (!drift.is_empty()).then(|| digest(json!(drift).to_string()));
        if drifted != published.announced.drift {
            let kind = if drifted.is_some() { EventType::DriftDetected } else { EventType::DriftResolved };
            events.push(Event::about(object, kind, json!({ "drift": drift })));
            published.announced.drift = drifted;
        }

        if let Some(finding) = published.conditions.get(ROTATION_PENDING).map(|condition| &condition.finding) {
            let phase = finding.holds.then(|| finding.reason.clone());
            if phase != published.announced.rotation {
                let details = json!({ "phase": finding.reason, "message": finding.message });
                events.push(Event::about(object, EventType::CertificateRotation, details));
                published.announced.rotation = phase;
            }
        }

        for event in &events {
            outbox::add(db, event).await?;
        }
        Ok(())
    }

    /// Like [`Self::announce`], for a mesh's certificates and for every round. `is_busy` if a job goes on afterwards.
    pub(super) async fn review_certificates(
        &self,
        db: &mut PgConnection,
        published: &mut Published,
        is_busy: bool,
    ) -> Result<()> {
        let review = Review { mesh: &self.object, inventory: &self.inputs.inventory, now: self.claim.now(), is_busy };
        Ok(review.run(db, self.settings, published).await?)
    }
}

/// Names what differs. The values stay in the object's status, behind a token.
fn summary(entry: &Entry) -> Option<Value> {
    let (missing, fields) = match entry.drift.as_ref()? {
        Drift::Missing => (true, Vec::new()),
        Drift::Changed(differences) => (false, differences.iter().map(|difference| &difference.field).collect()),
    };
    Some(json!({ "resource": entry.id.key.as_str(), "kind": entry.kind, "missing": missing, "fields": fields }))
}
