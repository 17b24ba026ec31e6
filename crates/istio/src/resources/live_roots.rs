//! Keeps a database that was restored from taking back what the members have been given since.
//!
//! A root that the service itself put in a member, and that the database does not know, is from after the backup. It is
//! live, and no job replaces it. A root from anyone else is drift, which a repair undoes.

use futures::{StreamExt, stream};
use meshwright_core::access::ClusterAccess;
use meshwright_core::crypto::digest;
use meshwright_core::graph::{Key, ResourceKind};
use meshwright_core::inventory::{Entry, Inventory};
use meshwright_kube::ObjectRef;
use meshwright_kube::access::Reach;
use meshwright_kube::connection::{Connection, PARALLEL_READS};
use meshwright_kube::object::{Fields, OWNER_LABEL};
use meshwright_provider::{Context, ProviderError, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::RootCa;
use super::certificates::is_named;
use super::conflicts::fingerprints;
use super::intermediate_ca::{SECRET, intermediate_name};
use super::istiod::Istiod;
use super::root_ca::root_name;
use super::trust::{published, roots_in, roots_of};
use crate::resources::membership::Member;

/// On `cacerts`: a digest of the roots that the service wrote there.
const WRITTEN: &str = "meshwright/roots";
/// On `cacerts`: the user's word that its root is lost, and may be replaced at the price of an outage.
const GIVEN_UP: &str = "meshwright/give-up-root";
/// In a memo: the key of a root that a member was seen to trust alone.
const STANDS_ALONE: &str = "rootStandsAlone";

/// In DER.
type Root = Vec<u8>;

/// The annotations of a `cacerts` that is being given `roots`.
pub(super) fn annotations(roots: &str) -> Value {
    json!({ WRITTEN: digest(roots) })
}

/// Like [`annotations`], for a merge patch. Giving up a root holds for one replacement.
pub(super) fn amended_annotations(roots: &str) -> Value {
    json!({ WRITTEN: digest(roots), GIVEN_UP: null })
}

/// Whether a job has found that the members finished the rotation to `root`, which the database has not.
pub fn stands_alone(inventory: &Inventory, root: &Key) -> bool {
    inventory.live().any(|entry| entry.memo[STANDS_ALONE] == root.as_str())
}

/// How a member is ahead of the database.
#[derive(Debug, PartialEq)]
enum Lead {
    UnknownRoot,
    RotationFinished,
}

fn lead(live: &[Root], wanted: &[Root], known: &[Root]) -> Option<Lead> {
    if live.iter().any(|root| !known.contains(root)) {
        return Some(Lead::UnknownRoot);
    }
    let (old, new) = (wanted.first()?, wanted.last()?);
    (old != new && live == std::slice::from_ref(new)).then_some(Lead::RotationFinished)
}

/// The roots in `cacerts`, if the service wrote them. One from before it said so is known by its intermediate.
fn written_by_service(cacerts: &Value, member: &str) -> Option<Vec<Root>> {
    let roots = cacerts.decoded("root-cert.pem")?;
    let is_ours = match cacerts.annotation(WRITTEN) {
        Some(written) => written == digest(&roots),
        None => has_our_intermediate(cacerts, member),
    };
    is_ours.then(|| roots_in(&roots))
}

pub(super) fn has_our_intermediate(cacerts: &Value, member: &str) -> bool {
    let chain = roots_in(&cacerts.decoded("ca-cert.pem").unwrap_or_default());
    chain.first().is_some_and(|certificate| is_named(certificate, &intermediate_name(member)))
}

fn root_of(entry: &Entry) -> Option<Root> {
    let outputs = entry.outputs().filter(|_| entry.kind == RootCa::TRAITS.kind)?;
    roots_in(outputs.text("/certificate")).pop()
}

/// Holds the roots that a job is about to give a member against those that the members have.
pub(super) struct LiveRoots<'a> {
    cx: &'a Context,
    namespace: &'a str,
    inventory: Inventory,
    wanted: Vec<Root>,
    known: Vec<Root>,
}

impl<'a> LiveRoots<'a> {
    pub async fn load(cx: &'a Context, namespace: &'a str, wanted: &str) -> Result<Self> {
        let inventory = cx.inventory().await?;
        let known = inventory.all().filter_map(root_of).collect();
        Ok(Self { cx, namespace, inventory, wanted: roots_in(wanted), known })
    }

    /// Whether a member that trusts `live` may be ahead of the database.
    pub fn may_lead(&self, live: &[Root]) -> bool {
        lead(live, &self.wanted, &self.known).is_some()
    }

    /// Whether the service could issue `cacerts` again, so that nothing is lost with its entries.
    pub fn can_reissue(&self, cacerts: &Value, member: &str) -> bool {
        let roots = written_by_service(cacerts, member).filter(|_| has_our_intermediate(cacerts, member));
        roots.is_some_and(|roots| roots.iter().all(|root| self.known.contains(root)))
    }

