//! Keeps a mesh's status and events in line with its certificates, whatever its jobs are doing.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use meshwright_core::graph::ResourceKind;
use meshwright_core::inventory::Inventory;
use meshwright_core::notification::{Event, EventType};
use meshwright_core::object::{Notice, Object, Published, StoredCondition};
use meshwright_core::settings::Settings;
use meshwright_istio::expiry::{Alarm, Certificates, RENEWAL_OVERDUE, ROOT_EXPIRING};
use meshwright_istio::resources::IntermediateCa;
use meshwright_provider::Services;
use meshwright_spec::Kind;
use meshwright_store::{Result, certificates, lifetimes, objects, outbox};
use serde_json::json;
use sqlx::PgConnection;

const OUTPUT: &str = "certificateExpiry";
/// How often an urgent event is repeated. No mesh goes longer without a review.
const REMINDER: TimeDelta = TimeDelta::days(1);
/// The pause between reviews while a job runs, in poll intervals. A job that fails ends without one.
const BUSY_POLLS: u32 = 6;

/// One look at the dates of a mesh that is locked.
pub struct Review<'a> {
    pub mesh: &'a Object,
    pub inventory: &'a Inventory,
    pub now: DateTime<Utc>,
    /// Whether a job may yet change its certificates.
    pub is_busy: bool,
}

impl Review<'_> {
    /// Sends the events that are due, and amends `published`, which the caller stores.
    pub async fn run(&self, db: &mut PgConnection, settings: &Settings, published: &mut Published) -> Result<()> {
        if self.mesh.kind != Kind::Mesh {
            return Ok(());
        }
        let found = Certificates::of(self.inventory);
        for event in self.amend(&found, published) {
            outbox::add(db, &event).await?;
        }
        let reminders = published.announced.alarms.values().map(|notice| notice.at + REMINDER);
        let times = (reminders.filter(|at| *at > self.now))
            .chain(found.next_change(self.now))
            .chain(self.is_busy.then(|| self.now + settings.poll_interval * BUSY_POLLS));
        certificates::set_review(db, self.mesh.uid, times.fold(self.now + REMINDER, Ord::min)).await
    }

    /// Gives the events that tell of the changes.
    fn amend(&self, found: &Certificates, published: &mut Published) -> Vec<Event> {
        let (mesh, now, expiries) = (self.mesh, self.now, found.expiries());
        let mut events = Vec::new();

        published.outputs.remove(OUTPUT);
        if let Some(expiries) = &expiries {
            published.outputs.insert(OUTPUT.to_owned(), json!(expiries));
            let before = published.announced.certificates.replace(expiries.clone());
            let members = before.map(|before| expiries.renewed_since(&before)).unwrap_or_default();
            if !members.is_empty() {
                let details = json!({ "members": members, OUTPUT: expiries });
                events.push(Event::about(mesh, EventType::CertificateRenewed, details));
            }
        }

        published.conditions.retain(|name, _| ![ROOT_EXPIRING, RENEWAL_OVERDUE].contains(&name.as_str()));
        let mut notices = BTreeMap::new();
        for Alarm { condition, finding, is_urgent } in found.alarms(&mesh.name, now) {
            let holds = |last: &Notice| last.reason == finding.reason && (!is_urgent || now < last.at + REMINDER);
            let last = published.announced.alarms.remove(condition).filter(holds);
            if last.is_none() {
                let (reason, message) = (&finding.reason, &finding.message);
                let details = json!({ "condition": condition, "reason": reason, "message": message, OUTPUT: expiries });
                events.push(Event::about(mesh, EventType::CertificateExpiring, details));
            }
            notices.insert(condition.to_owned(), last.unwrap_or(Notice { reason: finding.reason.clone(), at: now }));
            let since = mesh.published.conditions.get(condition).map_or(now, |before| before.since);
            published.conditions.insert(condition.to_owned(), StoredCondition { finding, since });
        }
        published.announced.alarms = notices;
        events
    }
}

/// Reviews the meshes whose dates have changed between jobs, or have come closer.
pub async fn review_due(services: &Services) -> Result<()> {
    let mut tx = services.store.pool().begin().await?;
    for uid in certificates::lock_due_reviews(&mut tx).await? {
        let mesh = objects::get(&mut *tx, uid).await?;
        let inventory = certificates::entries(&mut *tx, uid, IntermediateCa::TRAITS.kind).await?;
        let (now, mut published) = (lifetimes::now(&mut *tx).await?, mesh.published.clone());
        let review = Review { mesh: &mesh, inventory: &inventory, now, is_busy: mesh.job_state.is_live() };
        review.run(&mut tx, &services.settings, &mut published).await?;
        objects::publish(&mut tx, uid, &published, None).await?;
    }
    Ok(tx.commit().await?)
}
