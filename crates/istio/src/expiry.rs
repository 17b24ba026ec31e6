//! What the dates of a mesh's certificates mean for its status. Nothing here does I/O.
//!
//! All of it follows from what the members were given, and nothing from the spec, which may be that of a failed edit.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use meshwright_core::graph::ResourceKind;
use meshwright_core::inventory::{Entry, Inventory};
use meshwright_core::object::{Expiries, Finding};
use serde::Deserialize;

use crate::resources::{IntermediateCa, IntermediateCaOutputs, expiry};

pub const ROOT_EXPIRING: &str = "RootExpiring";
pub const RENEWAL_OVERDUE: &str = "RenewalOverdue";

/// How many days before a root's end it is told of, the nearest first. A new CA can take an organisation months, and
/// the first phase of a rotation up to 90 days.
const NOTICES: [i64; 3] = [URGENT_NOTICE, 90, 180];
const URGENT_NOTICE: i64 = 30;

/// A condition that holds.
pub struct Alarm {
    pub condition: &'static str,
    pub finding: Finding,
    /// Whether its event is repeated each day.
    pub is_urgent: bool,
}

struct Intermediate {
    expires_at: DateTime<Utc>,
    /// When the first certificate above it expires.
    root_expires_at: DateTime<Utc>,
    lifetime: Duration,
}

impl Intermediate {
    fn of(entry: &Entry) -> Option<(String, Self)> {
        let expires_at = IntermediateCaOutputs::deserialize(entry.outputs()?).ok()?.expires_at;
        let settings = IntermediateCa::deserialize(entry.reached()).ok()?;
        let root_expires_at = expiry(settings.issuer_chain.get().ok()?)?;
        Some((settings.member, Self { expires_at, root_expires_at, lifetime: settings.lifetime.0 }))
    }

    /// One that ends with its root cannot be renewed, and the root's alarm speaks for it.
    fn overdue_at(&self) -> Option<DateTime<Utc>> {
        (self.expires_at < self.root_expires_at)
            .then(|| self.expires_at - IntermediateCa::overdue_margin(self.lifetime))
    }
}

/// The intermediates of one mesh, by member.
pub struct Certificates(BTreeMap<String, Intermediate>);

impl Certificates {
    pub fn of(inventory: &Inventory) -> Self {
        let entries = inventory.all().filter(|entry| entry.is_wanted() && entry.kind == IntermediateCa::TRAITS.kind);
        Self(entries.filter_map(Intermediate::of).collect())
    }

    pub fn expiries(&self) -> Option<Expiries> {
        let intermediates = self.0.iter().map(|(member, it)| (member.clone(), it.expires_at)).collect();
        Some(Expiries { root: self.root_expires_at()?, intermediates })
    }

    pub fn alarms(&self, mesh: &str, now: DateTime<Utc>) -> Vec<Alarm> {
        self.root_alarm(mesh, now).into_iter().chain(self.renewal_alarm(now)).collect()
    }

    /// When [`Self::alarms`] may next give another answer.
    pub fn next_change(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let notices = |end: DateTime<Utc>| NOTICES.into_iter().chain([0]).map(move |days| end - TimeDelta::days(days));
        let own = self.0.values().flat_map(|it| [it.overdue_at(), Some(it.expires_at)]).flatten();
        self.root_expires_at().into_iter().flat_map(notices).chain(own).filter(|at| *at > now).min()
    }

    fn root_expires_at(&self) -> Option<DateTime<Utc>> {
        self.0.values().map(|it| it.root_expires_at).min()
    }

