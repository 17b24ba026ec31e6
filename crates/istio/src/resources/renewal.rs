//! Renews one member's intermediate. A monitor does it, so it depends on no job, no spec and no other member.
//!
//! It goes by the Secret that the member has: the new intermediate has the old one's issuer and lifetime, and the
//! trusted roots stay as they are. So an edit or a rotation that stopped half-way is neither continued nor undone.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use meshwright_core::access::{ClusterAccess, Exports};
use meshwright_core::graph::ResourceKind;
use meshwright_core::inventory::{Entry, EntryState};
use meshwright_kube::connection::Connection;
use meshwright_kube::object::{Fields, OWNER_LABEL};
use meshwright_provider::{Class, Context, Lease, Monitor, NextCheck, ProviderError, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::certificates::{Authority, expiry, lifetime_of};
use super::intermediate_ca::{SECRET, signer_files};
use super::live_roots::has_our_intermediate;
use super::{IntermediateCa, IntermediateCaOutputs, RootCa};

/// A job may move the date of a renewal without issuing anything, and then does not wake the monitor.
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// A certificate's dates are in whole seconds.
const ROUNDING: Duration = Duration::from_secs(2);

fn recorded(entry: &Entry) -> Option<IntermediateCaOutputs> {
    IntermediateCaOutputs::deserialize(entry.outputs()?).ok()
}

/// How long the monitor may rest with these dates. `None` once the renewal is due.
fn pause(dates: &IntermediateCaOutputs, now: DateTime<Utc>) -> Option<Duration> {
    dates.renew_at.map_or(Some(LONGEST_PAUSE), |at| Some((at - now).to_std().ok()?.min(LONGEST_PAUSE)))
}

/// The stored dates can be relied on only while no step is at work on the Secret, or has left it unfinished.
pub(super) fn time_at_rest(monitor: &Monitor) -> Option<Duration> {
    pause(&recorded(&monitor.entry).filter(|_| monitor.entry.state() == EntryState::Ready)?, monitor.now())
}

/// For a step that changes the dates. The monitor may be resting until the old ones, and the status still shows them.
pub(super) async fn wake(cx: &Context) -> Result<()> {
    cx.wake_monitor().await?;
    cx.review_certificates().await
}

/// For a drift check. After a restore of the database or of the member, the stored dates may be too late.
pub(super) async fn correct_dates(cx: &Context, actual: &IntermediateCaOutputs) -> Result<()> {
    let entry = cx.entry().clone();
    if cx.is_trial() || entry.state() != EntryState::Ready || recorded(&entry).as_ref() == Some(actual) {
        return Ok(());
    }
    cx.entry().set_outputs(json!(actual));
    cx.save().await?;
    wake(cx).await
}

/// The lifetime of the settings that were last reached, then those that a job has aimed at since.
fn lifetimes(entry: &Entry) -> Vec<Duration> {
    entry.possible_configs().filter_map(|it| IntermediateCa::deserialize(it).ok()).map(|it| it.lifetime.0).collect()
}

/// A job that stopped may or may not have put its lifetime into effect. The member's certificate tells which.
fn lifetime_in_effect(lifetimes: &[Duration], certificate: &str) -> Option<Duration> {
    let actual = lifetime_of(certificate)?;
    lifetimes.iter().find(|it| it.abs_diff(actual) <= ROUNDING).or(lifetimes.first()).copied()
}

fn needs_repair(flaw: &str) -> ProviderError {
    ProviderError::blocked("NotRenewable", format!("the Secret {SECRET} {flaw}; repair the mesh"))
}

impl IntermediateCa {
    pub(super) async fn keep_renewed(&self, monitor: &Monitor) -> Result<NextCheck> {
        let (entry, before) = (&monitor.entry, recorded(&monitor.entry));
        let dates = match self.renew_if_due(monitor).await {
            Ok(dates) => {
                if before.as_ref() != Some(&dates) {
                    monitor.record_certificate_dates(&json!(dates)).await?;
                }
                Some(dates)
            }
            Err(failure) if failure.class == Class::Interrupted || failure.code == "Conflict" => return Err(failure),
            // Only what holds up a renewal is reported. A job's own step may not have made the Secret yet.
            Err(failure) => match before {
                Some(due) if entry.is_wanted() && pause(&due, monitor.now()).is_none() => {
                    let end = due.expires_at.to_rfc3339_opts(SecondsFormat::Secs, true);
                    let message = format!("cannot renew the intermediate CA, valid until {end}: {}", failure.message);
                    return Err(ProviderError::blocked("RenewalFailed", message));
                }
                before => before,
            },
        };
        // The call of a job that was cancelled may still be on its way.
        let margins = lifetimes(entry).into_iter().map(Self::overdue_margin);
        let until_due = dates.and_then(|dates| pause(&dates, monitor.now()));
        let rest = margins.chain(until_due).fold(LONGEST_PAUSE, Ord::min);
        Ok(if monitor.has_step() { NextCheck::Soon } else { NextCheck::After(rest) })
    }

    /// Gives the dates of the intermediate that the member has afterwards.
    async fn renew_if_due(&self, monitor: &Monitor) -> Result<IntermediateCaOutputs> {
        let api = Connection::open(&monitor.services, &self.present_access(monitor).await?).await?;
        let live = api.get(&self.target()).await?.filter(|live| !live.is_terminating());
        let live = live.ok_or_else(|| needs_repair("is gone"))?;
        let is_ours = live.label(OWNER_LABEL) == Some(monitor.entry.id.fingerprint(monitor.owner()).as_str());
        if !is_ours || !has_our_intermediate(&live, &self.member) {
            return Err(needs_repair("holds a CA that the service did not issue"));
        }
        let damaged = || needs_repair("is damaged");
        let (current, chain) = signer_in(&live).ok_or_else(damaged)?;
        let lifetime = lifetime_in_effect(&lifetimes(&monitor.entry), &current.certificate).ok_or_else(damaged)?;
        let dates = IntermediateCaOutputs::of(expiry(&current.certificate).ok_or_else(damaged)?, &chain, lifetime);
        let now = monitor.now();
        if pause(&dates, now).is_some() {
            return Ok(dates);
        }
        if !monitor.is_spec_current() {
            return Err(ProviderError::blocked("Restored", "nothing renews while the service runs with --restored"));
        }

        let renewed = self.sign(&issuer(monitor, &current, &chain).await?, now, lifetime)?;
        monitor.checkpoint().await?;
        // This holds only if the Secret is as it was read, so a job that writes it meanwhile loses nothing.
        api.amend(&live, json!({ "data": signer_files(&renewed, &chain) })).await?;
        tracing::info!(member = self.member, "renewed the intermediate CA");
        Ok(IntermediateCaOutputs::of(renewed.expires_at()?, &chain, lifetime))
    }

    /// The member may have moved since, and no job follows it while the mesh's last edit has failed.
    async fn present_access(&self, monitor: &Monitor) -> Result<ClusterAccess> {
        let recorded = self.cluster.get()?;
        let member = monitor.services.records().find_cluster(&self.member).await?;
        let present = member.as_ref().and_then(Exports::access_to).filter(|it| it.is_same_cluster(recorded));
        Ok(present.unwrap_or_else(|| recorded.clone()))
    }
}

/// The intermediate in `cacerts`, and the chain above it.
fn signer_in(cacerts: &Value) -> Option<(Authority, String)> {
    let (certificate, key) = cacerts.decoded("ca-cert.pem").zip(cacerts.decoded("ca-key.pem"))?;
    let chain = cacerts.decoded("cert-chain.pem")?.strip_prefix(certificate.as_str())?.to_owned();
    Some((Authority { certificate, key: key.into() }, chain))
}

/// Whichever of the mesh's roots signed `intermediate`.
async fn issuer(monitor: &Monitor, intermediate: &Authority, chain: &str) -> Result<Authority> {
    if !intermediate.descends_from(chain) {
        return Err(needs_repair("is damaged"));
    }
    let (records, mesh) = (monitor.services.records(), monitor.owner());
    let roots = records.entries_of_kind(mesh, RootCa::TRAITS.kind).await?;
    let root = roots.live().find(|root| root.outputs().is_some_and(|outputs| outputs.text("/chain") == chain));
    let key = match root {
        Some(root) => records.resource_secret(mesh, &root.id).await?,
        None => None,
    };
    let message = "its root is not in this database, as after a restore; repair the mesh to see how to recover";
    Authority::from_secret(&key.ok_or_else(|| ProviderError::blocked("UnknownRoot", message))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stopped_edit_of_the_lifetime_counts_only_if_it_has_reached_the_member() {
        let now = Utc::now();
        let root = Authority::root("cluster.local", "Root CA", now).unwrap();
        let [reached, aimed_at, former] = [365, 290, 300].map(|days| Duration::from_hours(days * 24));
        let in_effect = |issued_for: Duration| {
            let issued = root.intermediate("Intermediate CA", "istiod", now, now + issued_for).unwrap();
            lifetime_in_effect(&[reached, aimed_at], &issued.certificate).unwrap()
        };
        assert_eq!([reached, aimed_at, former].map(in_effect), [reached, aimed_at, reached]);
    }
}