    /// Fails if any member is ahead of the database. `own` is the one that the job is working on.
    pub async fn require_none_ahead(&self, own: &ClusterAccess) -> Result<()> {
        let mut looks = Vec::new();
        for entry in self.inventory.live().filter(|entry| entry.kind == Member::TRAITS.kind) {
            let access = entry.outputs().and_then(|outputs| ClusterAccess::deserialize(&outputs["access"]).ok());
            let Some(access) = access else { continue };
            let member = entry.config.text("/cluster");
            looks.push(async move { (member, self.given_to(member, &access).await, access) });
        }
        let found: Vec<_> = stream::iter(looks).buffered(PARALLEL_READS).collect().await;

        let (mut is_confirmed, mut unanswered) = (false, Vec::new());
        for (member, answer, access) in found {
            match answer {
                Ok(Some(live)) => match lead(&live, &self.wanted, &self.known) {
                    Some(lead) => return Err(self.refusal(member, lead).await?),
                    None => is_confirmed = true,
                },
                Ok(None) => {}
                Err(failure) if access == *own => return Err(failure),
                Err(failure) if self.inventory.reached::<Value>(certificates_of(member)).is_some() => {
                    unanswered.push((access, failure));
                }
                Err(_) => {}
            }
        }
        // A primary that is away holds up the others only if none of those can tell what the mesh's root is.
        for (access, failure) in unanswered.into_iter().filter(|_| !is_confirmed) {
            if access.exists(&self.cx.services).await? {
                return Err(failure);
            }
        }
        Ok(())
    }

    /// The roots that the service gave to a primary, as far as they still show there.
    async fn given_to(&self, member: &str, access: &ClusterAccess) -> Result<Option<Vec<Root>>> {
        let api = Connection::open(&self.cx.services, access).await?;
        let ours = fingerprints(&self.inventory, &[certificates_of(member)], self.cx.owner());
        let cacerts = api.get(&ObjectRef::new("v1", "Secret", self.namespace, SECRET)).await?;
        if let Some(cacerts) = cacerts.filter(|it| it.label(OWNER_LABEL).is_some_and(|owner| ours.contains(owner))) {
            if cacerts.annotation(GIVEN_UP) == Some("true") {
                return Ok(None);
            }
            if let Some(roots) = written_by_service(&cacerts, member) {
                return Ok(Some(roots));
            }
        }
        // istiod goes on with the roots that it has loaded.
        if Istiod::find(&api, self.namespace).await?.is_none() {
            return Ok(None);
        }
        let roots = api.get(&roots_of(self.namespace)).await?.map(|live| published(&live));
        let name = root_name(self.cx.object_name());
        let is_ours = |root: &Root| self.known.contains(root) || is_named(root, &name);
        Ok(roots.filter(|roots| !roots.is_empty() && roots.iter().all(is_ours)))
    }

    async fn refusal(&self, member: &str, lead: Lead) -> Result<ProviderError> {
        let (mesh, namespace) = (self.cx.object_name(), self.namespace);
        if lead == Lead::UnknownRoot {
            let message = format!(
                "{member} trusts a root that the service gave it but this database does not have, as after a restore, \
                 so no root is changed. Restore a later backup, or if the root is your own CA, name it in rootCa. If \
                 it is lost, run `kubectl annotate secret {SECRET} {GIVEN_UP}=true --namespace {namespace}` in every \
                 primary (restart istiod where that Secret is gone), retry, and then restart istiod and all workloads: \
                 requests between them fail until then"
            );
            return Ok(ProviderError::blocked("UnknownRoot", message));
        }
        let is_new = |entry: &&Entry| entry.is_wanted() && root_of(entry).as_ref() == self.wanted.last();
        let new = self.inventory.all().find(is_new).map(|entry| entry.id.key.clone());
        self.cx.remember(json!({ STANDS_ALONE: new })).await?;
        let message = format!(
            "{member} has finished the root rotation that this database is still in, as after a restore, so the old \
             root is not brought back. End it here too, with `meshwright rotate root {mesh} --confirm`"
        );
        Ok(ProviderError::blocked("RotationFinished", message))
    }
}

fn certificates_of(member: &str) -> Key {
    format!("{member}/certificates").into()
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use chrono::{TimeDelta, Utc};

    use super::*;
    use crate::resources::Authority;

    #[test]
    fn only_a_member_that_is_ahead_stops_a_job() {
        // Each letter is a root.
        let roots = |letters: &str| letters.bytes().map(|letter| vec![letter]).collect::<Vec<_>>();
        let lead_of = |live, wanted, known| lead(&roots(live), &roots(wanted), &roots(known));
        for (live, wanted) in [("a", "ab"), ("ab", "abb"), ("abb", "b"), ("a", "b"), ("abb", "ab"), ("a", "aa")] {
            assert_eq!(lead_of(live, wanted, "ab"), None, "{live} to {wanted}");
        }
        for (live, wanted, known) in [("b", "a", "a"), ("ab", "a", "a"), ("abb", "ac", "ac"), ("c", "abb", "ab")] {
            assert_eq!(lead_of(live, wanted, known), Some(Lead::UnknownRoot), "{live} to {wanted}");
        }
        for wanted in ["ab", "abb"] {
            assert_eq!(lead_of("b", wanted, "ab"), Some(Lead::RotationFinished));
        }
    }

    #[test]
    fn roots_that_someone_else_wrote_are_not_the_services() {
        let now = Utc::now();
        let [ours, theirs] = ["Ours", "Theirs"].map(|name| Authority::root("example", name, now).unwrap());
        let issued = ours.intermediate(&intermediate_name("hub"), "istiod", now, now + TimeDelta::days(1)).unwrap();
        let is_services = |signer: &Authority, root: &Authority, annotations: Value| {
            let [signer, root] = [signer, root].map(|it| BASE64_STANDARD.encode(&it.certificate));
            let data = json!({ "ca-cert.pem": signer, "root-cert.pem": root });
            written_by_service(&json!({ "metadata": { "annotations": annotations }, "data": data }), "hub").is_some()
        };
        assert!(is_services(&issued, &ours, annotations(&ours.certificate)));
        assert!(!is_services(&issued, &theirs, annotations(&ours.certificate)));
        assert!(is_services(&issued, &ours, Value::Null));
        assert!(!is_services(&theirs, &theirs, Value::Null));
    }
}