    fn root_alarm(&self, mesh: &str, now: DateTime<Utc>) -> Option<Alarm> {
        let end = self.root_expires_at()?;
        let days = NOTICES.into_iter().find(|days| end - now <= TimeDelta::days(*days))?;
        let (reason, message) = if end <= now {
            ("Expired".to_owned(), format!("the root CA expired at {}, so no certificate under it is valid", time(end)))
        } else {
            let message = format!(
                "the root CA expires at {}; replace it before then with `meshwright rotate root {mesh}`, and if it is \
                 your own CA, write the new one to its secret first",
                time(end)
            );
            (format!("ExpiresWithin{days}Days"), message)
        };
        let finding = Finding { holds: true, reason, message };
        Some(Alarm { condition: ROOT_EXPIRING, finding, is_urgent: days == URGENT_NOTICE })
    }

    fn renewal_alarm(&self, now: DateTime<Utc>) -> Option<Alarm> {
        let overdue = Vec::from_iter(self.0.iter().filter(|(_, it)| it.overdue_at().is_some_and(|at| at <= now)));
        let end = overdue.iter().map(|(_, it)| it.expires_at).min()?;
        let members = Vec::from_iter(overdue.iter().map(|(member, _)| member.as_str())).join(", ");
        let reason = if end <= now { "IntermediateExpired" } else { "IntermediateExpiring" };
        let message = format!(
            "the intermediate CA has not been renewed in {members}, where the first is valid until {}; \
             status.warnings says what is in the way",
            time(end)
        );
        let finding = Finding { holds: true, reason: reason.to_owned(), message };
        Some(Alarm { condition: RENEWAL_OVERDUE, finding, is_urgent: true })
    }
}

fn time(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Secs, true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: i64) -> DateTime<Utc> {
        DateTime::UNIX_EPOCH + TimeDelta::days(number)
    }

    /// Each with the days on which it and its root end. They last for 360 days.
    fn mesh(members: &[(&str, i64, i64)]) -> Certificates {
        let lifetime = Duration::from_hours(360 * 24);
        let member = |&(name, own, root): &(&str, i64, i64)| {
            (name.to_owned(), Intermediate { expires_at: day(own), root_expires_at: day(root), lifetime })
        };
        Certificates(members.iter().map(member).collect())
    }

    /// Each day on which the alarms change, with their reasons. An urgent one is marked.
    fn history(certificates: &Certificates) -> Vec<(i64, String)> {
        let reasons = |now| {
            let word = |it: Alarm| format!("{}{}", it.finding.reason, if it.is_urgent { "!" } else { "" });
            Vec::from_iter(certificates.alarms("global", now).into_iter().map(word)).join(" ")
        };
        let days = std::iter::successors(Some(day(0)), |now| certificates.next_change(*now));
        let mut history = Vec::from_iter(days.map(|now| ((now - day(0)).num_days(), reasons(now))));
        history.dedup_by(|later, earlier| later.1 == earlier.1);
        history
    }

    #[test]
    fn a_root_is_told_of_half_a_year_ahead_and_again_as_its_end_comes_closer() {
        let expected = [
            (0, ""),
            (820, "ExpiresWithin180Days"),
            (910, "ExpiresWithin90Days"),
            (970, "ExpiresWithin30Days!"),
            (1000, "Expired!"),
        ];
        assert_eq!(history(&mesh(&[("a", 1000, 1000)])), expected.map(|(day, reason)| (day, reason.to_owned())));
    }

    #[test]
    fn a_renewal_is_overdue_with_a_sixth_of_the_lifetime_left() {
        let certificates = mesh(&[("a", 360, 3650), ("b", 600, 3650)]);
        let expected = [(0, ""), (300, "IntermediateExpiring!"), (360, "IntermediateExpired!")];
        assert_eq!(history(&certificates)[..3], expected.map(|(day, reason)| (day, reason.to_owned())));
        assert!(certificates.alarms("global", day(300))[0].finding.message.contains("renewed in a, where"));
    }

    #[test]
    fn an_old_root_counts_until_it_signs_in_no_member() {
        assert_eq!(mesh(&[("a", 360, 3650), ("b", 100, 100)]).alarms("global", day(0)).len(), 1);
        assert!(mesh(&[("a", 360, 3650), ("b", 360, 3650)]).alarms("global", day(0)).is_empty());
    }
}
